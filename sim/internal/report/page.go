package report

import (
	"embed"
	"html/template"
	"io"
	"regexp"
	"strings"

	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

//go:embed *.html
var pages embed.FS

// writePage fills a template, which may use those of page.html.
func writePage[T any](w io.Writer, name string, data T, funcs template.FuncMap) error {
	shared := template.FuncMap{"pieces": pieces, "shown": shown, "count": phrase.Count, "join": strings.Join}
	t, err := template.New(name).Funcs(shared).Funcs(funcs).ParseFS(pages, name, "page.html")
	if err != nil {
		return err
	}
	return t.Execute(w, data)
}

// shown returns how many of a list stand above its fold. A fold for one would save nothing.
func shown(most, all int) int {
	if all <= most+1 {
		return all
	}
	return most
}

// A piece is some text. A browser would break a Whole one at its hyphens, and must not.
type piece struct {
	Text  string
	Whole bool
}

var (
	wordOrSpace = regexp.MustCompile(`\s+|\S+`)
	partOfAPath = regexp.MustCompile(`[^/=,]*[/=,]|[^/=,]+`)
)

// pieces splits a text where a line may end: at spaces, and between the parts of a long path such as NAMESPACE/KIND/NAME.
func pieces(text string) (all []piece) {
	const long = 24
	for _, word := range wordOrSpace.FindAllString(text, -1) {
		if len(word) <= long {
			all = append(all, piece{word, strings.ContainsAny(word, "-/")})
			continue
		}
		for _, part := range partOfAPath.FindAllString(word, -1) {
			// Several dots make a path of fields or a host's name, and one a file's ending.
			if len(part) <= long || strings.Count(part, ".") < 2 {
				all = append(all, piece{part, true})
				continue
			}
			for field := range strings.SplitAfterSeq(part, ".") {
				all = append(all, piece{field, true})
			}
		}
	}
	return all
}
