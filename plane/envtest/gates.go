package envtest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// The feature gates of Kubernetes 1.34.
const (
	// freeGates change no answer of the apiserver's: they are for other parts, or tune its insides.
	freeGates = `APIResponseCompression APIServingWithRoutine AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests
		AllowOverwriteTerminationGracePeriodSeconds CPUManagerPolicyAlphaOptions CPUManagerPolicyBetaOptions CSIVolumeHealth ClientsAllowCBOR
		ClientsPreferCBOR CloudControllerManagerWebhook ConcurrentWatchObjectDecode ContainerCheckpoint ContextualLogging
		CustomCPUCFSQuotaPeriod DRASchedulerFilterTimeout DeclarativeValidation DetectCacheInconsistency DisableAllocatorDualWrite
		DisableCPUQuotaWithExclusiveCPUs DisableNodeKubeProxyVersion EventedPLEG ExecProbeTimeout ExternalServiceAccountTokenSigner
		GitRepoVolumeDriver GracefulNodeShutdown GracefulNodeShutdownBasedOnPodPriority ImageMaximumGCAge InOrderInformers
		InPlacePodVerticalScalingAllocatedStatus InPlacePodVerticalScalingExclusiveCPUs InPlacePodVerticalScalingExclusiveMemory
		InTreePluginPortworxUnregister InformerResourceVersion KMSv1 KubeletCrashLoopBackOffMax KubeletEnsureSecretPulledImages
		KubeletInUserNamespace KubeletPSI KubeletPodResourcesDynamicResources KubeletPodResourcesGet KubeletPodResourcesListUseActivePods
		KubeletRegistrationGetOnExistsOnly KubeletSeparateDiskGC ListFromCacheSnapshot LocalStorageCapacityIsolationFSQuotaMonitoring
		LoggingAlphaOptions LoggingBetaOptions MemoryQoS NodeLogQuery NominatedNodeNameForExpectation PodAndContainerStatsFromCRI
		PodReadyToStartContainersCondition PreventStaticPodAPIReferences QOSReserved ReduceDefaultCrashLoopBackOffDecay
		ReloadKubeletServerCertificateFile RotateKubeletServerCertificate RuntimeClassInImageCriApi SchedulerAsyncAPICalls
		SchedulerAsyncPreemption SchedulerPopFromBackoffQ SeparateCacheWatchRPC SizeBasedListCostEstimate StatefulSetSemanticRevisionComparison
		StorageCapacityScoring StorageNamespaceIndex StructuredAuthenticationConfigurationEgressSelector SystemdWatchdog
		TopologyManagerPolicyAlphaOptions TopologyManagerPolicyBetaOptions TopologyManagerPolicyOptions UnauthenticatedHTTP2DOSMitigation
		WatchCacheInitializationPostStartHook WatchListClient WindowsCPUAndMemoryAffinity WindowsGracefulNodeShutdown WindowsHostNetwork`

	// These we have only as they are by default.
	gatesOn = `APIServerIdentity AggregatedDiscoveryRemoveBetaType AllowParsingUserUIDFromCertAuth DRAAdminAccess DRAPrioritizedList
		DRAResourceClaimDeviceStatus DynamicResourceAllocation InPlacePodVerticalScaling JobManagedBy KubeletFineGrainedAuthz
		KubeletServiceAccountTokenForCredentialProviders MatchLabelKeysInPodTopologySpread MatchLabelKeysInPodTopologySpreadSelectorMerge
		OpenAPIEnums PodDeletionCost PodLevelResources PodObservedGenerationTracking PortForwardWebsockets PreferSameTrafficDistribution
		ProcMountType RemoteRequestHeaderUID SELinuxChangePolicy SELinuxMountReadWriteOncePod ServiceAccountNodeAudienceRestriction
		StorageVersionHash SupplementalGroupsPolicy TokenRequestServiceAccountUIDValidation TranslateStreamCloseWebsocketRequests
		UserNamespacesSupport VolumeAttributesClass WatchList`
	gatesOff = `AllowUnsafeMalformedObjectDeletion CBORServingAndStorage ClearingNominatedNodeNameAfterBinding ClusterTrustBundle
		ClusterTrustBundleProjection ComponentFlagz ComponentStatusz ContainerRestartRules ContainerStopSignals CoordinatedLeaderElection
		CrossNamespaceVolumeDataSource DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource
		DRAPartitionableDevices DeclarativeValidationTakeover DeploymentReplicaSetTerminatingReplicas EnvFiles HPAConfigurableTolerance
		HPAScaleToZero HostnameOverride ImageVolume MaxUnavailableStatefulSet MutableCSINodeAllocatableCount MutatingAdmissionPolicy
		PodCertificateRequest PodLogsQuerySplitStreams PodTopologyLabelsAdmission RelaxedServiceNameValidation ResourceHealthStatus
		SELinuxMount StorageVersionAPI StorageVersionMigrator StrictIPCIDRValidation UnknownVersionInteroperabilityProxy
		UserNamespacesPodSecurityStandards`

	// These upstream too has only so.
	lockedOn = `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors AuthorizeWithSelectors
		BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx ComponentSLIs ConsistentListFromCache
		CronJobsScheduledAnnotation CustomResourceFieldSelectors HonorPVReclaimPolicy JobBackoffLimitPerIndex JobPodReplacementPolicy
		JobSuccessPolicy KubeletCgroupDriverFromCRI KubeletTracing LoadBalancerIPMode LogarithmicScaleDown MatchLabelKeysInPodAffinity
		MemoryManager MultiCIDRServiceAllocator NFTablesProxyMode NodeInclusionPolicyInPodTopologySpread NodeSwap OrderedNamespaceDeletion
		PodIndexLabel PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PodSchedulingReadiness ProbeHostPodSecurityStandards
		RecoverVolumeExpansionFailure RecursiveReadOnlyMounts RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation
		ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SeparateTaintEvictionController ServiceAccountTokenJTI
		ServiceAccountTokenNodeBinding ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo ServiceTrafficDistribution
		SidecarContainers SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StreamingCollectionEncodingToJSON
		StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
		StructuredAuthenticationConfiguration StructuredAuthorizationConfiguration TopologyAwareHints WinDSR WinOverlay`
	lockedOff = `AllowServiceLBStatusOnNonLB WatchFromStorageWithoutResourceVersion`
)

