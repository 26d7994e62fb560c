package mirror

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cli/internal/why"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Needs reports whether an object names another, selects it, or has it as a claim from a template.
func (o *Object) Needs(other *Object) bool {
	switch {
	case slices.Contains(o.Uses, other.ID):
		return true
	case other.Namespace != o.Namespace:
		return false
	case other.Kind == Claim:
		return slices.ContainsFunc(o.claimPrefixes, func(prefix string) bool {
			ordinal, ok := strings.CutPrefix(other.Name, prefix)
			_, err := strconv.ParseUint(ordinal, 10, 32)
			return ok && err == nil
		})
	}
	return other.Kind == Pod && o.Selects(other.Labels)
}

// Selects reports whether a Service, policy, budget or Load is about the pods with these labels in its namespace.
func (o *Object) Selects(pod labels.Set) bool { return o.selects != nil && o.selects.Matches(pod) }

// KindID returns the ID of the kind that a reference names.
func KindID(apiVersion, kind string) string {
	return schema.FromAPIVersionAndKind(apiVersion, kind).GroupKind().String()
}

func (o *Object) use(kind, namespace string, names ...string) {
	for _, name := range names {
		if id := (ID{kind, namespace, name}); name != "" && !slices.Contains(o.Uses, id) {
			o.Uses = append(o.Uses, id)
		}
	}
}

func (o *Object) selectBy(selector *metav1.LabelSelector) {
	o.selects, _ = metav1.LabelSelectorAsSelector(selector) // one that is not valid selects nothing
}

func (o *Object) noteUses(source kube.Object) {
	switch s := source.(type) {
	case *corev1.Pod:
		o.usePod(s)
	case *appsv1.Deployment:
		o.useTemplate(&s.Spec.Template)
	case *appsv1.ReplicaSet:
		o.useTemplate(&s.Spec.Template)
	case *appsv1.DaemonSet:
		o.useTemplate(&s.Spec.Template)
	case *corev1.ReplicationController:
		o.useTemplate(ptr.To(ptr.Deref(s.Spec.Template, corev1.PodTemplateSpec{})))
	case *batchv1.Job:
		o.useTemplate(&s.Spec.Template)
	case *batchv1.CronJob:
		o.useTemplate(&s.Spec.JobTemplate.Spec.Template)
	case *appsv1.StatefulSet:
		o.useTemplate(&s.Spec.Template)
		o.use(Service, o.Namespace, s.Spec.ServiceName)
		for _, claim := range s.Spec.VolumeClaimTemplates {
			o.claimPrefixes = append(o.claimPrefixes, claim.Name+"-"+o.Name+"-")
		}
	case *corev1.Service:
		if len(s.Spec.Selector) > 0 {
			o.selects = labels.SelectorFromValidatedSet(s.Spec.Selector)
		}
	case *networkingv1.NetworkPolicy:
		o.selectBy(&s.Spec.PodSelector)
	case *policyv1.PodDisruptionBudget:
		o.selectBy(s.Spec.Selector)
	case *miniplanev1.Load:
		o.selectBy(s.Spec.Selector)
	case *networkingv1.Ingress:
		o.useIngress(s)
	case *autoscalingv2.HorizontalPodAutoscaler:
		target := s.Spec.ScaleTargetRef
		o.use(KindID(target.APIVersion, target.Kind), o.Namespace, target.Name)
	case *corev1.PersistentVolumeClaim:
		o.use(idOf(kube.PersistentVolumes), "", s.Spec.VolumeName)
		o.use(storageClass, "", ptr.Deref(s.Spec.StorageClassName, ""))
	case *corev1.PersistentVolume:
		o.use(storageClass, "", s.Spec.StorageClassName)
	case *rbacv1.RoleBinding:
		o.useBinding(s.RoleRef, s.Subjects)
	case *rbacv1.ClusterRoleBinding:
		o.useBinding(s.RoleRef, s.Subjects)
	case *admissionv1.MutatingWebhookConfiguration:
		for _, hook := range s.Webhooks {
			o.useWebhook(hook.ClientConfig)
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		for _, hook := range s.Webhooks {
			o.useWebhook(hook.ClientConfig)
		}
	case *apiregistrationv1.APIService:
		if service := s.Spec.Service; service != nil {
			o.use(Service, service.Namespace, service.Name)
		}
	case *custom:
		o.useCustom(s)
	}
}

// useCustom knows the fields by which autoscalers name a target, and routes their Gateways and Services.
func (o *Object) useCustom(c *custom) {
	const gateways = "gateway.networking.k8s.io"
	use := func(ref crossRef, group, kind string) {
		if ref.APIVersion != "" {
			group = schema.FromAPIVersionAndKind(ref.APIVersion, "").Group
		}
		if kind = cmp.Or(ref.Kind, kind); kind != "" {
			o.use(schema.GroupKind{Group: ptr.Deref(ref.Group, group), Kind: kind}.String(), cmp.Or(ref.Namespace, o.Namespace), ref.Name)
		}
	}
	use(c.Spec.TargetRef, appsv1.GroupName, "")
	use(c.Spec.ScaleRef, appsv1.GroupName, kube.Deployments.Name)
	for _, parent := range c.Spec.ParentRefs {
		use(parent, gateways, "Gateway")
	}
	for _, rule := range c.Spec.Rules {
		for _, backend := range rule.BackendRefs {
			use(backend, corev1.GroupName, Service)
		}
	}
	o.use("GatewayClass."+gateways, "", c.Spec.GatewayClassName)
}

func (o *Object) useTemplate(template *corev1.PodTemplateSpec) {
	o.PodLabels = template.Labels
	pod := &corev1.Pod{Spec: template.Spec}
	// Such a claim is named after its pod.
	pod.Spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Ephemeral != nil })
	o.usePod(pod)
}

