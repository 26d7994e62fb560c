package placement

import (
	"cmp"
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
)

// configFor returns the configuration that drivers are given with a claim's devices, in the form of Kubernetes
// 1.34: each class's, and then the claim's own. The library has since come to leave out the requests' names.
func (c *Cluster) configFor(claim *resourcev1.ResourceClaim, results []resourcev1.DeviceRequestAllocationResult) []resourcev1.DeviceAllocationConfiguration {
	var configs []resourcev1.DeviceAllocationConfiguration
	var served, classes []string
	requestsOf := map[string][]string{}
	serve := func(request, class string) {
		served = append(served, request)
		if requestsOf[class] == nil {
			classes = append(classes, class)
		}
		requestsOf[class] = append(requestsOf[class], request)
	}
	for _, request := range claim.Spec.Devices.Requests {
		if request.Exactly != nil {
			serve(request.Name, request.Exactly.DeviceClassName)
		}
		for _, option := range request.FirstAvailable {
			name := resourceclaim.CreateSubRequestRef(request.Name, option.Name)
			if slices.ContainsFunc(results, func(result resourcev1.DeviceRequestAllocationResult) bool { return result.Request == name }) {
				serve(name, option.DeviceClassName)
			}
		}
	}
	for _, name := range classes {
		for _, config := range cmp.Or(c.objects.DeviceClass(name), &resourcev1.DeviceClass{}).Spec.Config {
			configs = append(configs, resourcev1.DeviceAllocationConfiguration{
				Source: resourcev1.AllocationConfigSourceClass, Requests: requestsOf[name], DeviceConfiguration: config.DeviceConfiguration,
			})
		}
	}
	for _, config := range claim.Spec.Devices.Config {
		own := resourcev1.DeviceAllocationConfiguration{
			Source: resourcev1.AllocationConfigSourceClaim, Requests: config.Requests, DeviceConfiguration: config.DeviceConfiguration,
		}
		if len(config.Requests) == 0 {
			configs = append(configs, own)
		}
		for _, request := range served { // upstream repeats it for each request that it names
			if slices.Contains(config.Requests, request) || slices.Contains(config.Requests, resourceclaim.BaseRequestRef(request)) {
				configs = append(configs, own)
			}
		}
	}
	return configs
}
