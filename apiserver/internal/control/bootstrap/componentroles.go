package bootstrap

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// componentRoles are upstream's ClusterRoles for its own programs, and for add-ons.
func componentRoles() []role {
	return []role{
		{name: "system:certificates.k8s.io:certificatesigningrequests:nodeclient", rules: rules{allow("create", "certificates.k8s.io", "certificatesigningrequests/nodeclient")}},
		{name: "system:certificates.k8s.io:certificatesigningrequests:selfnodeclient", rules: rules{allow("create", "certificates.k8s.io", "certificatesigningrequests/selfnodeclient")}},
		{name: "system:certificates.k8s.io:kube-apiserver-client-approver", rules: rules{only(allow("approve", "certificates.k8s.io", "signers"), "kubernetes.io/kube-apiserver-client")}},
		{name: "system:certificates.k8s.io:kube-apiserver-client-kubelet-approver", rules: rules{only(allow("approve", "certificates.k8s.io", "signers"), "kubernetes.io/kube-apiserver-client-kubelet")}},
		{name: "system:certificates.k8s.io:kubelet-serving-approver", rules: rules{only(allow("approve", "certificates.k8s.io", "signers"), "kubernetes.io/kubelet-serving")}},
		{name: "system:certificates.k8s.io:legacy-unknown-approver", rules: rules{only(allow("approve", "certificates.k8s.io", "signers"), "kubernetes.io/legacy-unknown")}},
		{name: "system:heapster", rules: rules{
			allow(read, core, "events namespaces nodes pods"),
			allow(read, "extensions", "deployments"),
		}},
		{name: "system:kube-aggregator", rules: rules{allow(read, core, "endpoints services")}},
		{name: "system:kube-controller-manager", users: []string{"system:kube-controller-manager"}, rules: rules{
			recordEvents(),
			allow("create", "coordination.k8s.io", "leases"),
			only(allow("get update", "coordination.k8s.io", "leases"), "kube-controller-manager"),
			allow("create", core, "secrets serviceaccounts"),
			allow("delete", core, "secrets"),
			allow("get", core, "configmaps namespaces secrets serviceaccounts"),
			allow("update", core, "secrets serviceaccounts"),
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews"),
			allow("list watch", "*", "*"),
			allow("create", core, "serviceaccounts/token"),
		}},
		{name: "system:kube-dns", accounts: []string{"kube-dns"}, rules: rules{allow("list watch", core, "endpoints services")}},
		{name: "system:kube-scheduler", users: []string{"system:kube-scheduler"}, rules: rules{
			recordEvents(),
			allow("create", "coordination.k8s.io", "leases"),
			only(allow("get list update watch", "coordination.k8s.io", "leases"), "kube-scheduler"),
			allow("create delete deletecollection get list patch update watch", "coordination.k8s.io", "leasecandidates"),
			allow(read, core, "nodes"),
			allow("delete get list watch", core, "pods"),
			allow("create", core, "bindings pods/binding"),
			allow("patch update", core, "pods/status"),
			allow(read, core, "replicationcontrollers services"),
			alsoIn(allow(read, "apps", "replicasets"), "extensions"),
			allow(read, "apps", "statefulsets"),
			allow(read, "policy", "poddisruptionbudgets"),
			allow(read, core, "persistentvolumeclaims persistentvolumes"),
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "subjectaccessreviews"),
			allow(read, "storage.k8s.io", "csinodes"),
			allow(read, "storage.k8s.io", "volumeattachments"),
			allow(read, core, "namespaces"),
			allow(read, "storage.k8s.io", "csidrivers"),
			allow(read, "storage.k8s.io", "csistoragecapacities"),
			allow(read, "resource.k8s.io", "deviceclasses"),
			allow("get list patch update watch", "resource.k8s.io", "resourceclaims"),
			allow("get list patch update watch", "resource.k8s.io", "resourceclaims/status"),
			allow("update", core, "pods/finalizers"),
			allow(read, "resource.k8s.io", "resourceslices"),
		}},
		{name: "system:kubelet-api-admin", rules: rules{
			allow(read, core, "nodes"),
			allow("proxy", core, "nodes"),
			allow("*", core, "nodes/log nodes/metrics nodes/proxy nodes/stats"),
			allow("*", core, "nodes/configz nodes/healthz nodes/pods"),
		}},
		{name: "system:monitoring", groups: []string{"system:monitoring"}, rules: rules{
			allowPaths("get", "/healthz /healthz/* /livez /livez/* /metrics /metrics/slis /readyz /readyz/*"),
			allow("get", core, "nodes/metrics"),
		}},
		{name: "system:node", boundToNobody: true, rules: rules{
			allow("create", "authentication.k8s.io", "tokenreviews"),
			allow("create", "authorization.k8s.io", "localsubjectaccessreviews subjectaccessreviews"),
			allow(read, core, "services"),
			allow("create get list watch", core, "nodes"),
			allow("patch update", core, "nodes/status"),
			allow("patch update", core, "nodes"),
			allow("create patch update", core, "events"),
			allow(read, core, "pods"),
			allow("create delete", core, "pods"),
			allow("patch update", core, "pods/status"),
			allow("create", core, "pods/eviction"),
			allow(read, core, "configmaps secrets"),
			allow("get", core, "persistentvolumeclaims persistentvolumes"),
			allow("get", core, "endpoints"),
			allow("create get list watch", "certificates.k8s.io", "certificatesigningrequests"),
			allow("create delete get patch update", "coordination.k8s.io", "leases"),
			allow("get", "storage.k8s.io", "volumeattachments"),
			allow("create", core, "serviceaccounts/token"),
			allow("get patch update", core, "persistentvolumeclaims/status"),
			allow(read, "storage.k8s.io", "csidrivers"),
			allow("create delete get patch update", "storage.k8s.io", "csinodes"),
			allow(read, "node.k8s.io", "runtimeclasses"),
			allow("get", "resource.k8s.io", "resourceclaims"),
			allow("deletecollection", "resource.k8s.io", "resourceslices"),
			allow("get", core, "serviceaccounts"),
		}},
		{name: "system:node-bootstrapper", rules: rules{allow("create get list watch", "certificates.k8s.io", "certificatesigningrequests")}},
		{name: "system:node-problem-detector", rules: rules{
			allow("get", core, "nodes"),
			allow("patch", core, "nodes/status"),
			recordEvents(),
		}},
		{name: "system:node-proxier", users: []string{"system:kube-proxy"}, rules: rules{
			allow("list watch", core, "endpoints services"),
			allow(read, core, "nodes"),
			recordEvents(),
			allow("list watch", "networking.k8s.io", "servicecidrs"),
			allow("list watch", "discovery.k8s.io", "endpointslices"),
		}},
		{name: "system:persistent-volume-provisioner", rules: rules{
			allow("create delete get list watch", core, "persistentvolumes"),
			allow("get list update watch", core, "persistentvolumeclaims"),
			allow(read, "storage.k8s.io", "storageclasses"),
			allow("watch", core, "events"),
			recordEvents(),
		}},
		{name: "system:service-account-issuer-discovery", groups: []string{"system:serviceaccounts"}, rules: rules{allowPaths("get", `/.well-known/openid-configuration /.well-known/openid-configuration/ /openid/v1/jwks /openid/v1/jwks/`)}},
		{name: "system:volume-scheduler", users: []string{"system:kube-scheduler"}, rules: rules{
			allow("get list patch update watch", core, "persistentvolumes"),
			allow(read, "storage.k8s.io", "storageclasses"),
			allow("get list patch update watch", core, "persistentvolumeclaims"),
		}},
	}
}

