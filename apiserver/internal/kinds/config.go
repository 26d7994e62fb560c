package kinds

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// Namespaces declares the Namespace.
var Namespaces = resource.Declare(resource.Spec[*corev1.Namespace]{
	Names: resource.Names{
		Version: "v1", Kind: "Namespace", Plural: "namespaces", ShortNames: []string{"ns"},
		Verbs: []string{"create", "delete", "get", "list", "patch", "update", "watch"},
	},
	Rules:   resource.Rules{ValidName: apivalidation.ValidateNamespaceName, ReturnDeleted: true},
	Default: defaults.Namespace,
	PrepareCreate: func(o *corev1.Namespace, _ time.Time) {
		defaults.Namespace(o) // a generated name is known only now
		if !slices.Contains(o.Spec.Finalizers, corev1.FinalizerKubernetes) {
			o.Spec.Finalizers = append(o.Spec.Finalizers, corev1.FinalizerKubernetes)
		}
	},
	PrepareUpdate: func(o, old *corev1.Namespace, _ time.Time) { o.Spec.Finalizers = old.Spec.Finalizers },
	Validate:      validate.Namespace,
	PrepareDelete: func(o *corev1.Namespace, _ time.Time) { o.Status.Phase = corev1.NamespaceTerminating },
	Held:          func(o *corev1.Namespace) bool { return len(o.Spec.Finalizers) > 0 },
	Status: &resource.Status[*corev1.Namespace]{
		Validate: validate.NamespaceStatus,
	},
	Subresources: []resource.Subresource[*corev1.Namespace]{{
		Name: "finalize", Verbs: []string{"update"},
		Copy: func(o, requested *corev1.Namespace, _ time.Time) {
			o.Spec, o.Finalizers = requested.Spec, requested.Finalizers
		},
		Validate: validate.NamespaceFinalize,
	}},
	Fields: map[string]func(*corev1.Namespace) string{
		"status.phase": func(o *corev1.Namespace) string { return string(o.Status.Phase) },
	},
	Columns: table(text("Status", func(o *corev1.Namespace) corev1.NamespacePhase { return o.Status.Phase })),
})

// ConfigMaps declares the ConfigMap.
var ConfigMaps = resource.Declare(resource.Spec[*corev1.ConfigMap]{
	Names:          namespaced(corev1.SchemeGroupVersion, "ConfigMap", "configmaps", "cm"),
	Validate:       validate.ConfigMap,
	ValidateUpdate: validate.ConfigMapUpdate,
	Columns:        table(count("Data", func(o *corev1.ConfigMap) int { return len(o.Data) + len(o.BinaryData) })),
})

// Secrets declares the Secret.
var Secrets = resource.Declare(resource.Spec[*corev1.Secret]{
	Names:          namespaced(corev1.SchemeGroupVersion, "Secret", "secrets"),
	Default:        defaults.Secret,
	Validate:       validate.Secret,
	ValidateUpdate: validate.SecretUpdate,
	Warnings:       validate.SecretWarnings,
	Fields:         map[string]func(*corev1.Secret) string{"type": func(o *corev1.Secret) string { return string(o.Type) }},
	Columns: table(
		text("Type", func(o *corev1.Secret) corev1.SecretType { return o.Type }),
		count("Data", func(o *corev1.Secret) int { return len(o.Data) }),
	),
})

// ServiceAccounts declares the ServiceAccount.
var ServiceAccounts = resource.Declare(resource.Spec[*corev1.ServiceAccount]{
	Names: namespaced(corev1.SchemeGroupVersion, "ServiceAccount", "serviceaccounts", "sa"),
	Rules: resource.Rules{ReturnDeleted: true},
	Default: func(o *corev1.ServiceAccount) {
		for i, secret := range o.Secrets {
			o.Secrets[i] = corev1.ObjectReference{Name: secret.Name}
		}
	},
	Warnings:       func(o *corev1.ServiceAccount) []string { return validate.ServiceAccountWarnings(o, nil) },
	UpdateWarnings: validate.ServiceAccountWarnings,
	Columns:        table(count("Secrets", func(o *corev1.ServiceAccount) int { return len(o.Secrets) })),
})

