package bootstrap

import (
	"slices"
	"strings"

	certificatesv1 "k8s.io/api/certificates/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/model/signer"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// routeRoles open our own routes to those who are no parts.
func routeRoles() []role {
	joiner := func(as controlapi.Role) role {
		name := identity.JoinerPrefix + string(as)
		return role{name: name, users: []string{name}, rules: rules{allowPaths("post", controlapi.PathJoin+string(as))}}
	}
	return []role{
		// These routes themselves hold a reader to what it may get or list.
		{name: "system:miniplane:tracer", groups: []string{request.Authenticated}, rules: rules{
			allowPaths("get", controlapi.PathTrace+" "+controlapi.PathListener),
			allowPaths("get", controlapi.PathJournal+" "+controlapi.PathPastObject),
			allowPaths("get", controlapi.PathClock), // without which no time in an object means anything
		}},
		joiner(controlapi.Compute),
		joiner(controlapi.Control),
	}
}

// PartRules returns the rules of the parts' roles, by user. The parts have them even where the
// stored roles were edited or deleted, as system:masters has all without cluster-admin.
func PartRules() rbac.BuiltInRules {
	var common []rbacv1.PolicyRule
	byUser := map[string][]rbacv1.PolicyRule{}
	for _, r := range partRoles() {
		if len(r.users) == 0 {
			common = r.rules
		}
		for _, user := range r.users {
			byUser[user] = slices.Concat(r.rules, common)
		}
	}
	return func(user *request.User) []rbacv1.PolicyRule {
		if rules, ok := byUser[user.Name]; ok || !user.In(identity.Parts) {
			return rules
		}
		return common
	}
}

// partRoles are what our own parts need, and no more. The first is that of all of them. A kubelet
// that joined has no other: package hosts says what it may do.
func partRoles() []role {
	events := allow("create patch", core, "events")
	return []role{
		{name: "system:miniplane:part", groups: []string{identity.Parts}, rules: rules{
			allowPaths("get", "/api /api/* /apis /apis/* "+controlapi.PathClock+" "+controlapi.PathServers),
		}},
		{name: identity.Caches, users: []string{identity.Caches}, rules: rules{allow("list watch", "*", "*")}},
		{name: identity.Scheduler, users: []string{identity.Scheduler}, rules: rules{
			events, only(allow("get update", "coordination.k8s.io", "leases"), "miniplane-scheduler"), allow("create", "coordination.k8s.io", "leases"),
			allow(read, core, "namespaces nodes persistentvolumeclaims persistentvolumes pods replicationcontrollers services"),
			allow(read, "apps", "replicasets statefulsets"),
			allow(read, "policy", "poddisruptionbudgets"),
			allow(read, "storage.k8s.io", "csinodes storageclasses"),
			allow(read, "resource.k8s.io", "deviceclasses resourceclaims resourceslices"),
			allow("update", "resource.k8s.io", "resourceclaims resourceclaims/status"),
			allow("create", core, "pods/binding"),
			allow("delete", core, "pods"),
			allow("patch update", core, "persistentvolumeclaims persistentvolumes pods/status"),
		}},
		{name: identity.Controllers, users: []string{identity.Controllers}, rules: rules{
			events,
			// The garbage collector and the namespace controller work on every kind.
			allow("get list watch patch update delete deletecollection", "*", "*"),
			allow("create", core, "configmaps endpoints persistentvolumeclaims pods pods/eviction serviceaccounts"),
			allow("create", "admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
			allow("create", "apps", "controllerrevisions replicasets"),
			allow("create", "autoscaling.k8s.io", "verticalpodautoscalercheckpoints"),
			allow("create", "batch", "jobs"),
			allow("create", "coordination.k8s.io", "leases"),
			allow("create", "discovery.k8s.io", "endpointslices"),
			allow("create", "resource.k8s.io", "resourceclaims"),
			// The apiserver signs only what is stored: a Secret that is there to hold a token, and an approved request.
			allowPaths("post", controlapi.PathSecretToken+" "+controlapi.PathCertificate),
			only(allow("sign", certificatesv1.GroupName, "signers"), strings.Join(signer.Names, " ")),
			only(allow("approve", certificatesv1.GroupName, "signers"), certificatesv1.KubeAPIServerClientKubeletSignerName),
			allow("create", "authorization.k8s.io", "subjectaccessreviews"),
			allow("escalate", rbacv1.GroupName, "clusterroles"),
		}},
		{name: identity.Kubelet, users: []string{identity.Kubelet}, rules: rules{
			events,
			allow(read, core, "configmaps namespaces nodes persistentvolumeclaims persistentvolumes pods secrets services"),
			allow(read, "apps", "statefulsets"),
			allow(read, "discovery.k8s.io", "endpointslices"),
			allow(read, "networking.k8s.io", "networkpolicies"),
			allow(read, "miniplane.dev", "loads nodegroups podprofiles"),
			allow(read, "resource.k8s.io", "resourceclaims"),
			allow(read, "storage.k8s.io", "storageclasses"),
			allow(read+" create update patch delete", "coordination.k8s.io", "leases"),
			allow("create update patch delete", core, "nodes persistentvolumes"),
			allow("update patch", core, "nodes/status persistentvolumeclaims persistentvolumes/status pods/status services/status"),
			allow("create", core, "serviceaccounts/token"),
			allow("update patch", "miniplane.dev", "nodegroups nodegroups/finalizers nodegroups/status"),
			allow("delete", core, "pods"),
			allowPaths("post", controlapi.PathCall),
		}},
	}
}
