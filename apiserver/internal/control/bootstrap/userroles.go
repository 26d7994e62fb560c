package bootstrap

import (
	"slices"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// userRoles are upstream's roles for people and their programs, and what we add to them for the kinds that
// only we have built in. The aggregated roles start with the rules that their controller would give them.
func userRoles() []role {
	view := rules{
		allow(read, core, `configmaps endpoints persistentvolumeclaims persistentvolumeclaims/status pods replicationcontrollers
			replicationcontrollers/scale serviceaccounts services services/status`),
		allow(read, core, `bindings events limitranges namespaces/status pods/log pods/status replicationcontrollers/status
			resourcequotas resourcequotas/status`),
		allow(read, core, "namespaces"),
		allow(read, "discovery.k8s.io", "endpointslices"),
		allow(read, "apps", `controllerrevisions daemonsets daemonsets/status deployments deployments/scale deployments/status
			replicasets replicasets/scale replicasets/status statefulsets statefulsets/scale statefulsets/status`),
		allow(read, "autoscaling", "horizontalpodautoscalers horizontalpodautoscalers/status"),
		allow(read, "batch", "cronjobs cronjobs/status jobs jobs/status"),
		allow(read, "extensions", `daemonsets daemonsets/status deployments deployments/scale deployments/status ingresses ingresses/status
			networkpolicies replicasets replicasets/scale replicasets/status replicationcontrollers/scale`),
		allow(read, "policy", "poddisruptionbudgets poddisruptionbudgets/status"),
		allow(read, "networking.k8s.io", "ingresses ingresses/status networkpolicies"),
		allow(read, "resource.k8s.io", "resourceclaims resourceclaims/status resourceclaimtemplates"),
	}
	edit := rules{
		allow(read, core, "pods/attach pods/exec pods/portforward pods/proxy secrets services/proxy"),
		allow("impersonate", core, "serviceaccounts"),
		allow(write, core, "pods pods/attach pods/exec pods/portforward pods/proxy"),
		allow("create", core, "pods/eviction"),
		allow(write, core, `configmaps events persistentvolumeclaims replicationcontrollers replicationcontrollers/scale secrets
			serviceaccounts services services/proxy`),
		allow("create", core, "serviceaccounts/token"),
		allow(write, "apps", `daemonsets deployments deployments/rollback deployments/scale replicasets replicasets/scale statefulsets
			statefulsets/scale`),
		allow(write, "autoscaling", "horizontalpodautoscalers"),
		allow(write, "batch", "cronjobs jobs"),
		allow(write, "extensions", `daemonsets deployments deployments/rollback deployments/scale ingresses networkpolicies replicasets
			replicasets/scale replicationcontrollers/scale`),
		allow(write, "policy", "poddisruptionbudgets"),
		allow(write, "networking.k8s.io", "ingresses networkpolicies"),
		allow("create delete deletecollection get list patch update watch", "coordination.k8s.io", "leases"),
		allow(write, "resource.k8s.io", "resourceclaims resourceclaimtemplates"),
	}
	admin := rules{
		allow("create", "authorization.k8s.io", "localsubjectaccessreviews"),
		allow("create delete deletecollection get list patch update watch", "rbac.authorization.k8s.io", "rolebindings roles"),
	}
	ownView := rules{
		allow(read, "autoscaling.k8s.io", "verticalpodautoscalers"),
		allow(read, "metrics.k8s.io", "pods nodes"),
		allow(read, miniplanev1.GroupName, "loads"),
	}
	ownEdit := rules{allow(write, "autoscaling.k8s.io", "verticalpodautoscalers"), allow(write, miniplanev1.GroupName, "loads")}
	everyone := []string{request.Authenticated}
	return []role{
		{name: "cluster-admin", groups: []string{identity.Masters}, rules: rules{allow("*", "*", "*"), allowPaths("*", "*")}},
		{name: "admin", aggregated: true, rules: slices.Concat(edit, ownEdit, view, ownView, admin)},
		{name: "edit", aggregated: true, feeds: "admin", rules: slices.Concat(edit, ownEdit, view, ownView)},
		{name: "view", aggregated: true, feeds: "edit", rules: slices.Concat(view, ownView)},
		{name: "system:aggregate-to-admin", feeds: "admin", rules: admin},
		{name: "system:aggregate-to-edit", feeds: "edit", rules: edit},
		{name: "system:aggregate-to-view", feeds: "view", rules: view},
		{name: "system:miniplane:aggregate-to-edit", feeds: "edit", rules: ownEdit},
		{name: "system:miniplane:aggregate-to-view", feeds: "view", rules: ownView},
		{name: "system:public-info-viewer", groups: []string{request.Authenticated, request.Unauthenticated}, rules: rules{
			allowPaths("get", "/healthz /livez /readyz /version /version/"),
		}},
		{name: "system:discovery", groups: everyone, rules: rules{
			allowPaths("get", "/api /api/* /apis /apis/* /healthz /livez /openapi /openapi/* /readyz /version /version/"),
		}},
		{name: "system:basic-user", groups: everyone, rules: rules{
			allow("create", "authorization.k8s.io", "selfsubjectaccessreviews selfsubjectrulesreviews"),
			allow("create", "authentication.k8s.io", "selfsubjectreviews"),
		}},
		{name: "system:auth-delegator", rules: rules{
			allow("create", "authentication.k8s.io", "tokenreviews"), allow("create", "authorization.k8s.io", "subjectaccessreviews"),
		}},
	}
}
