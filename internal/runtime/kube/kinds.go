package kube

import (
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// The kinds that our parts act on.
var (
	Pods                   = NewKind[*corev1.Pod](corev1.SchemeGroupVersion, "Pod", "pods")
	Nodes                  = NewKind[*corev1.Node](corev1.SchemeGroupVersion, "Node", "nodes")
	Namespaces             = NewKind[*corev1.Namespace](corev1.SchemeGroupVersion, "Namespace", "namespaces")
	Services               = NewKind[*corev1.Service](corev1.SchemeGroupVersion, "Service", "services")
	Endpoints              = NewKind[*corev1.Endpoints](corev1.SchemeGroupVersion, "Endpoints", "endpoints")
	ServiceAccounts        = NewKind[*corev1.ServiceAccount](corev1.SchemeGroupVersion, "ServiceAccount", "serviceaccounts")
	Secrets                = NewKind[*corev1.Secret](corev1.SchemeGroupVersion, "Secret", "secrets")
	ConfigMaps             = NewKind[*corev1.ConfigMap](corev1.SchemeGroupVersion, "ConfigMap", "configmaps")
	Events                 = NewKind[*corev1.Event](corev1.SchemeGroupVersion, "Event", "events")
	PersistentVolumes      = NewKind[*corev1.PersistentVolume](corev1.SchemeGroupVersion, "PersistentVolume", "persistentvolumes")
	PersistentVolumeClaims = NewKind[*corev1.PersistentVolumeClaim](corev1.SchemeGroupVersion, "PersistentVolumeClaim", "persistentvolumeclaims")
	ReplicationControllers = NewKind[*corev1.ReplicationController](corev1.SchemeGroupVersion, "ReplicationController", "replicationcontrollers")
	ResourceQuotas         = NewKind[*corev1.ResourceQuota](corev1.SchemeGroupVersion, "ResourceQuota", "resourcequotas")
	LimitRanges            = NewKind[*corev1.LimitRange](corev1.SchemeGroupVersion, "LimitRange", "limitranges")

	Deployments         = NewKind[*appsv1.Deployment](appsv1.SchemeGroupVersion, "Deployment", "deployments")
	ReplicaSets         = NewKind[*appsv1.ReplicaSet](appsv1.SchemeGroupVersion, "ReplicaSet", "replicasets")
	StatefulSets        = NewKind[*appsv1.StatefulSet](appsv1.SchemeGroupVersion, "StatefulSet", "statefulsets")
	DaemonSets          = NewKind[*appsv1.DaemonSet](appsv1.SchemeGroupVersion, "DaemonSet", "daemonsets")
	ControllerRevisions = NewKind[*appsv1.ControllerRevision](appsv1.SchemeGroupVersion, "ControllerRevision", "controllerrevisions")

	Jobs     = NewKind[*batchv1.Job](batchv1.SchemeGroupVersion, "Job", "jobs")
	CronJobs = NewKind[*batchv1.CronJob](batchv1.SchemeGroupVersion, "CronJob", "cronjobs")

	HorizontalPodAutoscalers = NewKind[*autoscalingv2.HorizontalPodAutoscaler](autoscalingv2.SchemeGroupVersion, "HorizontalPodAutoscaler", "horizontalpodautoscalers")

	Leases = NewKind[*coordinationv1.Lease](coordinationv1.SchemeGroupVersion, "Lease", "leases")

	EndpointSlices = NewKind[*discoveryv1.EndpointSlice](discoveryv1.SchemeGroupVersion, "EndpointSlice", "endpointslices")

	IPAddresses     = NewKind[*networkingv1.IPAddress](networkingv1.SchemeGroupVersion, "IPAddress", "ipaddresses")
	NetworkPolicies = NewKind[*networkingv1.NetworkPolicy](networkingv1.SchemeGroupVersion, "NetworkPolicy", "networkpolicies")
	ServiceCIDRs    = NewKind[*networkingv1.ServiceCIDR](networkingv1.SchemeGroupVersion, "ServiceCIDR", "servicecidrs")

	CertificateSigningRequests = NewKind[*certificatesv1.CertificateSigningRequest](certificatesv1.SchemeGroupVersion, "CertificateSigningRequest", "certificatesigningrequests")

	SubjectAccessReviews = NewKind[*authorizationv1.SubjectAccessReview](authorizationv1.SchemeGroupVersion, "SubjectAccessReview", "subjectaccessreviews")

	PodDisruptionBudgets = NewKind[*policyv1.PodDisruptionBudget](policyv1.SchemeGroupVersion, "PodDisruptionBudget", "poddisruptionbudgets")

	Roles               = NewKind[*rbacv1.Role](rbacv1.SchemeGroupVersion, "Role", "roles")
	RoleBindings        = NewKind[*rbacv1.RoleBinding](rbacv1.SchemeGroupVersion, "RoleBinding", "rolebindings")
	ClusterRoles        = NewKind[*rbacv1.ClusterRole](rbacv1.SchemeGroupVersion, "ClusterRole", "clusterroles")
	ClusterRoleBindings = NewKind[*rbacv1.ClusterRoleBinding](rbacv1.SchemeGroupVersion, "ClusterRoleBinding", "clusterrolebindings")

	DeviceClasses          = NewKind[*resourcev1.DeviceClass](resourcev1.SchemeGroupVersion, "DeviceClass", "deviceclasses")
	ResourceClaims         = NewKind[*resourcev1.ResourceClaim](resourcev1.SchemeGroupVersion, "ResourceClaim", "resourceclaims")
	ResourceClaimTemplates = NewKind[*resourcev1.ResourceClaimTemplate](resourcev1.SchemeGroupVersion, "ResourceClaimTemplate", "resourceclaimtemplates")
	ResourceSlices         = NewKind[*resourcev1.ResourceSlice](resourcev1.SchemeGroupVersion, "ResourceSlice", "resourceslices")

	PriorityClasses = NewKind[*schedulingv1.PriorityClass](schedulingv1.SchemeGroupVersion, "PriorityClass", "priorityclasses")

	StorageClasses          = NewKind[*storagev1.StorageClass](storagev1.SchemeGroupVersion, "StorageClass", "storageclasses")
	VolumeAttributesClasses = NewKind[*storagev1.VolumeAttributesClass](storagev1.SchemeGroupVersion, "VolumeAttributesClass", "volumeattributesclasses")

	MutatingWebhookConfigurations   = NewKind[*admissionregistrationv1.MutatingWebhookConfiguration](admissionregistrationv1.SchemeGroupVersion, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
	ValidatingWebhookConfigurations = NewKind[*admissionregistrationv1.ValidatingWebhookConfiguration](admissionregistrationv1.SchemeGroupVersion, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations")
	AdmissionPolicies               = NewKind[*admissionregistrationv1.ValidatingAdmissionPolicy](admissionregistrationv1.SchemeGroupVersion, "ValidatingAdmissionPolicy", "validatingadmissionpolicies")

	VerticalPodAutoscalers           = NewKind[*vpav1.VerticalPodAutoscaler](vpav1.SchemeGroupVersion, "VerticalPodAutoscaler", "verticalpodautoscalers")
	VerticalPodAutoscalerCheckpoints = NewKind[*vpav1.VerticalPodAutoscalerCheckpoint](vpav1.SchemeGroupVersion, "VerticalPodAutoscalerCheckpoint", "verticalpodautoscalercheckpoints")

	Loads       = NewKind[*miniplanev1.Load](miniplanev1.SchemeGroupVersion, "Load", "loads")
	NodeGroups  = NewKind[*miniplanev1.NodeGroup](miniplanev1.SchemeGroupVersion, "NodeGroup", "nodegroups")
	APIFaults   = NewKind[*miniplanev1.APIFault](miniplanev1.SchemeGroupVersion, "APIFault", "apifaults")
	PodProfiles = NewKind[*miniplanev1.PodProfile](miniplanev1.SchemeGroupVersion, "PodProfile", "podprofiles")
)
