package crd

import (
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

type condition = apiextensionsv1.CustomResourceDefinitionCondition

// establish returns the status that a definition should have among the others: it gets each name
// that no other of its group has, and is established once it has had them all.
func establish(crd *definition, others nameIndex, now time.Time) apiextensionsv1.CustomResourceDefinitionStatus {
	const resourceNames, kindNames = false, true
	status, wanted := *crd.Status.DeepCopy(), crd.Spec.Names
	names := condition{Type: apiextensionsv1.NamesAccepted, Status: apiextensionsv1.ConditionTrue, Reason: "NoConflicts", Message: "no conflicts found"}
	free := func(what string, ofKind bool, asked ...string) bool {
		i := slices.IndexFunc(asked, func(name string) bool { return others.takenFrom(crd, name, ofKind) })
		if i >= 0 {
			names.Status, names.Reason, names.Message = apiextensionsv1.ConditionFalse, what+"Conflict", fmt.Sprintf("%q is already in use", asked[i])
		}
		return i < 0
	}
	accepted := &status.AcceptedNames
	if free("Plural", resourceNames, wanted.Plural) {
		accepted.Plural = wanted.Plural
	}
	if free("Singular", resourceNames, wanted.Singular) {
		accepted.Singular = wanted.Singular
	}
	if free("ShortNames", resourceNames, wanted.ShortNames...) {
		accepted.ShortNames = wanted.ShortNames
	}
	if free("Kind", kindNames, wanted.Kind) {
		accepted.Kind = wanted.Kind
	}
	if free("ListKind", kindNames, wanted.ListKind) {
		accepted.ListKind = wanted.ListKind
	}
	accepted.Categories = wanted.Categories

	established := condition{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionFalse, Reason: "NotAccepted", Message: "not all names are accepted"}
	switch was := apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established); {
	case !was && names.Status != apiextensionsv1.ConditionTrue:
	case !was && hasUnusableBundle(crd):
		established.Reason, established.Message = "InvalidCABundle", "The conversion webhook CABundle is invalid"
	default:
		established.Status, established.Reason, established.Message = apiextensionsv1.ConditionTrue, "InitialNamesAccepted", "the initial names have been accepted"
	}
	for _, c := range append([]condition{names, established}, approval(crd)...) {
		c.LastTransitionTime = metav1.NewTime(now)
		i := slices.IndexFunc(status.Conditions, func(had condition) bool { return had.Type == c.Type })
		if i < 0 {
			status.Conditions = append(status.Conditions, c)
			continue
		}
		if status.Conditions[i].Status == c.Status {
			c.LastTransitionTime = status.Conditions[i].LastTransitionTime
		}
		status.Conditions[i] = c
	}
	return status
}

// hasUnusableBundle holds for a conversion webhook at a URL that no certificate could be checked for. One
// behind a Service may be a simulated pod, which needs none, and whose manifest waits for an injector.
func hasUnusableBundle(crd *definition) bool {
	webhook := webhookOf(crd)
	return webhook != nil && webhook.URL != "" && len(webhook.CABundle) > 0 && !x509.NewCertPool().AppendCertsFromPEM(webhook.CABundle)
}

// approval returns the condition that a definition has if its group is one of the Kubernetes project's.
func approval(crd *definition) []condition {
	if !apihelpers.IsProtectedCommunityGroup(crd.Spec.Group) {
		return nil
	}
	state, message := apihelpers.GetAPIApprovalState(crd.Annotations)
	c := condition{Type: apiextensionsv1.KubernetesAPIApprovalPolicyConformant, Status: apiextensionsv1.ConditionFalse, Reason: "UnapprovedAnnotation", Message: message}
	if state == apihelpers.APIApproved { // validation has refused the other states
		c.Status, c.Reason = apiextensionsv1.ConditionTrue, "ApprovedAnnotation"
	}
	return []condition{c}
}
