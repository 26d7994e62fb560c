// Package later knows the fields that our Go types have and Kubernetes 1.34 lacks, since the types are
// those of a later release. They are unknown fields: dropped from objects, and absent from OpenAPI.
package later

import (
	"encoding/json"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"

	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// fields is held to upstream's OpenAPI by the differential test.
var fields = strings.Fields(`
	CSIDriverSpec.preventPodSchedulingIfMissing CSIDriverSpec.serviceAccountTokenInSecrets CSINode.status
	ClusterTrustBundleProjection.user ConfigMapVolumeSource.defaultUser CustomResourceDefinitionCondition.observedGeneration
	CustomResourceDefinitionStatus.observedGeneration Device.nodeAllocatableResources DeviceAttribute.bools DeviceAttribute.ints
	DeviceAttribute.strings DeviceAttribute.versions DeviceCounterConsumption.compatibilityGroups
	DeviceRequestAllocationResult.skipNodeOperations DeviceSubRequest.derivedAttributes DownwardAPIVolumeFile.user
	DownwardAPIVolumeSource.defaultUser EmptyDirVolumeSource.mode ExactDeviceRequest.derivedAttributes GRPCAction.mode
	HTTPGetAction.protocol HorizontalPodAutoscalerCondition.observedGeneration JobSpec.scheduling KeyToPath.user ListMeta.shardInfo
	NodeSpec.podPreemptionPolicy NodeStatus.declaredFeatures NodeSystemInfo.runningInUserNamespace
	PersistentVolumeClaimStatus.healthStatus PodCertificateProjection.user PodCertificateProjection.userAnnotations
	PodSpec.evictionResponders PodSpec.schedulingGroup PodStatus.allocatedResources PodStatus.nodeAllocatableResourceClaimStatuses
	PodStatus.resources PodStatus.volumeHealth ProjectedVolumeSource.defaultUser ResourceHealth.message
	ResourceSliceSpec.partitionTypeAttribute ResourceSliceSpec.skipNodeOperations SecretVolumeSource.defaultUser
	ServiceAccountTokenProjection.user TokenRequestSpec.attestations VolumeMount.bindMountOptions VolumeMountStatus.volumeStatus`)

// Added reports whether a field of a struct came after 1.34.
func Added(owner reflect.Type, field reflect.StructField) bool {
	return strings.HasPrefix(owner.PkgPath(), "k8s.io/") && slices.Contains(fields, owner.Name()+"."+jsonName(field))
}

func jsonName(field reflect.StructField) string {
	name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name
}

// branch is a field that came later, or that leads to one.
type branch struct {
	index int
	name  string
	// within is nil for the later field itself.
	within []branch
}

var branchesByType sync.Map

func branchesOf(t reflect.Type, outer ...reflect.Type) (found []branch) {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	if t.Kind() != reflect.Struct || slices.Contains(outer, t) {
		return nil
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if Added(t, field) {
			found = append(found, branch{index: i, name: jsonName(field)})
		} else if within := branchesOf(field.Type, append(outer, t)...); within != nil {
			found = append(found, branch{i, jsonName(field), within})
		}
	}
	return found
}

// Drop clears the later fields of an object, and returns the paths of those that were set.
func Drop(o runtime.Object) (paths []string) {
	v := reflect.ValueOf(o)
	branches, ok := branchesByType.Load(v.Type())
	if !ok {
		branches = branchesOf(v.Type())
		branchesByType.Store(v.Type(), branches)
	}
	paths = drop(v, branches.([]branch))
	for i := range paths {
		paths[i] = strings.TrimPrefix(paths[i], ".")
	}
	return paths
}

func drop(v reflect.Value, branches []branch) (paths []string) {
	switch v.Kind() {
	case reflect.Pointer:
		return drop(v.Elem(), branches)
	case reflect.Slice:
		for i := range v.Len() {
			if within := drop(v.Index(i), branches); within != nil {
				paths = appendWithin(paths, "["+strconv.Itoa(i)+"]", within)
			}
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			entry := reflect.New(v.Type().Elem()).Elem()
			entry.Set(v.MapIndex(key))
			paths = appendWithin(paths, "."+key.String(), drop(entry, branches))
			v.SetMapIndex(key, entry)
		}
	case reflect.Struct:
		for _, b := range branches {
			field := v.Field(b.index)
			if b.within == nil && !field.IsZero() {
				field.SetZero()
				paths = append(paths, "."+b.name)
			} else if within := drop(field, b.within); within != nil {
				paths = appendWithin(paths, "."+b.name, within)
			}
		}
	}
	return paths
}

func appendWithin(paths []string, step string, within []string) []string {
	for _, path := range within {
		paths = append(paths, strings.TrimSuffix(step, ".")+path)
	}
	return paths
}

// Marshal returns an object's JSON, without the one later field that is written even when empty,
// and with the one list that has since come to be left out.
func Marshal(o runtime.Object) ([]byte, error) {
	if slice, ok := o.(*resourcev1.ResourceSlice); ok && len(slice.Spec.Devices) == 0 {
		type spec struct {
			resourcev1.ResourceSliceSpec
			Devices []resourcev1.Device `json:"devices"`
		}
		return json.Marshal(struct {
			*resourcev1.ResourceSlice
			Spec spec `json:"spec"`
		}{slice, spec{ResourceSliceSpec: slice.Spec}})
	}
	if node, ok := o.(*storagev1.CSINode); ok {
		return json.Marshal(struct {
			*storagev1.CSINode
			Status struct{} `json:"status,omitzero"`
		}{CSINode: node})
	}
	return json.Marshal(o)
}
