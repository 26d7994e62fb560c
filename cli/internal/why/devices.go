package why

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// missingDeviceClaims explains a pod's ResourceClaims that do not exist or, once it has a node, are not there for it.
func (q *inquiry) missingDeviceClaims(pod *corev1.Pod) (causes []Finding) {
	for i := range pod.Spec.ResourceClaims {
		wanted := &pod.Spec.ResourceClaims[i]
		name, _, err := resourceclaim.Name(pod, wanted)
		if err != nil && wanted.ResourceClaimTemplateName != nil {
			causes = append(causes, q.unmadeDeviceClaim(pod, *wanted.ResourceClaimTemplateName))
		}
		if name == nil {
			continue
		}
		switch claim, ok, allowed := getIfAllowed(q, kube.ResourceClaims, pod.Namespace, *name); {
		case !allowed:
		case !ok:
			causes = append(causes, found("it needs resourceclaim/%s, which does not exist", *name).fix("create the claim"))
		case pod.Spec.NodeName != "" && pod.Status.Phase == corev1.PodPending && claim.Status.Allocation == nil:
			causes = append(causes, found("resourceclaim/%s has no devices: only the scheduler allocates them, and the pod names its node", *name).
				fix("make the pod anew, with a nodeSelector in place of spec.nodeName"))
		}
	}
	return causes
}

func (q *inquiry) unmadeDeviceClaim(pod *corev1.Pod, template string) Finding {
	if _, ok, allowed := getIfAllowed(q, kube.ResourceClaimTemplates, pod.Namespace, template); allowed && !ok {
		return found("it needs resourceclaimtemplate/%s, which does not exist", template).fix("create the template")
	}
	finding := found("no claim has been made for it from resourceclaimtemplate/%s", template)
	if message := q.said(pod, "FailedResourceClaimCreation"); message != "" {
		return finding.because(found("%s", message))
	}
	return finding.fix("see that the controller resourceclaim is running")
}

// lacksDevices reports whether devices alone keep a pod from some node.
func lacksDevices(nodes []placement.NodeReport) bool {
	return slices.ContainsFunc(nodes, func(node placement.NodeReport) bool {
		refusing := slices.DeleteFunc(slices.Clone(node.Filters), func(v placement.Verdict) bool { return len(v.Reasons) == 0 })
		return len(refusing) == 1 && refusing[0].Filter == placement.DeviceFilter
	})
}

// deviceShortage says what each of a pod's claims asks for or has, and what there is to be had.
func (q *inquiry) deviceShortage(pod *corev1.Pod) (causes []Finding) {
	for _, key := range placement.DeviceClaims(pod) {
		switch claim, ok := get(q, kube.ResourceClaims, key.Namespace, key.Name); {
		case !ok:
		case claim.Status.Allocation == nil:
			causes = append(causes, found("resourceclaim/%s asks for %s", claim.Name, requestsOf(claim)))
		case claim.Status.Allocation.NodeSelector != nil:
			var devices []string
			for _, result := range claim.Status.Allocation.Devices.Results {
				devices = append(devices, result.Pool+"/"+result.Device)
			}
			causes = append(causes, found("resourceclaim/%s already has %s, which only some nodes reach", claim.Name, phrase.Some(devices)))
		}
	}
	return append(causes, q.deviceSupply())
}

func requestsOf(claim *resourcev1.ResourceClaim) string {
	describe := func(mode resourcev1.DeviceAllocationMode, count int64, class string, selectors []resourcev1.DeviceSelector) string {
		text := fmt.Sprintf("%d of deviceclass/%s", count, class)
		if mode == resourcev1.DeviceAllocationModeAll {
			text = "all of deviceclass/" + class
		}
		if len(selectors) > 0 {
			text += " matching its selectors"
		}
		return text
	}
	var requests []string
	for _, request := range claim.Spec.Devices.Requests {
		var options []string
		if r := request.Exactly; r != nil {
			options = append(options, describe(r.AllocationMode, r.Count, r.DeviceClassName, r.Selectors))
		}
		for _, r := range request.FirstAvailable {
			options = append(options, describe(r.AllocationMode, r.Count, r.DeviceClassName, r.Selectors))
		}
		requests = append(requests, strings.Join(options, " or "))
	}
	return strings.Join(requests, ", and ")
}

func (q *inquiry) deviceSupply() Finding {
	published := map[placement.Device]bool{}
	all, latest := list(q, kube.ResourceSlices, "", metav1.ListOptions{}), map[placement.Pool]int64{}
	poolOf := func(slice *resourcev1.ResourceSlice) placement.Pool {
		return placement.Pool{Driver: slice.Spec.Driver, Name: slice.Spec.Pool.Name}
	}
	for _, slice := range all {
		latest[poolOf(slice)] = max(latest[poolOf(slice)], slice.Spec.Pool.Generation)
	}
	for _, slice := range all {
		for _, device := range slice.Spec.Devices {
			if slice.Spec.Pool.Generation == latest[poolOf(slice)] {
				published[placement.Device{Pool: poolOf(slice), Name: device.Name}] = true
			}
		}
	}
	if len(published) == 0 {
		return found("no ResourceSlice publishes a device").fix("create the slices that the driver would: no driver runs here")
	}
	var holders []string
	taken := 0
	for _, claim := range list(q, kube.ResourceClaims, "", metav1.ListOptions{}) {
		held := slices.DeleteFunc(placement.Exclusive(claim.Status.Allocation), func(device placement.Device) bool { return !published[device] })
		if len(held) > 0 {
			taken += len(held)
			holders = append(holders, kube.KeyOf(claim).String())
		}
	}
	if taken == 0 {
		return found("the cluster's %d devices are all free, but not what is asked for", len(published))
	}
	return found("%d of the cluster's %d devices are taken, by the claims %s", taken, len(published), phrase.Some(holders))
}
