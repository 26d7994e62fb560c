package dump

import (
	"maps"
	"slices"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// profilePrefix sorts a dump's PodProfiles before a user's, which so win over them.
const profilePrefix = "0-dump"

// ignoreCommands keeps any command from running: it would miss the servers, files and Secrets that it had.
func (c *cluster) ignoreCommands() {
	add(c, kube.PodProfiles, &miniplanev1.PodProfile{ObjectMeta: named("", profilePrefix), Spec: miniplanev1.PodProfileSpec{
		Behavior: map[string]string{behaviour.ProfileKey(miniplanev1.AnnotationCommand): "ignore"},
	}})
}

// addProfile says how the containers of a name behave in a workload's pods, and in those that replace them.
func (c *cluster) addProfile(w workload, container string, annotations map[string]string) {
	id := identityOf(w)
	id.key.Name += "/" + metav1.FormatLabelSelector(*w.selector) + "/" + container + "/" + strings.Join(slices.Sorted(maps.Keys(annotations)), ",")
	profile := &miniplanev1.PodProfile{ObjectMeta: named("", profilePrefix+"-"+string(id.uid())), Spec: miniplanev1.PodProfileSpec{
		Match: miniplanev1.ProfileMatch{Namespaces: []string{w.GetNamespace()}, Selector: *w.selector, Containers: []string{container}}, Behavior: map[string]string{},
	}}
	for key, value := range annotations {
		profile.Spec.Behavior[behaviour.ProfileKey(key)] = value
	}
	add(c, kube.PodProfiles, profile)
}

// addProfiles has containers use what they did.
func (c *cluster) addProfiles() {
	c.ignoreCommands()
	// A dump of miniplane that has Loads says already what is used.
	simulated := len(all(c, kube.Loads)) > 0
	if !simulated {
		c.annotateUsage()
	}
	autoscalers := map[identity]*autoscalingv2.HorizontalPodAutoscaler{}
	for _, hpa := range all(c, kube.HorizontalPodAutoscalers) {
		target := &hpa.Spec.ScaleTargetRef
		ref := metav1.OwnerReference{APIVersion: target.APIVersion, Kind: target.Kind, Name: target.Name}
		autoscalers[c.ownerOf(hpa.Namespace, &ref)] = hpa
		target.APIVersion = ref.APIVersion
	}
	setsOf := dependents(c, all(c, kube.ReplicaSets))
	for _, w := range c.workloads() {
		if w.selector == nil {
			continue
		}
		pods := active(c.owned[identityOf(w)])
		for _, set := range setsOf[identityOf(w)] {
			pods = append(pods, active(c.owned[identityOf(set)])...)
		}
		if _, deployed := kube.Deployments.ControllerOf(w); !deployed && !simulated {
			c.addUsage(w, slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return !well(pod) }), autoscalers[identityOf(w)])
		}
	}
}
