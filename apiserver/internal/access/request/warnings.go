package request

import (
	"net/http"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// As upstream's, a reply's warnings go out whole while they have at most wholeRunes together. Beyond
// that each is cut to cutRunes, and once even those fill the room no more are added.
const wholeRunes, cutRunes = 4096, 256

type warnings struct {
	sync.Mutex
	header  http.Header
	texts   []string
	sent    int // in runes
	cutting bool
}

// Warn sends the client a warning with the reply, once.
func (i *Info) Warn(text string) {
	if strings.ContainsFunc(text, unicode.IsControl) {
		text = strings.Join(strings.Fields(text), " ")
	}
	w := &i.warnings
	w.Lock()
	defer w.Unlock()
	if w.header == nil || text == "" || w.cutting && w.sent >= wholeRunes || slices.Contains(w.texts, text) {
		return
	}
	w.texts = append(w.texts, text)
	if w.cutting || w.sent+utf8.RuneCountInString(text) <= wholeRunes {
		w.send(text)
		return
	}
	w.cutting, w.sent = true, 0
	w.header.Del("Warning")
	for _, earlier := range w.texts {
		w.send(earlier)
	}
}

func (w *warnings) send(text string) {
	runes := []rune(text)
	if w.cutting {
		runes = runes[:min(len(runes), cutRunes)]
	}
	if header, err := utilnet.NewWarningHeader(299, "-", string(runes)); err == nil {
		w.sent += len(runes)
		w.header.Add("Warning", header)
	}
}
