package dump

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/model/podtemplate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// alignTemplates makes each workload's pods count as up to date, though we would hash their template otherwise,
// and has it make new ones like them.
func (c *cluster) alignTemplates() (err error) {
	setsOf := dependents(c, all(c, kube.ReplicaSets))
	current := map[*appsv1.Deployment]*appsv1.ReplicaSet{}
	for _, d := range all(c, kube.Deployments) {
		current[d] = currentSet(d, setsOf[identityOf(d)])
	}
	for _, w := range c.workloads() {
		if w.selector != nil && *w.selector == nil {
			return fmt.Errorf("%s %s has no selector", kindOf(w).Kind, nameOf(w))
		}
		c.useOurScheduler(w, &w.template.Spec)
		dropRedactedAddresses(&w.template.Spec)
		// Their controllers don't run here.
		w.template.Spec.ReadinessGates = nil
	}
	revisions := dependents(c, all(c, kube.ControllerRevisions))
	for _, w := range c.workloads() {
		pods := c.owned[identityOf(w)]
		switch o := w.Object.(type) {
		case *appsv1.Deployment:
			if set := current[o]; set != nil {
				c.likePods(w, c.owned[identityOf(set)])
				hash := set.Spec.Template.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
				set.Spec.Template = *w.template.DeepCopy()
				if hash != "" {
					set.Spec.Template.Labels = labels.Merge(w.template.Labels, labels.Set{appsv1.DefaultDeploymentUniqueLabelKey: hash})
				}
			}
		case *appsv1.ReplicaSet:
			if _, deployed := kube.Deployments.ControllerOf(o); !deployed {
				c.likePods(w, pods)
			}
		case *appsv1.StatefulSet:
			err = errors.Join(err, c.alignRevision(w, pods, revisions[identityOf(w)], o.Status.UpdateRevision))
		case *appsv1.DaemonSet:
			err = errors.Join(err, c.alignRevision(w, pods, revisions[identityOf(w)], ""))
		case *corev1.ReplicationController:
			c.likePods(w, pods)
		}
	}
	return err
}

// currentSet returns the ReplicaSet that has a Deployment's template, if one has. Defaults that have changed
// since, redaction or a set that was made up can leave the two unequal.
func currentSet(d *appsv1.Deployment, sets []*appsv1.ReplicaSet) *appsv1.ReplicaSet {
	const revision = "deployment.kubernetes.io/revision"
	sameImages := func(set *appsv1.ReplicaSet) bool {
		return !slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(wanted corev1.Container) bool {
			return !slices.ContainsFunc(set.Spec.Template.Spec.Containers, func(has corev1.Container) bool { return has.Name == wanted.Name && has.Image == wanted.Image })
		})
	}
	for _, set := range sets {
		if podtemplate.EqualButForHash(set.Spec.Template, d.Spec.Template) && *set.Spec.Replicas > 0 {
			return set
		}
	}
	for _, set := range sets {
		if number := d.Annotations[revision]; number != "" && set.Annotations[revision] == number && sameImages(set) && !d.Spec.Paused {
			return set
		}
	}
	if used := inUse(sets); len(used) > 0 {
		if newest := slices.MaxFunc(used, byAge); newest.Annotations[revision] == "" || len(used) == 1 && d.Annotations[revision] == "" {
			if len(used) == 1 || sameImages(newest) {
				return newest
			}
		}
	}
	return nil
}

