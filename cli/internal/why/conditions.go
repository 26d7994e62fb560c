package why

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// The types of condition that by convention say that an object works and that it does not, and the phases that say the latter.
var (
	goodConditions = []string{"Ready", "Available", "Healthy", "Established", "Synced", "Reconciled", "Accepted", "Programmed"}
	badConditions  = []string{"Degraded", "Stalled", "Failed", "Denied", "Error"}
	badPhases      = []string{"failed", "error", "lost", "degraded"}
)

// Report is what the statuses of many kinds have in common.
type Report struct {
	Phase      string      `json:"phase"`
	Conditions []Condition `json:"conditions"`
}

// Failed reports whether its phase is a bad one.
func (r Report) Failed() bool { return slices.Contains(badPhases, strings.ToLower(r.Phase)) }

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
	case c.Status == metav1.ConditionTrue && slices.Contains(badConditions, c.Type):
		return c.Type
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
	for _, c := range o.Status.Conditions {
		if c.Reassures() {
			holding = append(holding, c.Type)
			outdated = outdated || c.ObservedGeneration > 0 && c.ObservedGeneration < o.Metadata.Generation
		} else if trouble := c.Trouble(); trouble != "" {
			wrong, causes = append(wrong, trouble), append(causes, found("%s", conditionText(c.Type, string(c.Status), c.Reason, c.Message)))
		}
	}
	if o.Status.Failed() {
		wrong = append(wrong, "in the phase "+o.Status.Phase)
	}
	switch {
	case len(wrong) > 0:
		return found("%s is %s", name, strings.Join(wrong, " and ")).because(causes...).fix("see its events, and the log of the controller that writes its status")
	case outdated:
		return found("%s has a change that its controller has not reported on yet", name).fix("see that its controller is running")
	case len(holding) > 0:
		return healthy("%s is %s", name, strings.Join(holding, " and "))
	}
	return healthy("%s exists, and is not being deleted", name)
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
