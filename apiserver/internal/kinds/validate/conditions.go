package validate

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// conditions checks standard conditions. To 1.34 an empty type or status is wrong, where the library
// has since come to call it missing.
func (r *report) conditions(at *field.Path, conditions []metav1.Condition) {
	for _, err := range metavalidation.ValidateConditions(conditions, at) {
		switch missing := err.Type == field.ErrorTypeRequired; {
		case missing && strings.HasSuffix(err.Field, ".type"):
			r.add(metavalidation.ValidateLabelName("", field.NewPath(err.Field))...)
		case missing && strings.HasSuffix(err.Field, ".status"):
			oneOf(r, field.NewPath(err.Field), "", metav1.ConditionFalse, metav1.ConditionTrue, metav1.ConditionUnknown)
		default:
			r.add(err)
		}
	}
}