// alignRevision gives a StatefulSet or a DaemonSet a latest revision that has its template, and the hash of its pods.
func (c *cluster) alignRevision(w workload, pods []*corev1.Pod, revisions []*appsv1.ControllerRevision, hash string) (err error) {
	_, stateful := w.Object.(*appsv1.StatefulSet)
	var latest *appsv1.ControllerRevision
	switch {
	case len(revisions) > 0:
		latest = slices.MaxFunc(revisions, func(a, b *appsv1.ControllerRevision) int { return cmp.Compare(a.Revision, b.Revision) })
		hash = latest.Labels[appsv1.ControllerRevisionHashLabelKey]
		if stateful {
			hash = latest.Name
		}
	case len(pods) == 0:
		return nil
	default:
		hash = cmp.Or(hash, revisionOf(slices.MaxFunc(pods, byAge)), "dumped")
		meta, hashLabel := named(w.GetNamespace(), w.GetName()+"-"+hash), appsv1.ControllerRevisionHashLabelKey
		if stateful {
			hash, hashLabel = w.GetName()+"-"+strings.TrimPrefix(hash, w.GetName()+"-"), podtemplate.HashLabel
			meta.Name = hash
		}
		meta.Labels = labels.Merge(w.template.Labels, labels.Set{hashLabel: strings.TrimPrefix(hash, w.GetName()+"-")})
		meta.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(w, w.GetObjectKind().GroupVersionKind())}
		latest = makeUp(c, kube.ControllerRevisions, "with the hash that the pods have", &appsv1.ControllerRevision{ObjectMeta: meta, Revision: 1})
	}
	var upToDate []*corev1.Pod
	for _, pod := range pods {
		// One that was written by hand has none, or not in the form that a StatefulSet gives it.
		if revisionOf(pod) == "" || w.GetName()+"-"+revisionOf(pod) == hash {
			pod.Labels = labels.Merge(pod.Labels, labels.Set{appsv1.ControllerRevisionHashLabelKey: hash})
		}
		if revisionOf(pod) == hash {
			upToDate = append(upToDate, pod)
		}
	}
	c.likePods(w, upToDate)
	latest.Data.Raw, err = podtemplate.Data(w.template)
	return err
}

// likePods gives a template what webhooks and defaults have given its pods, as far as that decides where they
// fit. Without it a replacement could find room that the real one would not.
func (c *cluster) likePods(w workload, pods []*corev1.Pod) {
	if pods = active(pods); len(pods) == 0 {
		return
	}
	spec, has := &w.template.Spec, slices.MaxFunc(pods, byAge).Spec.DeepCopy()
	// Admission may have supplied what Pod Security asks for. The real nodes allow the pods' sysctls, and ours may not.
	spec.SecurityContext = cmp.Or(has.SecurityContext, &corev1.PodSecurityContext{})
	spec.SecurityContext.Sysctls = nil
	for _, containers := range [...][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for _, running := range slices.Concat(has.InitContainers, has.Containers) {
				if running.Name == containers[i].Name {
					containers[i].SecurityContext = running.SecurityContext
				}
			}
		}
	}
	before := spec.DeepCopy()
	spec.Containers = likeContainers(spec.Containers, has.Containers, false)
	spec.InitContainers = likeContainers(spec.InitContainers, has.InitContainers, true)
	if len(has.NodeSelector) > len(spec.NodeSelector) {
		spec.NodeSelector = has.NodeSelector
	}
	for _, toleration := range has.Tolerations {
		if !passingTaint.MatchString(toleration.Key) && !slices.ContainsFunc(spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&toleration) }) {
			spec.Tolerations = append(spec.Tolerations, toleration)
		}
	}
	spec.PriorityClassName = cmp.Or(spec.PriorityClassName, has.PriorityClassName)
	if _, daemon := w.Object.(*appsv1.DaemonSet); !daemon {
		unmergeLabelKeys(has)
		spec.Affinity = cmp.Or(spec.Affinity, has.Affinity)
		if len(spec.TopologySpreadConstraints) == 0 {
			spec.TopologySpreadConstraints = has.TopologySpreadConstraints
		}
	}
	if !equality.Semantic.DeepEqual(before, spec) {
		c.account.change("whose template gets the sidecars, requests or placement that its pods were given", w)
	}
}

func likeContainers(wanted, had []corev1.Container, init bool) []corev1.Container {
	for _, has := range had {
		at := slices.IndexFunc(wanted, func(c corev1.Container) bool { return c.Name == has.Name })
		if at < 0 && (!init || len(has.Resources.Requests) > 0) {
			wanted = append(wanted, corev1.Container{
				Name: has.Name, Image: has.Image, Resources: has.Resources, RestartPolicy: has.RestartPolicy, SecurityContext: has.SecurityContext,
				ImagePullPolicy: has.ImagePullPolicy, TerminationMessagePath: has.TerminationMessagePath, TerminationMessagePolicy: has.TerminationMessagePolicy,
			})
		}
		for name, request := range has.Resources.Requests {
			if at < 0 {
				break
			}
			asked, ok := wanted[at].Resources.Requests[name]
			if !ok {
				asked = wanted[at].Resources.Limits[name]
			}
			if request.Cmp(asked) > 0 {
				wanted[at].Resources = has.Resources
			}
		}
	}
	return wanted
}
