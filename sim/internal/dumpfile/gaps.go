package dumpfile

import (
	"bytes"
	"encoding/json"
	"path"
	"regexp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

var (
	// kubectlError is what a file holds that was meant for a list, and was sent standard error too.
	kubectlError = regexp.MustCompile(preamble + `(Error from server|Unable to connect to the server|The connection to the server|error: the server)`)
	firstWord    = regexp.MustCompile(`^[[:alpha:]]*`)
)

// isGap reports whether a file that begins with head stands where objects should be.
func (r *Reader) isGap(name string, head []byte) bool {
	head, base := bytes.TrimSpace(head), path.Base(name)
	// In troubleshoot.sh's bundles, pods-errors.json tells of the pods that could not be listed.
	stem, ofErrors := strings.CutSuffix(base, "-errors.json")
	needed := r.Needs(stem, "") || r.Needs(firstWord.FindString(base), "")
	if ofErrors {
		return needed && bytes.ContainsRune(head, '"')
	}
	return named(name) && (needed || r.Needs(name, "")) && len(head) == 0 || (named(name) || needed) && kubectlError.Match(head)
}

// noteContinued notes a list that, by its metadata, is one page of several.
func (r *Reader) noteContinued(metadata []byte) {
	var meta metav1.ListMeta
	if json.Unmarshal(metadata, &meta) == nil && meta.Continue != "" {
		r.noteGap("a list that is one page of several")
	}
}

func (r *Reader) noteGap(what string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.Gaps = append(r.Gaps, what)
}