// LimitRanges declares the LimitRange.
var LimitRanges = resource.Declare(resource.Spec[*corev1.LimitRange]{
	Names:   namespaced(corev1.SchemeGroupVersion, "LimitRange", "limitranges", "limits"),
	Rules:   resource.Rules{CreateOnUpdate: true},
	Default: defaults.LimitRange,
	PrepareCreate: func(o *corev1.LimitRange, _ time.Time) {
		if o.Name == "" {
			o.Name = string(o.UID)
		}
	},
	Validate: validate.LimitRange,
})

// ResourceQuotas declares the ResourceQuota.
var ResourceQuotas = resource.Declare(resource.Spec[*corev1.ResourceQuota]{
	Names:          namespaced(corev1.SchemeGroupVersion, "ResourceQuota", "resourcequotas", "quota"),
	Rules:          resource.Rules{ReturnDeleted: true},
	Default:        defaults.ResourceQuota,
	Validate:       validate.ResourceQuota,
	ValidateUpdate: validate.ResourceQuotaUpdate,
	Status: &resource.Status[*corev1.ResourceQuota]{
		Validate: validate.ResourceQuotaStatus,
	},
	Columns: table(
		text("Request", func(o *corev1.ResourceQuota) string { return quotaUse(o, false) }),
		text("Limit", func(o *corev1.ResourceQuota) string { return quotaUse(o, true) }),
	),
})

func quotaUse(quota *corev1.ResourceQuota, limits bool) string {
	var uses []string
	for _, name := range slices.Sorted(maps.Keys(quota.Status.Hard)) {
		if strings.HasPrefix(string(name), "limits.") == limits {
			used, hard := quota.Status.Used[name], quota.Status.Hard[name]
			uses = append(uses, fmt.Sprintf("%s: %s/%s", name, &used, &hard))
		}
	}
	return strings.Join(uses, ", ")
}

// Leases declares the Lease.
var Leases = resource.Declare(resource.Spec[*coordinationv1.Lease]{
	Names:    namespaced(coordinationv1.SchemeGroupVersion, "Lease", "leases"),
	Rules:    resource.Rules{CreateOnUpdate: true, RequireVersion: true},
	Default:  func(o *coordinationv1.Lease) { o.Spec.Strategy, o.Spec.PreferredHolder = nil, nil },
	Validate: validate.Lease,
	Columns:  table(text("Holder", func(o *coordinationv1.Lease) string { return optional(o.Spec.HolderIdentity, "") })),
})

// PodDisruptionBudgets declares the PodDisruptionBudget.
var PodDisruptionBudgets = resource.Declare(resource.Spec[*policyv1.PodDisruptionBudget]{
	Names:    namespaced(policyv1.SchemeGroupVersion, "PodDisruptionBudget", "poddisruptionbudgets", "pdb"),
	Rules:    resource.Rules{RequireVersion: true, ValidName: pathSegment},
	Validate: validate.DisruptionBudget,
	Changed:  specChanged[*policyv1.PodDisruptionBudget],
	Status: &resource.Status[*policyv1.PodDisruptionBudget]{
		Validate: validate.DisruptionBudgetStatus,
	},
	Columns: table(
		text("Min Available", func(o *policyv1.PodDisruptionBudget) string { return optional(o.Spec.MinAvailable, "N/A") }),
		text("Max Unavailable", func(o *policyv1.PodDisruptionBudget) string { return optional(o.Spec.MaxUnavailable, "N/A") }),
		number("Allowed Disruptions", func(o *policyv1.PodDisruptionBudget) int32 { return o.Status.DisruptionsAllowed }),
	),
})
