package crd

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"

	"github.com/miniplane/miniplane/apiserver/internal/extension/backend"
)

// warnings says so if the definition's conversion webhook is a simulated pod.
func (c *converter) warnings() []string {
	if err := c.whySkipped(); errors.Is(err, backend.ErrSimulated) {
		return []string{fmt.Sprintf("the conversion webhook of %s is skipped: %v", c.crd.Name, err)}
	}
	return nil
}

// deprecation returns the warning that each request to a version gets, if it has one.
func deprecation(crd *definition, old apiextensionsv1.CustomResourceDefinitionVersion) string {
	if !old.Deprecated {
		return ""
	} else if old.DeprecationWarning != nil {
		return *old.DeprecationWarning
	}
	best := old.Name
	for _, other := range crd.Spec.Versions {
		if other.Served && !other.Deprecated && version.CompareKubeAwareVersionStrings(other.Name, best) > 0 {
			best = other.Name
		}
	}
	name := func(version string) string { return crd.Spec.Group + "/" + version + " " + crd.Spec.Names.Kind }
	if best == old.Name {
		return name(old.Name) + " is deprecated"
	}
	return name(old.Name) + " is deprecated; use " + name(best)
}

// finalizerWarnings has one for each new finalizer whose name does not say whose it is.
func finalizerWarnings(finalizers, before []string) (warnings []string) {
	known := slices.Concat(before, []string{"kubernetes", metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents})
	for _, name := range slices.Sorted(slices.Values(finalizers)) {
		if strings.Contains(name, "/") || slices.Contains(known, name) {
			continue
		}
		preferred := "a domain-qualified finalizer name"
		if strings.Contains(name, ".") {
			preferred += " including a path (/)"
		}
		warnings = append(warnings, fmt.Sprintf("metadata.finalizers: %q: prefer %s to avoid accidental conflicts with other finalizer writers", name, preferred))
	}
	return warnings
}
