package forward

import (
	"net/url"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// checkLogOptions refuses the options that no log could satisfy, whether or not the pod exists.
func checkLogOptions(pod string, query url.Values) error {
	var errs field.ErrorList
	for _, option := range []struct {
		name  string
		least int64
		rule  string
	}{
		{"tailLines", 0, "must be greater than or equal to 0"}, {"limitBytes", 1, "must be greater than 0"}, {"sinceSeconds", 1, "must be greater than 0"},
	} {
		if !query.Has(option.name) {
			continue
		}
		switch value, err := strconv.ParseInt(query.Get(option.name), 10, 64); {
		case err != nil:
			return apierrors.NewBadRequest(err.Error())
		case option.name == "sinceSeconds" && query.Has("sinceTime"):
			errs = append(errs, field.Forbidden(field.NewPath(""), "at most one of `sinceTime` or `sinceSeconds` may be specified"))
		case value < option.least:
			errs = append(errs, field.Invalid(field.NewPath(option.name), value, option.rule))
		}
	}
	if len(errs) > 0 {
		return apierrors.NewInvalid(schema.GroupKind{Kind: "PodLogOptions"}, pod, errs)
	}
	return nil
}
