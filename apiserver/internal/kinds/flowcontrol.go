package kinds

import (
	"fmt"
	"slices"
	"time"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Nothing acts on the kinds for flow control, which would change no verdict. They are stored so that manifests apply.

// FlowSchemas declares the FlowSchema.
var FlowSchemas = resource.Declare(resource.Spec[*flowcontrolv1.FlowSchema]{
	Names:    cluster(flowcontrolv1.SchemeGroupVersion, "FlowSchema", "flowschemas"),
	Default:  defaults.FlowSchema,
	Changed:  specChanged[*flowcontrolv1.FlowSchema],
	Validate: validate.FlowSchema,
	Status:   &resource.Status[*flowcontrolv1.FlowSchema]{Validate: validate.FlowSchemaStatus},
	Columns: append(table(
		text("PriorityLevel", func(o *flowcontrolv1.FlowSchema) string { return o.Spec.PriorityLevelConfiguration.Name }),
		count("MatchingPrecedence", func(o *flowcontrolv1.FlowSchema) int32 { return o.Spec.MatchingPrecedence }),
		text("DistinguisherMethod", func(o *flowcontrolv1.FlowSchema) string {
			if o.Spec.DistinguisherMethod == nil {
				return none
			}
			return fmt.Sprint(o.Spec.DistinguisherMethod.Type)
		}),
	), text("MissingPL", func(o *flowcontrolv1.FlowSchema) flowcontrolv1.ConditionStatus {
		i := slices.IndexFunc(o.Status.Conditions, func(c flowcontrolv1.FlowSchemaCondition) bool {
			return c.Type == flowcontrolv1.FlowSchemaConditionDangling
		})
		if i < 0 {
			return "?"
		}
		return o.Status.Conditions[i].Status
	})),
})

type priorityLevel = flowcontrolv1.PriorityLevelConfiguration

// PriorityLevels declares the PriorityLevelConfiguration.
var PriorityLevels = resource.Declare(resource.Spec[*priorityLevel]{
	Names:    cluster(flowcontrolv1.SchemeGroupVersion, "PriorityLevelConfiguration", "prioritylevelconfigurations"),
	Default:  defaults.PriorityLevel,
	Changed:  specChanged[*priorityLevel],
	Validate: validate.PriorityLevel,
	Status:   &resource.Status[*priorityLevel]{Validate: validate.PriorityLevelStatus},
	Columns: table(
		text("Type", func(o *priorityLevel) flowcontrolv1.PriorityLevelEnablement { return o.Spec.Type }),
		resource.Column[*priorityLevel]{Name: "NominalConcurrencyShares", Cell: func(o *priorityLevel, _ time.Time) resource.Cell {
			if o.Spec.Limited == nil {
				return none
			}
			return int64(*o.Spec.Limited.NominalConcurrencyShares)
		}},
		queuing("Queues", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.Queues }),
		queuing("HandSize", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.HandSize }),
		queuing("QueueLengthLimit", func(q *flowcontrolv1.QueuingConfiguration) int32 { return q.QueueLengthLimit }),
	),
})

func queuing(name string, part func(*flowcontrolv1.QueuingConfiguration) int32) resource.Column[*priorityLevel] {
	return resource.Column[*priorityLevel]{Name: name, Cell: func(o *priorityLevel, _ time.Time) resource.Cell {
		if o.Spec.Limited == nil || o.Spec.Limited.LimitResponse.Queuing == nil {
			return none
		}
		return int64(part(o.Spec.Limited.LimitResponse.Queuing))
	}}
}