func (f *flags) checkGates() error {
	for _, version := range f.emulated {
		if strings.TrimPrefix(strings.TrimSpace(version), "kube=") != "1.34" {
			if err := f.refuse("emulated-version", "--emulated-version="+version); err != nil {
				return err
			}
		}
	}
	var names []string
	values := map[string]string{} // the last counts
	for _, setting := range f.featureGates {
		name, value, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(setting), "kube:"), "=")
		if name = strings.TrimSpace(name); name != "" {
			names, values[name] = append(names, name), strings.TrimSpace(value)
		}
	}
	for _, name := range names {
		if err := f.checkGate(name, values[name]); err != nil && !f.ignores(name) && !f.ignores("feature-gates") {
			return err
		}
	}
	return nil
}

func (f *flags) checkGate(name, value string) error {
	in := func(list string) bool { return slices.Contains(strings.Fields(list), name) }
	on, err := strconv.ParseBool(value)
	switch {
	case err != nil:
		return fmt.Errorf("--feature-gates: %s=%s is neither true nor false", name, value)
	case in(freeGates), on && (in(gatesOn) || in(lockedOn)), !on && (in(gatesOff) || in(lockedOff) || name == "AllAlpha"):
		return nil
	case in(lockedOn), in(lockedOff):
		return fmt.Errorf("--feature-gates: cannot set feature gate %s to %t, feature is locked to %t", name, on, !on)
	case in(gatesOn), in(gatesOff), name == "AllAlpha", name == "AllBeta":
		return f.refuse(name, "--feature-gates="+name+"="+value)
	}
	return fmt.Errorf("--feature-gates: unrecognized feature gate: %s, which Kubernetes 1.34 does not have", name)
}
