package kinds

import (
	"path"
	"reflect"
	"slices"
	"time"

	registrationv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

const extensions = "api-extensions"

type (
	definition      = apiextensionsv1.CustomResourceDefinition
	mutatingHooks   = registrationv1.MutatingWebhookConfiguration
	validatingHooks = registrationv1.ValidatingWebhookConfiguration
	policy          = registrationv1.ValidatingAdmissionPolicy
	policyBinding   = registrationv1.ValidatingAdmissionPolicyBinding
)

// CustomResourceDefinitions declares the CustomResourceDefinition.
var CustomResourceDefinitions = resource.Declare(resource.Spec[*definition]{
	Names:          in(extensions, cluster(apiextensionsv1.SchemeGroupVersion, "CustomResourceDefinition", "customresourcedefinitions", "crd", "crds")),
	Rules:          resource.Rules{RequireVersion: true, ReturnDeleted: true},
	Default:        defaults.Definition,
	PrepareCreate:  func(o *definition, _ time.Time) { noteStoredVersion(o) },
	PrepareUpdate:  func(o, _ *definition, _ time.Time) { noteStoredVersion(o) },
	ValidateCreate: validate.Definition,
	ValidateUpdate: validate.DefinitionUpdate,
	Warnings:       validate.DefinitionWarnings,
	UpdateWarnings: validate.DefinitionUpdateWarnings,
	Changed:        specChanged[*definition],
	PrepareDelete: func(o *definition, now time.Time) {
		if !apihelpers.CRDHasFinalizer(o, apiextensionsv1.CustomResourceCleanupFinalizer) {
			o.Finalizers = append(o.Finalizers, apiextensionsv1.CustomResourceCleanupFinalizer)
		}
		o.Status.Conditions = append(o.Status.Conditions, apiextensionsv1.CustomResourceDefinitionCondition{
			Type: apiextensionsv1.Terminating, Status: apiextensionsv1.ConditionTrue, LastTransitionTime: metav1.NewTime(now),
			Reason: "InstanceDeletionPending", Message: "CustomResourceDefinition marked for deletion; CustomResource deletion will begin soon",
		})
	},
	Status: &resource.Status[*definition]{
		Prepare:  func(o, old *definition, _ time.Time) { keepMetadata(&o.ObjectMeta, &old.ObjectMeta) },
		Validate: validate.DefinitionStatus,
	},
})

func noteStoredVersion(crd *definition) {
	if name, err := apihelpers.GetCRDStorageVersion(crd); err == nil && !slices.Contains(crd.Status.StoredVersions, name) {
		crd.Status.StoredVersions = append(slices.Clip(crd.Status.StoredVersions), name)
	}
}

// MutatingWebhookConfigurations declares the MutatingWebhookConfiguration.
var MutatingWebhookConfigurations = resource.Declare(resource.Spec[*mutatingHooks]{
	Names:    in(extensions, cluster(registrationv1.SchemeGroupVersion, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")),
	Rules:    resource.Rules{RequireVersion: true},
	Default:  defaults.MutatingWebhooks,
	Validate: validate.MutatingWebhooks,
	Changed:  func(o, old *mutatingHooks) bool { return !reflect.DeepEqual(o.Webhooks, old.Webhooks) },
	Columns:  table(number("Webhooks", func(o *mutatingHooks) int { return len(o.Webhooks) })),
})

// ValidatingWebhookConfigurations declares the ValidatingWebhookConfiguration.
var ValidatingWebhookConfigurations = resource.Declare(resource.Spec[*validatingHooks]{
	Names:    in(extensions, cluster(registrationv1.SchemeGroupVersion, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")),
	Rules:    resource.Rules{RequireVersion: true},
	Default:  defaults.ValidatingWebhooks,
	Validate: validate.ValidatingWebhooks,
	Changed:  func(o, old *validatingHooks) bool { return !reflect.DeepEqual(o.Webhooks, old.Webhooks) },
	Columns:  table(number("Webhooks", func(o *validatingHooks) int { return len(o.Webhooks) })),
})

// AdmissionPolicies declares the ValidatingAdmissionPolicy.
var AdmissionPolicies = resource.Declare(resource.Spec[*policy]{
	Names:    in(extensions, cluster(registrationv1.SchemeGroupVersion, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")),
	Rules:    resource.Rules{RequireVersion: true},
	Default:  defaults.AdmissionPolicy,
	Changed:  specChanged[*policy],
	Validate: validate.AdmissionPolicy,
	Status:   &resource.Status[*policy]{Prepare: func(o, old *policy, _ time.Time) { keepMetadata(&o.ObjectMeta, &old.ObjectMeta) }, Validate: validate.AdmissionPolicyStatus},
	Columns: table(
		number("Validations", func(o *policy) int { return len(o.Spec.Validations) }),
		text("ParamKind", func(o *policy) string {
			if o.Spec.ParamKind == nil {
				return unset
			}
			return o.Spec.ParamKind.APIVersion + "/" + o.Spec.ParamKind.Kind
		}),
	),
})

// AdmissionPolicyBindings declares the ValidatingAdmissionPolicyBinding.
var AdmissionPolicyBindings = resource.Declare(resource.Spec[*policyBinding]{
	Names:    in(extensions, cluster(registrationv1.SchemeGroupVersion, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")),
	Rules:    resource.Rules{RequireVersion: true},
	Default:  func(o *policyBinding) { defaults.MatchResources(o.Spec.MatchResources) },
	Changed:  specChanged[*policyBinding],
	Validate: validate.AdmissionPolicyBinding,
	Columns: table(
		text("PolicyName", func(o *policyBinding) string { return o.Spec.PolicyName }),
		text("ParamRef", func(o *policyBinding) string {
			switch ref := o.Spec.ParamRef; {
			case ref == nil:
				return unset
			case ref.Name != "":
				return path.Join(ref.Namespace, ref.Name)
			default:
				return metav1.FormatLabelSelector(ref.Selector)
			}
		}),
	),
})
