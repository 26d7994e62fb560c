package admission

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/quota"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// chargeRecordedQuotas is the plugin ResourceQuota as upstream has it: it believes a quota's status, and adds
// to it. Without a controller, a quota so limits nothing until someone writes its status, and nothing
// is ever given back. Test suites count on both.
func (c Cluster) chargeRecordedQuotas(ctx context.Context, a *registry.Admission) error {
	if !chargeable(a) || a.Resource.Stored() == kinds.Events {
		return nil
	}
	var charged []*corev1.ResourceQuota
	for _, limit := range registry.List[*corev1.ResourceQuota](c.Registry, kinds.ResourceQuotas, a.Key.Namespace) {
		wanted, err := recordedCharge(a, limit)
		if err != nil {
			return err
		}
		if len(wanted) > 0 && !a.DryRun {
			charged = append(charged, limit)
		}
	}
	for _, limit := range charged {
		// This write passes admission too: some operators enforce limits of their own by refusing it.
		op := registry.Own(kinds.ResourceQuotas, kube.KeyOf(limit))
		op.Subresource = "status"
		_, err := c.Update(ctx, op, func(old resource.Object) (resource.Object, error) {
			current := old.(*corev1.ResourceQuota).DeepCopy()
			wanted, err := recordedCharge(a, current)
			quota.Add(current.Status.Used, wanted)
			return current, err
		})
		if kube.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// recordedCharge returns what a write adds to a quota's status, or why it does not fit.
func recordedCharge(a *registry.Admission, stored *corev1.ResourceQuota) (corev1.ResourceList, error) {
	limit := *stored
	limit.Spec.Hard = stored.Status.Hard
	wanted, err := charge(a, &limit)
	if err != nil {
		return nil, err
	}
	var concerned []string
	known := true
	for _, name := range slices.Sorted(maps.Keys(limit.Spec.Hard)) {
		if quota.Concerns(&limit, a.Resource.Stored().GroupResource(), a.Object, name) {
			_, recorded := stored.Status.Used[name]
			concerned, known = append(concerned, string(name)), known && recorded
		}
	}
	if !known && (a.Old == nil || len(wanted) > 0) {
		return nil, forbidden(a, "status unknown for quota: %s, resources: %s", limit.Name, strings.Join(concerned, ","))
	}
	return wanted, fits(a, &limit, wanted, stored.Status.Used)
}
