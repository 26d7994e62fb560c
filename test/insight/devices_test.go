package insight

import (
	"testing"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
)

func TestAPodIsFollowedToTheDevicesThatItLacks(t *testing.T) {
	const api = "resource.k8s.io/v1"
	pod := func(name, template, more string) string {
		return stage.App{Name: name, PodSpec: more + "resourceClaims: [{name: gpu, resourceClaimTemplateName: " + template + "}]"}.Pod(name)
	}
	c := given(t, stage.Object(api, "DeviceClass", "gpu", "spec: {}"), pod("first", "gpu", ""),
		stage.Object(api, "ResourceClaimTemplate", "gpu", "spec: {spec: {devices: {requests: [{name: r, exactly: {deviceClassName: gpu}}]}}}"))
	says(c, kube.Pods, "default/first", "has the devices that it claims", "asks for 1 of deviceclass/gpu", "no ResourceSlice publishes a device")
	c.Apply(stage.Object(api, "ResourceSlice", "gpus", "spec: {driver: a.io, nodeName: node-1, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: a}]}"))
	c.Apply(stage.Object(api, "ResourceSlice", "outdated", "spec: {driver: a.io, nodeName: node-1, pool: {name: a, resourceSliceCount: 1}, devices: [{name: b}]}"))
	c.Apply(pod("second", "gpu", "") + "\n---\n" + pod("lost", "none", "") + "\n---\n" + pod("named", "gpu", "nodeName: node-1, "))
	says(c, kube.Pods, "default/first", "is Ready on node-1")
	says(c, kube.Pods, "default/second", "cannot allocate all claims", "1 of the cluster's 1 devices are taken, by the claims default/first-gpu-")
	says(c, kube.Pods, "default/lost", "resourceclaimtemplate/none, which does not exist")
	says(c, kube.Pods, "default/named", "only the scheduler allocates them")
}
