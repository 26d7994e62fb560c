package nodes

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const (
	gpus = `
{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: shared}, spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}`
	ownGPU    = "resourceClaims: [{name: gpu, resourceClaimTemplateName: gpu}]"
	sharedGPU = "resourceClaims: [{name: gpu, resourceClaimName: shared}]"
)

// gpuSlice describes a pool of devices on a node or, with "", within reach of all.
func gpuSlice(node string, count int) string {
	name, where := node, "nodeName: "+node
	if node == "" {
		name, where = "network", "allNodes: true"
	}
	devices := make([]string, count)
	for i := range devices {
		devices[i] = fmt.Sprintf("{name: gpu-%d}", i)
	}
	return fmt.Sprintf("{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: %s}, spec: {driver: gpu.example.com, %s, pool: {name: %[1]s, resourceSliceCount: 1}, devices: [%[3]s]}}",
		name, where, strings.Join(devices, ", "))
}

// devicesInUse counts the allocated devices, and fails if two claims have one.
func (w world) devicesInUse() int {
	w.T.Helper()
	holders := map[string]string{}
	for _, claim := range testkit.List(w, kube.ResourceClaims, ns, "") {
		if claim.Status.Allocation == nil {
			continue
		}
		for _, result := range claim.Status.Allocation.Devices.Results {
			device := result.Pool + "/" + result.Device
			equal(w.T, "other holder of "+device, holders[device], "")
			holders[device] = claim.Name
		}
	}
	return len(holders)
}

func TestEachDeviceGoesToOnePodThoughWritesFail(t *testing.T) {
	w := start(t, cluster.Options{Nodes: 2})
	w.Apply(strings.Join([]string{gpus, gpuSlice("node-1", 8), gpuSlice("node-2", 8), gpuSlice("", 4),
		`{apiVersion: miniplane.dev/v1, kind: APIFault, metadata: {name: f}, spec: {users: ["system:miniplane:scheduler"], resources: [resourceclaims/status, pods/binding], verbs: [create, update], status: 500, afterWrite: true, probability: 0.3}}`,
	}, "\n---\n"))
	w.deploy("train", 30, "", ownGPU)
	for range 3 {
		w.Skip(time.Minute)
		running := 0
		for _, pod := range w.pods("train") {
			if stage.Ready(pod) {
				running++
			}
		}
		equal(t, "running", running, 20)
		equal(t, "devices", w.devicesInUse(), 20)
		equal(t, "claims", len(testkit.List(w, kube.ResourceClaims, ns, "")), 31)
		for _, pod := range w.pods("train")[:15] {
			remove(w, kube.Pods, ns, pod.Name)
		}
	}
	w.scale("train", 0)
	w.Skip(time.Minute)
	equal(t, "claims left", len(testkit.List(w, kube.ResourceClaims, ns, "")), 1)
}

func TestAPodThatNamesItsNodeRunsOnlyOnceItsClaimIsAllocated(t *testing.T) {
	w := start(t, cluster.Options{Nodes: 2})
	w.Apply(gpus + "\n---\n" + gpuSlice("node-1", 2))
	const waiting = "Pending app=ContainerCreating"
	w.run("own", "", "nodeName: node-1, "+ownGPU)
	w.run("near", "", "nodeName: node-1, "+sharedGPU)
	w.run("far", "", "nodeName: node-2, "+sharedGPU)
	w.after(time.Hour, "near", waiting)
	w.said("near", "Warning FailedPrepareDynamicResources: Failed to prepare dynamic resources: pod near (")

	w.run("scheduled", "", sharedGPU)
	for pod, want := range map[string]string{"scheduled": healthy, "near": healthy, "far": waiting, "own": waiting} {
		w.after(0, pod, want)
	}
	equal(t, "claims in the status", len(w.pod("own").Status.ResourceClaimStatuses), 1)
}

func TestTheAutoscalerAddsNodesOnlyForPodsWhoseDevicesTheyReach(t *testing.T) {
	w := elastic(t, tuning{}, nodeGroup("small", 1, ""), gpus)
	w.deploy("train", 5, "", oneCore+", "+ownGPU)
	w.sizesAfter(time.Minute, "")
	w.said(w.pods("train")[0].Name, "Normal NotTriggerScaleUp: pod didn't trigger scale-up: 1 cannot allocate all claims")
	w.Apply(gpuSlice("", 3))
	w.sizesAfter(5*time.Minute, "small=3")
	equal(t, "devices", w.devicesInUse(), 3)
}

func TestTheAutoscalerKeepsANodeUntilItsPodsDevicesAreToBeHadElsewhere(t *testing.T) {
	w := elastic(t, tuning{}, nodeGroup("big", 8, "replicas: 2, autoscaling: {min: 1, max: 2}"), gpus, gpuSlice("big-1", 1), gpuSlice("big-2", 1))
	w.deploy("train", 2, "", oneCore+", "+ownGPU)
	w.sizesAfter(30*time.Minute, "big=2")
	w.Apply(gpuSlice("big-1", 2))
	w.sizesAfter(30*time.Minute, "big=1")
	for _, pod := range w.pods("train") {
		w.after(0, pod.Name, healthy)
	}
}