// namespaceRoles are upstream's Roles.
func namespaceRoles() []role {
	return []role{
		{
			namespace: metav1.NamespacePublic, name: "system:controller:bootstrap-signer",
			accounts: []string{"bootstrap-signer"},
			rules: rules{
				allow(read, core, "configmaps"),
				only(allow("update", core, "configmaps"), "cluster-info"),
				recordEvents(),
			},
		},
		{
			namespace: metav1.NamespaceSystem, name: "extension-apiserver-authentication-reader", bindingName: "system::extension-apiserver-authentication-reader",
			users: []string{"system:kube-controller-manager", "system:kube-scheduler"},
			rules: rules{only(allow(read, core, "configmaps"), "extension-apiserver-authentication")},
		},
		{
			namespace: metav1.NamespaceSystem, name: "system::leader-locking-kube-controller-manager",
			users: []string{"system:kube-controller-manager"}, accounts: []string{"kube-controller-manager", "leader-election-controller"},
			rules: rules{
				allow("watch", core, "configmaps"),
				only(allow("get update", core, "configmaps"), "kube-controller-manager"),
				allow("create get list update watch", "coordination.k8s.io", "leases"),
				allow("create get list update watch", "coordination.k8s.io", "leasecandidates"),
			},
		},
		{
			namespace: metav1.NamespaceSystem, name: "system::leader-locking-kube-scheduler",
			users: []string{"system:kube-scheduler"}, accounts: []string{"kube-scheduler"},
			rules: rules{
				allow("watch", core, "configmaps"),
				only(allow("get update", core, "configmaps"), "kube-scheduler"),
				allow("create get list update watch", "coordination.k8s.io", "leases"),
				allow("create get list update watch", "coordination.k8s.io", "leasecandidates"),
			},
		},
		{
			namespace: metav1.NamespaceSystem, name: "system:controller:bootstrap-signer",
			accounts: []string{"bootstrap-signer"},
			rules:    rules{allow(read, core, "secrets")},
		},
		{
			namespace: metav1.NamespaceSystem, name: "system:controller:cloud-provider",
			accounts: []string{"cloud-provider"},
			rules:    rules{allow("create get list watch", core, "configmaps")},
		},
		{
			namespace: metav1.NamespaceSystem, name: "system:controller:token-cleaner",
			accounts: []string{"token-cleaner"},
			rules: rules{
				allow("delete get list watch", core, "secrets"),
				recordEvents(),
			},
		},
	}
}
