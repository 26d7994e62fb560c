// Package admission completes or refuses each write, by one list of named plugins. Each plugin is the
// file of its name.
package admission

// plugins are all that there are, in the order in which they run: first each one's mutate, then,
// once the object has been validated, each one's validate. Names and order are upstream's.
var plugins = []entry{
	{"NamespaceAutoProvision", namespaceAutoProvision, offByDefault},
	{"NamespaceLifecycle", namespaceLifecycle, onByDefault},
	{"NamespaceExists", namespaceExists, offByDefault},
	{"LimitRanger", limitRanger, onByDefault},
	{"ServiceAccount", serviceAccount, onByDefault},
	{"NodeRestriction", nodeRestriction, onByDefault},
	{"TaintNodesByCondition", taintNodesByCondition, onByDefault},
	{"AlwaysPullImages", alwaysPullImages, offByDefault},
	{"PodSecurity", podSecurity, onByDefault},
	{"Priority", priority, onByDefault},
	{"DefaultTolerationSeconds", defaultTolerationSeconds, onByDefault},
	{"DefaultStorageClass", defaultStorageClass, onByDefault},
	{"StorageObjectInUseProtection", storageObjectInUseProtection, onByDefault},
	{"OwnerReferencesPermissionEnforcement", ownerReferencesPermissionEnforcement, offByDefault},
	{"PersistentVolumeClaimResize", persistentVolumeClaimResize, onByDefault},
	{"RuntimeClass", runtimeClass, onByDefault},
	{"CertificateApproval", certificateApproval, onByDefault},
	{"CertificateSigning", certificateSigning, onByDefault},
	{"CertificateSubjectRestriction", certificateSubjectRestriction, onByDefault},
	{"DefaultIngressClass", defaultIngressClass, onByDefault},
	{"DenyServiceExternalIPs", denyServiceExternalIPs, offByDefault},

	// Upstream does these in its registry, where no flag reaches them.
	{"CertificateRequester", certificateRequester, alwaysOn},
	{"SystemPriorityClasses", systemPriorityClasses, alwaysOn},
	{"DeviceAdminAccess", deviceAdminAccess, alwaysOn},
	{"ServiceAddresses", serviceAddresses, alwaysOn},
	{"RBACEscalation", rbacEscalation, alwaysOn},
	{"PolicyParams", policyParams, alwaysOn},
	// These are ours alone.
	{"NodeLimit", nodeLimit, alwaysOn},
	{"APIServiceWarning", apiServiceWarning, alwaysOn},
	{"DamagedRules", damagedRules, alwaysOn},

	// These stay last, so that they see what all the others have done.
	{"MutatingAdmissionWebhook", mutatingAdmissionWebhook, onByDefault},
	{"ValidatingAdmissionPolicy", validatingAdmissionPolicy, onByDefault},
	{"ValidatingAdmissionWebhook", validatingAdmissionWebhook, onByDefault},
	{"ResourceQuota", resourceQuota, onByDefault},
}

// upstreamPlugins are all those of Kubernetes 1.34. One that we lack can be disabled, which changes
// nothing, but not enabled.
var upstreamPlugins = []string{
	"AlwaysAdmit", "AlwaysDeny", "AlwaysPullImages", "CertificateApproval", "CertificateSigning", "CertificateSubjectRestriction",
	"ClusterTrustBundleAttest", "DefaultIngressClass", "DefaultStorageClass", "DefaultTolerationSeconds", "DenyServiceExternalIPs",
	"EventRateLimit", "ExtendedResourceToleration", "ImagePolicyWebhook", "LimitPodHardAntiAffinityTopology", "LimitRanger",
	"MutatingAdmissionPolicy", "MutatingAdmissionWebhook", "NamespaceAutoProvision", "NamespaceExists", "NamespaceLifecycle",
	"NodeRestriction", "OwnerReferencesPermissionEnforcement", "PersistentVolumeClaimResize", "PodNodeSelector", "PodSecurity",
	"PodTolerationRestriction", "PodTopologyLabels", "Priority", "ResourceQuota", "RuntimeClass", "ServiceAccount",
	"StorageObjectInUseProtection", "TaintNodesByCondition", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook",
}
