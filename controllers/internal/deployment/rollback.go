package deployment

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// rollbackWanted returns the revision that the annotation for the old field spec.rollbackTo asks for. 0 is the previous one.
func rollbackWanted(d *appsv1.Deployment) (revision int64, wanted bool) {
	text, annotated := d.Annotations[appsv1.DeprecatedRollbackTo]
	if !annotated || d.Spec.Paused || d.DeletionTimestamp != nil {
		return 0, false
	}
	revision, err := strconv.ParseInt(text, 10, 64)
	return revision, err == nil
}

// planRollback returns the Deployment with that revision's template and without the request, and the Event that tells of it.
func planRollback(d *appsv1.Deployment, sets []*appsv1.ReplicaSet, revision int64) (*appsv1.Deployment, runner.Event) {
	event := func(eventType, reason, format string, args ...any) runner.Event {
		return runner.Event{About: runner.Reference(kube.Deployments, d), Type: eventType, Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	const notFound = "DeploymentRollbackRevisionNotFound"
	d = d.DeepCopy()
	delete(d.Annotations, appsv1.DeprecatedRollbackTo)
	byRevision := map[int64]*appsv1.ReplicaSet{}
	for _, rs := range sets {
		byRevision[copyOf(rs).revision()] = rs
	}
	if revision == 0 {
		revisions := slices.Sorted(maps.Keys(byRevision))
		if len(revisions) < 2 {
			return d, event(corev1.EventTypeWarning, notFound, "Unable to find last revision.")
		}
		revision = revisions[len(revisions)-2]
	}
	rs, ok := byRevision[revision]
	if !ok {
		return d, event(corev1.EventTypeWarning, notFound, "Unable to find the revision to rollback to.")
	}
	if sameTemplate(rs, d) {
		return d, event(corev1.EventTypeWarning, "DeploymentRollbackTemplateUnchanged", "The rollback revision contains the same template as current deployment %q", d.Name)
	}
	d.Spec.Template = *rs.Spec.Template.DeepCopy()
	delete(d.Spec.Template.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	maps.DeleteFunc(d.Annotations, func(key, _ string) bool { return isPassedOn(key) })
	for key, value := range rs.Annotations {
		if isPassedOn(key) {
			d.Annotations[key] = value
		}
	}
	return d, event(corev1.EventTypeNormal, "DeploymentRollback", "Rolled back deployment %q to revision %d", d.Name, revision)
}

func (c *controller) rollBack(ctx context.Context, d *appsv1.Deployment, sets []*appsv1.ReplicaSet, revision int64) error {
	rolledBack, event := planRollback(d, sets, revision)
	_, err := c.deployments.Update(ctx, rolledBack)
	if err == nil {
		c.Record(event)
	}
	return err
}
