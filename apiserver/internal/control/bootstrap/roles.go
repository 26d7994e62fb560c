package bootstrap

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

const (
	read  = "get list watch"
	write = "create delete deletecollection patch update"
	core  = ""
)

// allow makes a rule of verbs and resources that are separated by spaces.
func allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), APIGroups: []string{group}, Resources: strings.Fields(resources)}
}

func allowPaths(verbs, paths string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Fields(verbs), NonResourceURLs: strings.Fields(paths)}
}

// role is a default ClusterRole, with whom it is bound to.
type role struct {
	name  string
	rules []rbacv1.PolicyRule
	// feeds is the aggregated role that takes this one's rules.
	feeds         string
	aggregated    bool
	users, groups []string
}

// userRoles are upstream's roles for people and their programs.
func userRoles() []role {
	view := []rbacv1.PolicyRule{
		allow(read, core, `bindings configmaps endpoints events limitranges namespaces namespaces/status persistentvolumeclaims
			persistentvolumeclaims/status pods pods/log pods/status replicationcontrollers replicationcontrollers/scale
			replicationcontrollers/status resourcequotas resourcequotas/status serviceaccounts services services/status`),
		allow(read, "apps", `controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status
			replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status`),
		allow(read, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
		allow(read, "autoscaling.k8s.io", "verticalpodautoscalers"),
		allow(read, "batch", "cronjobs cronjobs/status jobs jobs/status"),
		allow(read, "discovery.k8s.io", "endpointslices"),
		allow(read, "events.k8s.io", "events"),
		allow(read, "metrics.k8s.io", "pods nodes"),
		allow(read, "miniplane.dev", "loads"),
		allow(read, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
		allow(read, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
		allow(read, "resource.k8s.io", "resourceclaims resourceclaims/status resourceclaimtemplates"),
	}
	edit := []rbacv1.PolicyRule{
		allow(read, core, "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
		allow("impersonate", core, "serviceaccounts"),
		allow("create", core, "pods/eviction serviceaccounts/token"),
		allow(write, core, `configmaps events persistentvolumeclaims pods pods/attach pods/exec pods/portforward pods/proxy
			replicationcontrollers replicationcontrollers/scale secrets serviceaccounts services services/proxy`),
		allow(write, "apps", "daemonsets deployments deployments/rollback deployments/scale replicasets replicasets/scale statefulsets statefulsets/scale"),
		allow(write, "autoscaling", "horizontalpodautoscalers"),
		allow(write, "autoscaling.k8s.io", "verticalpodautoscalers"),
		allow(write, "batch", "cronjobs jobs"),
		allow(read+" "+write, "coordination.k8s.io", "leases"),
		allow(write, "events.k8s.io", "events"),
		allow(write, "miniplane.dev", "loads"),
		allow(write, "networking.k8s.io", "ingresses networkpolicies"),
		allow(write, "policy", "poddisruptionbudgets"),
		allow(write, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
	}
	admin := []rbacv1.PolicyRule{
		allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
		allow(read+" "+write, rbacv1.GroupName, "rolebindings roles"),
	}
	const public = "/healthz /livez /readyz /version /version/"
	everyone := []string{request.Authenticated}
	return []role{
		{name: "cluster-admin", groups: []string{identity.Masters}, rules: []rbacv1.PolicyRule{allow("*", "*", "*"), allowPaths("*", "*")}},
		{name: "admin", aggregated: true, rules: slices.Concat(edit, view, admin)},
		{name: "edit", aggregated: true, feeds: "admin", rules: slices.Concat(edit, view)},
		{name: "view", aggregated: true, feeds: "edit", rules: view},
		{name: "system:aggregate-to-admin", feeds: "admin", rules: admin},
		{name: "system:aggregate-to-edit", feeds: "edit", rules: edit},
		{name: "system:aggregate-to-view", feeds: "view", rules: view},
		{name: "system:public-info-viewer", groups: []string{request.Authenticated, request.Unauthenticated}, rules: []rbacv1.PolicyRule{allowPaths("get", public)}},
		{name: "system:discovery", groups: everyone, rules: []rbacv1.PolicyRule{allowPaths("get", "/api /api/* /apis /apis/* /openapi /openapi/* "+public)}},
		{name: "system:basic-user", groups: everyone, rules: []rbacv1.PolicyRule{
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
			allow("create", "authentication.k8s.io", "selfsubjectreviews"),
		}},
		{name: "system:monitoring", groups: []string{"system:monitoring"}, rules: []rbacv1.PolicyRule{
			allowPaths("get", "/healthz /healthz/* /livez /livez/* /readyz /readyz/* /metrics /metrics/*"),
		}},
		{name: "system:auth-delegator", rules: []rbacv1.PolicyRule{
			allow("create", "authentication.k8s.io", "tokenreviews"), allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		}},
	}
}

// routeRoles open our own routes to those who are no parts.
func routeRoles() []role {
	joiner := func(as controlapi.Role) role {
		name := identity.JoinerPrefix + string(as)
		return role{name: name, users: []string{name}, rules: []rbacv1.PolicyRule{allowPaths("post", controlapi.PathJoin+string(as))}}
	}
	return []role{
		// The route itself holds a trace to what its reader may get.
		{name: "system:miniplane:tracer", groups: []string{request.Authenticated}, rules: []rbacv1.PolicyRule{allowPaths("get", controlapi.PathTrace)}},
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
	lead := func(lease string) rbacv1.PolicyRule {
		rule := allow("get update", "coordination.k8s.io", "leases")
		rule.ResourceNames = []string{lease}
		return rule
	}
	return []role{
		{name: "system:miniplane:part", groups: []string{identity.Parts}, rules: []rbacv1.PolicyRule{
			allowPaths("get", "/api /api/* /apis /apis/* "+controlapi.PathClock+" "+controlapi.PathServers),
		}},
		{name: identity.Caches, users: []string{identity.Caches}, rules: []rbacv1.PolicyRule{allow("list watch", "*", "*")}},
		{name: identity.Scheduler, users: []string{identity.Scheduler}, rules: []rbacv1.PolicyRule{
			events, lead("miniplane-scheduler"), allow("create", "coordination.k8s.io", "leases"),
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
		{name: identity.Controllers, users: []string{identity.Controllers}, rules: []rbacv1.PolicyRule{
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
			allow("escalate", rbacv1.GroupName, "clusterroles"),
		}},
		{name: identity.Kubelet, users: []string{identity.Kubelet}, rules: []rbacv1.PolicyRule{
			events,
			allow(read, core, "configmaps namespaces nodes persistentvolumeclaims persistentvolumes pods secrets services"),
			allow(read, "apps", "statefulsets"),
			allow(read, "discovery.k8s.io", "endpointslices"),
			allow(read, "miniplane.dev", "loads nodegroups"),
			allow(read, "resource.k8s.io", "resourceclaims"),
			allow(read, "storage.k8s.io", "storageclasses"),
			allow(read+" create update patch delete", "coordination.k8s.io", "leases"),
			allow("create update patch delete", core, "nodes persistentvolumes"),
			allow("update patch", core, "nodes/status persistentvolumeclaims persistentvolumes/status pods/status"),
			allow("create", core, "serviceaccounts/token"),
			allow("update patch", "miniplane.dev", "nodegroups nodegroups/status"),
			allow("delete", core, "pods"),
		}},
	}
}

const aggregateLabel = "rbac.authorization.k8s.io/aggregate-to-"

func (r role) metadata() metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        r.name,
		Labels:      map[string]string{rbac.DefaultsLabel: "rbac-defaults"},
		Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: "true"},
	}
}

func (r role) clusterRole() *rbacv1.ClusterRole {
	made := &rbacv1.ClusterRole{ObjectMeta: r.metadata(), Rules: r.rules}
	if r.feeds != "" {
		made.Labels[aggregateLabel+r.feeds] = "true"
	}
	if r.aggregated {
		made.AggregationRule = &rbacv1.AggregationRule{
			ClusterRoleSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{aggregateLabel + r.name: "true"}}},
		}
	}
	return made
}

func (r role) binding() *rbacv1.ClusterRoleBinding {
	made := &rbacv1.ClusterRoleBinding{ObjectMeta: r.metadata(), RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: r.name}}
	for _, user := range r.users {
		made.Subjects = append(made.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user})
	}
	for _, group := range r.groups {
		made.Subjects = append(made.Subjects, rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: group})
	}
	return made
}
