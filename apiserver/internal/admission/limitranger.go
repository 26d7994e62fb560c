package admission

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/quota"
)

// limitRanger gives containers the defaults of their namespace's LimitRanges, and holds pods and
// claims to their bounds.
func limitRanger(c Cluster) plugin {
	return plugin{
		mutate:   onWrite(c.defaultLimits),
		validate: registry.InTurn(onWrite(c.podWithinLimits), onWrite(c.claimWithinLimits)),
	}
}

func (c Cluster) limitRanges(namespace string) []*corev1.LimitRange {
	return registry.List[*corev1.LimitRange](c.Registry, kinds.LimitRanges, namespace)
}

func setsResources(a *registry.Admission) bool {
	return a.Operation == admissionv1.Create || a.Subresource == "resize"
}

// defaultLimits fills in the requests and limits that containers lack, and notes that it did.
func (c Cluster) defaultLimits(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if !setsResources(a) {
		return nil
	}
	notes := quota.FillDefaults(&pod.Spec, c.limitRanges(pod.Namespace))
	if notes != nil {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", "LimitRanger plugin set: "+strings.Join(notes, "; "))
	}
	return nil
}

func (c Cluster) podWithinLimits(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	if !setsResources(a) {
		return nil
	}
	var broken []error
	for _, item := range quota.Items(c.limitRanges(pod.Namespace), corev1.LimitTypeContainer, corev1.LimitTypePod) {
		if item.Type == corev1.LimitTypePod {
			options := resourcehelper.PodResourcesOptions{ExcludeOverhead: true}
			broken = append(broken, violations(item, resourcehelper.PodRequests(pod, options), resourcehelper.PodLimits(pod, options))...)
			continue
		}
		for _, container := range slices.Concat(pod.Spec.Containers, pod.Spec.InitContainers) {
			broken = append(broken, violations(item, container.Resources.Requests, container.Resources.Limits)...)
		}
	}
	return refuseIf(a, broken)
}

func (c Cluster) claimWithinLimits(_ context.Context, a *registry.Admission, claim *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil {
		return nil // or a new LimitRange could keep its finalizer from being removed
	}
	var broken []error
	for _, item := range quota.Items(c.limitRanges(claim.Namespace), corev1.LimitTypePersistentVolumeClaim) {
		broken = append(broken, violations(item, claim.Spec.Resources.Requests, nil)...)
	}
	return refuseIf(a, broken)
}

func refuseIf(a *registry.Admission, broken []error) error {
	if len(broken) == 0 {
		return nil
	}
	return forbidden(a, "%w", utilerrors.NewAggregate(broken))
}

// violations returns the ways in which requests and limits break one item of a LimitRange.
func violations(item corev1.LimitRangeItem, requests, limits corev1.ResourceList) (broken []error) {
	// check holds a bound against the amount that must be given, and then against the other.
	check := func(word string, bounds corev1.ResourceList, beyond int, needed string, first corev1.ResourceList, other string, second corev1.ResourceList) {
		for _, name := range slices.Sorted(maps.Keys(bounds)) {
			bound := bounds[name]
			rule := fmt.Sprintf("%s %s usage per %s is %s", word, name, item.Type, &bound)
			if amount, ok := first[name]; !ok {
				broken = append(broken, fmt.Errorf("%s.  No %s is specified", rule, needed))
			} else if amount.Cmp(bound) == beyond {
				broken = append(broken, fmt.Errorf("%s, but %s is %s", rule, needed, &amount))
			} else if amount, ok := second[name]; ok && amount.Cmp(bound) == beyond {
				broken = append(broken, fmt.Errorf("%s, but %s is %s", rule, other, &amount))
			}
		}
	}
	check("minimum", item.Min, -1, "request", requests, "limit", limits)
	if item.Type == corev1.LimitTypePersistentVolumeClaim {
		check("maximum", item.Max, 1, "request", requests, "", nil)
		return broken
	}
	check("maximum", item.Max, 1, "limit", limits, "request", requests)
	for _, name := range slices.Sorted(maps.Keys(item.MaxLimitRequestRatio)) {
		most, request, limit := item.MaxLimitRequestRatio[name], requests[name], limits[name]
		rule := fmt.Sprintf("%s max limit to request ratio per %s is %s", name, item.Type, &most)
		switch ratio := limit.AsApproximateFloat64() / request.AsApproximateFloat64(); {
		case request.IsZero():
			broken = append(broken, fmt.Errorf("%s, but no request is specified or request is 0", rule))
		case limit.IsZero():
			broken = append(broken, fmt.Errorf("%s, but no limit is specified or limit is 0", rule))
		case ratio > most.AsApproximateFloat64()*(1+1e-12):
			broken = append(broken, fmt.Errorf("%s, but provided ratio is %f", rule, ratio))
		}
	}
	return broken
}
