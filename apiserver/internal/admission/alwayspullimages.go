package admission

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
)

// alwaysPullImages has every container pull its image, so that none runs on another's credentials.
func alwaysPullImages(Cluster) plugin {
	return plugin{mutate: onWrite(setPullAlways), validate: onWrite(checkPullAlways)}
}

func setPullAlways(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	for _, p := range pullsToRule(a, pod) {
		*p.policy = corev1.PullAlways
	}
	return nil
}

func checkPullAlways(_ context.Context, a *registry.Admission, pod *corev1.Pod) error {
	var refusals []error
	for _, p := range pullsToRule(a, pod) {
		if *p.policy != corev1.PullAlways {
			refusals = append(refusals, forbidden(a, "%v", field.NotSupported(p.path, *p.policy, []corev1.PullPolicy{corev1.PullAlways})))
		}
	}
	return utilerrors.NewAggregate(refusals)
}

// pull is a place at which a pod names an image.
type pull struct {
	image  string
	policy *corev1.PullPolicy
	path   *field.Path
}

// pullsToRule returns all of a pod's pulls, or none if the write brings no new image.
func pullsToRule(a *registry.Admission, pod *corev1.Pod) []pull {
	var had []pull
	if old, ok := a.Old.(*corev1.Pod); ok {
		had = pullsOf(old)
	}
	pulls := pullsOf(pod)
	isNew := func(p pull) bool {
		return !slices.ContainsFunc(had, func(old pull) bool { return old.image == p.image })
	}
	if a.Subresource != "" || !slices.ContainsFunc(pulls, isNew) {
		return nil
	}
	return pulls
}

func pullsOf(pod *corev1.Pod) (pulls []pull) {
	add := func(list string, i int, image string, policy *corev1.PullPolicy) {
		pulls = append(pulls, pull{image, policy, field.NewPath("spec", list).Index(i).Child("imagePullPolicy")})
	}
	for i, c := range pod.Spec.InitContainers {
		add("initContainers", i, c.Image, &pod.Spec.InitContainers[i].ImagePullPolicy)
	}
	for i, c := range pod.Spec.Containers {
		add("containers", i, c.Image, &pod.Spec.Containers[i].ImagePullPolicy)
	}
	for i, c := range pod.Spec.EphemeralContainers {
		add("ephemeralContainers", i, c.Image, &pod.Spec.EphemeralContainers[i].ImagePullPolicy)
	}
	return pulls
}
