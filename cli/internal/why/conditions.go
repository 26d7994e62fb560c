package why

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// By convention, these say that an object works: types of condition. And these that it does not: the ends of
// such types, and parts of a phase.
var (
	goodConditions = []string{"Ready", "Available", "Healthy", "Established", "Synced", "Reconciled", "Accepted", "Programmed", "ResolvedRefs", "Succeeded"}
	badConditions  = []string{"Degraded", "Stalled", "Failed", "Failure", "Denied", "Error", "NotReady", "Invalid", "InvalidSpec"}
	badPhases      = []string{"fail", "error", "lost", "degraded", "invalid", "unhealthy"}
)

// Report is what the statuses of many kinds have in common.
type Report struct {
	Phase  string `json:"phase"`
	State  string `json:"state"`
	Health struct {
		Status string `json:"status"`
	} `json:"health"`
	Conditions []Condition `json:"conditions"`
	// The Gateway API reports on each of a route's parents, and of a Gateway's listeners.
	Parents   []partReport `json:"parents"`
	Listeners []partReport `json:"listeners"`
}

type partReport struct {
	Conditions []Condition `json:"conditions"`
}

// Word returns its phase, under whichever name, and whether that is a bad one.
func (r Report) Word() (word string, bad bool) {
	for _, each := range []string{r.Phase, r.State, r.Health.Status} {
		lower := strings.ToLower(each)
		if slices.ContainsFunc(badPhases, func(part string) bool { return strings.Contains(lower, part) }) && !strings.Contains(lower, "failover") {
			return each, true
		}
	}
	return cmp.Or(r.Phase, r.State, r.Health.Status), false
}

// All returns its conditions, and those of its parts.
func (r Report) All() []Condition {
	all := slices.Clone(r.Conditions)
	for _, part := range slices.Concat(r.Parents, r.Listeners) {
		all = append(all, part.Conditions...)
	}
	return all
}

// Condition leaves out the times, which not all write alike.
type Condition struct {
	Type               string                 `json:"type"`
	Status             metav1.ConditionStatus `json:"status"`
	Reason             string                 `json:"reason"`
	Message            string                 `json:"message"`
	ObservedGeneration int64                  `json:"observedGeneration"`
}

// Reassures reports whether it says that its object works.
func (c Condition) Reassures() bool {
	return c.Status == metav1.ConditionTrue && slices.Contains(goodConditions, c.Type)
}

// Trouble returns what it says is wrong, such as "not Ready", or "".
func (c Condition) Trouble() string {
	switch good := slices.Contains(goodConditions, c.Type); {
	case good && c.Status == metav1.ConditionFalse:
		return "not " + c.Type
	case good && c.Status == metav1.ConditionUnknown:
		return "not known to be " + c.Type
	case c.Status == metav1.ConditionTrue && slices.ContainsFunc(badConditions, func(end string) bool { return strings.HasSuffix(c.Type, end) }):
		return c.Type
	case c.Type == "Progressing" && c.Status == metav1.ConditionFalse && slices.Contains([]string{"ProgressDeadlineExceeded", "RolloutAborted"}, c.Reason):
		return "stalled" // with other reasons, it may just be done
	}
	return ""
}

type conditioned struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Status   Report            `json:"status"`
}

// byConditions explains an object of a kind of which nothing more is known.
func (q *inquiry) byConditions(question Question) Finding {
	name := strings.ToLower(question.Kind) + "/" + question.Key.Name
	o, err := q.readConditions(question)
	q.note(err)
	var holding, wrong []string
	var causes []Finding
	outdated := false
	for _, c := range o.Status.All() {
		if c.Reassures() {
			holding = append(holding, c.Type)
			outdated = outdated || c.ObservedGeneration > 0 && c.ObservedGeneration < o.Metadata.Generation
		} else if trouble := c.Trouble(); trouble != "" {
			wrong, causes = append(wrong, trouble), append(causes, found("%s", conditionText(c.Type, string(c.Status), c.Reason, c.Message)))
		}
	}
	phase, bad := o.Status.Word()
	if bad {
		wrong = append(wrong, "in the phase "+phrase.Printable(phase))
	}
	switch {
	case len(wrong) > 0:
		return found("%s is %s", name, joined(wrong)).because(causes...).fix("see its events, and the log of the controller that writes its status")
	case outdated:
		return found("%s has a change that its controller has not reported on yet", name).fix("see that its controller is running")
	case len(holding) > 0:
		return healthy("%s is %s", name, joined(holding))
	case phase != "":
		return unjudged("%s is in the phase %s", name, phrase.Printable(phase))
	}
	return unjudged("%s exists, and is not being deleted", name)
}

// joined leaves out repeats, as several parts may say the same.
func joined(words []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(words))), " and ")
}

func (q *inquiry) readConditions(question Question) (o conditioned, _ error) {
	body, err := q.client.Bytes(q.ctx, kube.Request{Path: kube.Path(question.Resource, question.Key), Accept: "application/json"})
	if err != nil {
		return o, err
	}
	err = json.Unmarshal(body, &o)
	if _, otherShape := errors.AsType[*json.UnmarshalTypeError](err); otherShape {
		return o, nil // a custom status may be anything, and the fields that fit have been read
	}
	return o, err
}

func conditionText(conditionType, status, reason, message string) string {
	text := "its condition " + conditionType + " is " + status
	if reason != "" {
		text += " (" + reason + ")"
	}
	if message != "" {
		text += ": " + phrase.Printable(message)
	}
	return text
}
