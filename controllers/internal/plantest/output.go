package plantest

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Output collects the lines that describe a plan.
type Output struct{ text strings.Builder }

// Line adds a line.
func (o *Output) Line(format string, args ...any) { fmt.Fprintf(&o.text, format+"\n", args...) }

// Pods adds a line that says what is done to the pods, unless there are none.
func (o *Output) Pods(action string, pods []*corev1.Pod) {
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name)
	}
	if len(names) > 0 {
		o.Line("%s: %s", action, strings.Join(names, ", "))
	}
}

// Again adds the time until the next reconcile, if one is asked for.
func (o *Output) Again(after time.Duration) {
	if after != 0 {
		o.Line("look again in %s", after)
	}
}

// Ago writes a time as the scenarios do.
func Ago(t time.Time) string {
	if t.Equal(Now) {
		return "now"
	}
	return Now.Sub(t).String() + " ago"
}
