package admission

import (
	"context"
	"strings"
	"sync"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psadmission "k8s.io/pod-security-admission/admission"
	psconfig "k8s.io/pod-security-admission/admission/api"
	psapi "k8s.io/pod-security-admission/api"
	psmetrics "k8s.io/pod-security-admission/metrics"
	pspolicy "k8s.io/pod-security-admission/policy"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// podSecurity holds pods to the level that their namespace's labels name, warns of the templates and
// the existing pods that break it, and checks those labels. No user or namespace is exempt.
func podSecurity(c Cluster) plugin {
	return plugin{validate: unlessEssential(c.checkPodSecurity)}
}

const podSecurityPrefix = "pod-security.kubernetes.io/"

// podSecurityChecks are those of 1.34, also for `latest` and for later versions.
var podSecurityChecks = sync.OnceValues(func() (pspolicy.Evaluator, error) {
	return pspolicy.NewEvaluator(pspolicy.DefaultChecks(), new(psapi.MajorMinorVersion(1, 34)))
})

func (c Cluster) checkPodSecurity(ctx context.Context, a *registry.Admission) error {
	namespace, err := c.namespaceToJudgeBy(ctx, a)
	if err != nil || namespace == nil || !hasPodSecurityLabel(namespace) {
		return err
	}
	checks, err := podSecurityChecks()
	if err != nil {
		return err
	}
	const anything, latest = string(psapi.LevelPrivileged), psapi.VersionLatest
	surroundings := podSurroundings{c.Registry, namespace}
	judge := &psadmission.Admission{
		Configuration: &psconfig.PodSecurityConfiguration{Defaults: psconfig.PodSecurityDefaults{
			Enforce: anything, EnforceVersion: latest, Audit: anything, AuditVersion: latest, Warn: anything, WarnVersion: latest,
		}},
		Evaluator: checks, Metrics: uncounted{}, NamespaceGetter: surroundings, PodLister: surroundings,
	}
	if err := judge.CompleteConfiguration(); err != nil {
		return err
	}
	verdict := judge.Validate(ctx, &psapi.AttributesRecord{
		Name: a.Key.Name, Namespace: namespace.Name, Kind: a.Resource.GVK(), Resource: a.Resource.GVR(), Subresource: a.Subresource,
		Operation: a.Operation, Object: a.Object, OldObject: a.Old, Username: a.Caller.User.Name,
	})
	for _, warning := range verdict.Warnings {
		a.Caller.Warn(warning)
	}
	if violations := verdict.AuditAnnotations[psapi.AuditViolationsAnnotationKey]; violations != "" {
		c.Audit(a, podSecurityPrefix+psapi.AuditViolationsAnnotationKey, violations)
	}
	if !verdict.Allowed {
		return &apierrors.StatusError{ErrStatus: *verdict.Result}
	}
	return nil
}

// namespaceToJudgeBy returns the namespace whose labels bear on a write, or nil if none's do.
func (c Cluster) namespaceToJudgeBy(ctx context.Context, a *registry.Admission) (*corev1.Namespace, error) {
	if namespace, ok := a.Object.(*corev1.Namespace); ok {
		return namespace, nil
	}
	_, isPod := a.Object.(*corev1.Pod)
	isTemplate := a.Object != nil && a.Subresource == "" && psadmission.DefaultPodSpecExtractor{}.HasPodSpec(a.Resource.GroupResource())
	if !isPod && !isTemplate || a.Subresource == "status" {
		return nil, nil
	}
	namespace, err := registry.Find[*corev1.Namespace](ctx, c.Registry, kinds.Namespaces, kube.Key{Name: a.Key.Namespace})
	switch {
	case err == nil || !isPod:
		return namespace, nil
	case a.Operation == admissionv1.Create:
		return nil, registry.StoreError(err)
	}
	// The pods of a damaged namespace must still be able to lose their finalizers.
	strictest := map[string]string{psapi.EnforceLevelLabel: string(psapi.LevelRestricted)}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: a.Key.Namespace, Labels: strictest}}, nil
}

func hasPodSecurityLabel(namespace *corev1.Namespace) bool {
	for key := range namespace.Labels {
		if strings.HasPrefix(key, podSecurityPrefix) {
			return true
		}
	}
	return false
}

// podSurroundings is what the library asks about the namespace of one write.
type podSurroundings struct {
	registry  *registry.Registry
	namespace *corev1.Namespace
}

func (s podSurroundings) GetNamespace(context.Context, string) (*corev1.Namespace, error) {
	return s.namespace, nil
}

func (s podSurroundings) ListPods(_ context.Context, namespace string) ([]*corev1.Pod, error) {
	return registry.List[*corev1.Pod](s.registry, kinds.Pods, namespace), nil
}

// uncounted leaves out the library's metrics, which we don't serve.
type uncounted struct{}

func (uncounted) RecordEvaluation(psmetrics.Decision, psapi.LevelVersion, psmetrics.Mode, psapi.Attributes) {
}
func (uncounted) RecordExemption(psapi.Attributes)   {}
func (uncounted) RecordError(bool, psapi.Attributes) {}
