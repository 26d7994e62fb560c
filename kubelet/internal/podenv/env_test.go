package podenv

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestExpand(t *testing.T) {
	for text, want := range map[string]string{"$(A)/$(A)": "a/a", "$$(A)": "$(A)", "$$$(A)": "$a", "$(B) $A $": "$(B) $A $", "$(A": "$(A"} {
		if got := Expand(text, []string{"A=a"}); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestVariablesThatDoubleAreRefused(t *testing.T) {
	c := corev1.Container{Env: []corev1.EnvVar{{Name: "V0", Value: "x"}}}
	for i := range 60 {
		c.Env = append(c.Env, corev1.EnvVar{Name: fmt.Sprint("V", i+1), Value: fmt.Sprintf("$(V%d)$(V%[1]d)", i)})
	}
	if _, err := new(Reader).Environment(t.Context(), &c); err == nil || !strings.Contains(err.Error(), "more than") {
		t.Errorf("got %v, want the limit named", err)
	}
}

func FuzzEscapedTextExpandsToItself(f *testing.F) {
	f.Add("$(A) $$ $( )")
	f.Fuzz(func(t *testing.T, text string) {
		if got := Expand(strings.ReplaceAll(text, "$", "$$"), []string{"A=a"}); got != text {
			t.Errorf("got %q", got)
		}
	})
}