func (o *Object) usePod(pod *corev1.Pod) {
	references := podstate.ReferencesOf(pod)
	o.use(Node, "", pod.Spec.NodeName)
	o.use(Claim, o.Namespace, references.Claims...)
	o.use(configMap, o.Namespace, references.ConfigMaps...)
	o.use(Secret, o.Namespace, references.Secrets...)
	for _, secret := range pod.Spec.ImagePullSecrets {
		o.use(Secret, o.Namespace, secret.Name)
	}
	o.use(serviceAccount, o.Namespace, pod.Spec.ServiceAccountName)
	o.use(idOf(kube.PriorityClasses), "", pod.Spec.PriorityClassName)
	for _, claim := range pod.Spec.ResourceClaims {
		o.use(idOf(kube.ResourceClaims), o.Namespace, ptr.Deref(claim.ResourceClaimName, ""))
		o.use(idOf(kube.ResourceClaimTemplates), o.Namespace, ptr.Deref(claim.ResourceClaimTemplateName, ""))
	}
}

func (o *Object) useIngress(ingress *networkingv1.Ingress) {
	o.use(Service, o.Namespace, why.Backends(ingress)...)
	for _, tls := range ingress.Spec.TLS {
		o.use(Secret, o.Namespace, tls.SecretName)
	}
	o.use("IngressClass."+networkingv1.GroupName, "", ptr.Deref(ingress.Spec.IngressClassName, ""))
}

func (o *Object) useBinding(role rbacv1.RoleRef, subjects []rbacv1.Subject) {
	if role.Kind == kube.Roles.Name {
		o.use(idOf(kube.Roles), o.Namespace, role.Name)
	} else {
		o.use(idOf(kube.ClusterRoles), "", role.Name)
	}
	for _, subject := range subjects {
		if subject.Kind == rbacv1.ServiceAccountKind {
			o.use(serviceAccount, cmp.Or(subject.Namespace, o.Namespace), subject.Name)
		}
	}
}

func (o *Object) useWebhook(config admissionv1.WebhookClientConfig) {
	if service := config.Service; service != nil {
		o.use(Service, service.Namespace, service.Name)
	}
}
