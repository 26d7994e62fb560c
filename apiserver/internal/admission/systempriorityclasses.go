package admission

import (
	"context"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// systemPriorityClasses keeps the built-in PriorityClasses from being deleted.
func systemPriorityClasses(Cluster) plugin {
	return plugin{validate: keepSystemPriorities}
}

func keepSystemPriorities(_ context.Context, a *registry.Admission) error {
	if a.Operation == admissionv1.Delete && a.Resource == kinds.PriorityClasses && strings.HasPrefix(a.Key.Name, "system-") {
		return forbidden(a, "this is a system priority class and cannot be deleted")
	}
	return nil
}
