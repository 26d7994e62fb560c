package why

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/auth/rbac/validation"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// suspects is what may make objects in a namespace: its pods, and the rights of their accounts. Those of a
// Helm hook are among them even after Helm has deleted them.
type suspects struct {
	pods     []*corev1.Pod
	roles    []*rbacv1.Role
	bindings []*rbacv1.RoleBinding
}

// A maker is a container that would make an object, if its program ran.
type maker struct {
	pod       *corev1.Pod
	container *corev1.Container
}

func (m maker) String() string {
	if job, ok := kube.Jobs.ControllerOf(m.pod); ok {
		return fmt.Sprintf("container %s of job/%s", m.container.Name, job.Name)
	}
	return fmt.Sprintf("container %s of pod/%s", m.container.Name, m.pod.Name)
}

// unmade says why no PodProfile has made an object that a pod needs, or else offers one that would.
func (q *inquiry) unmade(waiting *corev1.Pod, c config) Finding {
	namespace := waiting.Namespace
	s := suspects{listIfAllowed(q, kube.Pods, namespace), listIfAllowed(q, kube.Roles, namespace), listIfAllowed(q, kube.RoleBindings, namespace)}
	q.addHooks(&s, namespace)
	var makers []maker
	for _, pod := range s.pods {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			makers = append(makers, maker{pod, &container})
		}
	}
	profiles := listIfAllowed(q, kube.PodProfiles, "")
	for _, m := range makers {
		for _, profile := range behaviour.Matching(profiles, m.pod, m.container) {
			if creates(profile, m, c) {
				return q.idleProfile(profile, m, c)
			}
		}
	}
	best, bestScore := maker{}, 0
	for _, m := range makers {
		if score := s.likelihood(m, c); score > bestScore && !q.runsCommand(m.pod, m.container.Name) {
			best, bestScore = m, score
		}
	}
	if bestScore == 0 {
		finding := found("nothing here will make it: if a Job or an operator would, this PodProfile stands in for that")
		finding.Details = offer(namespace, `images: ["ITS-IMAGE"]`, c)
		return finding.fix("put in that image and apply the profile; the pod's service account must be allowed to create %s", c.resource())
	}
	image := behaviour.ParseImage(best.container.Image)
	finding := found("%s may be meant to make it, but its program does not run here: this PodProfile stands in for it", best)
	finding.Details = offer(namespace, fmt.Sprintf("images: [%q], containers: [%q]", image.Registry+"/"+image.Path, best.container.Name), c)
	if podstate.Terminal(best.pod) {
		return finding.fix("apply the profile, and run that again, as `helm upgrade` does a hook")
	}
	return finding.fix("apply the profile")
}

func creates(profile *miniplanev1.PodProfile, m maker, c config) bool {
	for _, item := range profile.Spec.Creates {
		o, err := behaviour.Created(item, m.pod, m.container)
		if err == nil && o.GetKind() == c.kind && o.GetName() == c.name && cmp.Or(o.GetNamespace(), m.pod.Namespace) == m.pod.Namespace {
			return true
		}
	}
	return false
}

func (q *inquiry) idleProfile(profile *miniplanev1.PodProfile, m maker, c config) Finding {
	finding := found("podprofile/%s has %s make it", profile.Name, m)
	if m.pod.UID != "" {
		if refusal := q.said(m.pod, behaviour.ReasonCreateFailed); refusal != "" {
			return finding.because(found("%s", refusal).fix("correct the object, or let serviceaccount/%s create %s, from a pod that has its token and reaches the apiserver",
				m.pod.Spec.ServiceAccountName, c.resource()))
		}
	}
	switch {
	case podstate.Terminal(m.pod):
		return finding.because(found("that has ended").fix("run it again, as `helm upgrade` does a hook"))
	case blockedBy(m, c):
		return finding.because(found("that can't start without it").fix("have the profile match a container that starts earlier"))
	case m.pod.Status.Phase == corev1.PodRunning:
		return finding.because(found("it is made once for each pod, and has been deleted since").fix("replace that pod"))
	}
	return finding.because(found("that has not started yet"))
}

// refusedCreates tells of a pod that has ended after its profile failed to make an object. It does not fail for that.
func (q *inquiry) refusedCreates(pod *corev1.Pod) []Finding {
	if !podstate.Terminal(pod) {
		return nil
	}
	if refusal := q.said(pod, behaviour.ReasonCreateFailed); refusal != "" {
		return []Finding{healthy("%s", refusal)}
	}
	return nil
}

// blockedBy reports whether a container waits for the object itself.
func blockedBy(m maker, c config) bool {
	alone := &corev1.Pod{Spec: corev1.PodSpec{Volumes: m.pod.Spec.Volumes, Containers: []corev1.Container{*m.container}}}
	return slices.ContainsFunc(neededConfig(alone), func(needed config) bool { return needed.kind == c.kind && needed.name == c.name })
}

// likelihood is higher for a container that is more likely to make an object, and 0 without a sign of that.
func (s *suspects) likelihood(m maker, c config) (score int) {
	if blockedBy(m, c) {
		return 0
	}
	words := slices.Concat(m.container.Command, m.container.Args)
	for _, env := range m.container.Env {
		words = append(words, env.Value)
	}
	if slices.ContainsFunc(words, func(word string) bool { return slices.Contains(strings.FieldsFunc(word, separates), c.name) }) {
		score += 2
	}
	create := rbacv1.PolicyRule{Verbs: []string{"create"}, APIGroups: []string{""}, Resources: []string{c.resource()}}
	rules := s.rulesOf(m.pod)
	if allowed, _ := validation.Covers(rules, []rbacv1.PolicyRule{create}); allowed {
		score++
		if slices.ContainsFunc(rules, func(r rbacv1.PolicyRule) bool { return slices.Contains(r.ResourceNames, c.name) }) {
			score += 2
		}
	}
	return score
}

func separates(r rune) bool { return strings.ContainsRune(" \t\n=,/\"'", r) }

func (s *suspects) rulesOf(pod *corev1.Pod) (rules []rbacv1.PolicyRule) {
	isAccount := func(subject rbacv1.Subject) bool {
		return subject.Kind == rbacv1.ServiceAccountKind && subject.Name == cmp.Or(pod.Spec.ServiceAccountName, metav1.NamespaceDefault)
	}
	for _, binding := range s.bindings {
		for _, role := range s.roles {
			if binding.RoleRef.Kind == kube.Roles.Name && binding.RoleRef.Name == role.Name && slices.ContainsFunc(binding.Subjects, isAccount) {
				rules = append(rules, role.Rules...)
			}
		}
	}
	return rules
}

// offer returns the lines of a profile that creates an object, with a stub under each key that is needed.
func offer(namespace, match string, c config) []string {
	data := "data"
	if c.kind == kube.Secrets.Name {
		data = "stringData"
	}
	var stubs []string
	for _, key := range c.keys {
		stubs = append(stubs, fmt.Sprintf("%q: stub", key))
	}
	return []string{
		"apiVersion: " + miniplanev1.SchemeGroupVersion.String(),
		"kind: " + kube.PodProfiles.Name,
		fmt.Sprintf("metadata: {name: %q}", namespace+"-"+c.name),
		"spec:",
		fmt.Sprintf("  match: {namespaces: [%q], %s}", namespace, match),
		"  creates:",
		fmt.Sprintf("  - {apiVersion: v1, kind: %s, metadata: {name: %q}, %s: {%s}}", c.kind, c.name, data, strings.Join(stubs, ", ")),
	}
}
