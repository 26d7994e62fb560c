package kinds

import (
	"path"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/defaults"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/validate"
)

// pathSegment accepts any name that can stand in a URL, such as system:basic-user.
func pathSegment(name string, prefix bool) []string {
	if prefix {
		return content.IsPathSegmentPrefix(name)
	}
	return content.IsPathSegmentName(name)
}

// Roles declares the Role.
var Roles = resource.Declare(resource.Spec[*rbacv1.Role]{
	Names:    namespaced(rbacv1.SchemeGroupVersion, "Role", "roles"),
	Rules:    resource.Rules{CreateOnUpdate: true, ValidName: pathSegment},
	Default:  func(o *rbacv1.Role) { defaults.Absent(&o.Rules) },
	Validate: validate.Role,
})

// ClusterRoles declares the ClusterRole.
var ClusterRoles = resource.Declare(resource.Spec[*rbacv1.ClusterRole]{
	Names:    cluster(rbacv1.SchemeGroupVersion, "ClusterRole", "clusterroles"),
	Rules:    resource.Rules{CreateOnUpdate: true, ValidName: pathSegment},
	Default:  func(o *rbacv1.ClusterRole) { defaults.Absent(&o.Rules) },
	Validate: validate.ClusterRole,
})

// RoleBindings declares the RoleBinding.
var RoleBindings = resource.Declare(resource.Spec[*rbacv1.RoleBinding]{
	Names:          namespaced(rbacv1.SchemeGroupVersion, "RoleBinding", "rolebindings"),
	Rules:          resource.Rules{CreateOnUpdate: true, ValidName: pathSegment},
	Default:        func(o *rbacv1.RoleBinding) { defaults.Binding(&o.RoleRef, o.Subjects) },
	Validate:       validate.RoleBinding,
	ValidateUpdate: validate.RoleBindingUpdate,
	Columns:        bindingColumns(),
})

// ClusterRoleBindings declares the ClusterRoleBinding.
var ClusterRoleBindings = resource.Declare(resource.Spec[*rbacv1.ClusterRoleBinding]{
	Names:          cluster(rbacv1.SchemeGroupVersion, "ClusterRoleBinding", "clusterrolebindings"),
	Rules:          resource.Rules{CreateOnUpdate: true, ValidName: pathSegment},
	Default:        func(o *rbacv1.ClusterRoleBinding) { defaults.Binding(&o.RoleRef, o.Subjects) },
	Validate:       validate.ClusterRoleBinding,
	ValidateUpdate: validate.ClusterRoleBindingUpdate,
	Columns:        viewColumns(func(o *rbacv1.ClusterRoleBinding) *rbacv1.RoleBinding { return (*rbacv1.RoleBinding)(o) }, bindingColumns()),
})

func bindingColumns() []resource.Column[*rbacv1.RoleBinding] {
	subjects := func(kind string) resource.Column[*rbacv1.RoleBinding] {
		return wide(text(kind+"s", func(o *rbacv1.RoleBinding) string {
			var names []string
			for _, subject := range o.Subjects {
				if subject.Kind == kind {
					names = append(names, path.Join(subject.Namespace, subject.Name))
				}
			}
			return strings.Join(names, ", ")
		}))
	}
	return table(text("Role", func(o *rbacv1.RoleBinding) string { return o.RoleRef.Kind + "/" + o.RoleRef.Name }),
		subjects(rbacv1.UserKind), subjects(rbacv1.GroupKind), subjects(rbacv1.ServiceAccountKind))
}

type signingRequest = certificatesv1.CertificateSigningRequest

// CertificateSigningRequests declares the CertificateSigningRequest. Nothing signs them.
var CertificateSigningRequests = resource.Declare(resource.Spec[*signingRequest]{
	Names:          cluster(certificatesv1.SchemeGroupVersion, "CertificateSigningRequest", "certificatesigningrequests", "csr"),
	Rules:          resource.Rules{ValidName: pathSegment},
	PrepareUpdate:  func(o, old *signingRequest, _ time.Time) { o.Spec = old.Spec },
	ValidateCreate: validate.SigningRequest,
	Status: &resource.Status[*signingRequest]{Prepare: func(o, old *signingRequest, now time.Time) {
		// Only the approval subresource may change a decision.
		for i, condition := range o.Status.Conditions {
			for _, had := range old.Status.Conditions {
				if had.Type == condition.Type && validate.IsDecision(had.Type) {
					o.Status.Conditions[i] = had
				}
			}
		}
		stampConditions(o, old, now)
	}, Validate: validate.SigningRequestStatus},
	Subresources: []resource.Subresource[*signingRequest]{{Name: "approval", Copy: func(o, requested *signingRequest, now time.Time) {
		old := o.DeepCopy()
		o.Status.Conditions = requested.Status.Conditions
		stampConditions(o, old, now)
	}, Validate: validate.SigningRequestApproval}},
	Fields: map[string]func(*signingRequest) string{"spec.signerName": func(o *signingRequest) string { return o.Spec.SignerName }},
	Columns: append(table[*signingRequest](),
		text("SignerName", func(o *signingRequest) string { return o.Spec.SignerName }),
		text("Requestor", func(o *signingRequest) string { return o.Spec.Username }),
		text("RequestedDuration", func(o *signingRequest) string {
			if o.Spec.ExpirationSeconds == nil {
				return none
			}
			return duration.HumanDuration(time.Duration(*o.Spec.ExpirationSeconds) * time.Second)
		}),
		text("Condition", func(o *signingRequest) string {
			state := "Pending"
			if len(o.Status.Conditions) > 0 {
				state = join(o.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) string { return string(c.Type) })
			}
			if len(o.Status.Certificate) > 0 {
				state += ",Issued"
			}
			return state
		}),
	),
})

func stampConditions(request, old *signingRequest, now time.Time) {
	for i := range request.Status.Conditions {
		condition := &request.Status.Conditions[i]
		for _, had := range old.Status.Conditions {
			if had.Type == condition.Type && had.Status == condition.Status && condition.LastTransitionTime.IsZero() {
				condition.LastTransitionTime = had.LastTransitionTime
			}
		}
		for _, stamp := range []*metav1.Time{&condition.LastUpdateTime, &condition.LastTransitionTime} {
			if stamp.IsZero() {
				*stamp = metav1.NewTime(now)
			}
		}
	}
}
