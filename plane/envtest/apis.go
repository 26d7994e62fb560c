package envtest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/plane"
)

// laterVersions are those that upstream serves once --runtime-config switches them on, and we lack. Any
// other that it knows has been removed, or waits for a feature gate that we refuse.
var laterVersions = []string{
	"admissionregistration.k8s.io/v1beta1", "admissionregistration.k8s.io/v1alpha1", "coordination.k8s.io/v1beta1", "coordination.k8s.io/v1alpha2",
	"internal.apiserver.k8s.io/v1alpha1", "networking.k8s.io/v1beta1", "resource.k8s.io/v1beta2", "resource.k8s.io/v1beta1", "resource.k8s.io/v1alpha3",
	"storage.k8s.io/v1beta1", "storage.k8s.io/v1alpha1",
}

// ownGroups are the APIs that upstream lacks, each with those who need it. Without them it is not served, so
// that a suite can bring its own.
var ownGroups = map[string][]string{
	miniplanev1.GroupName:     {plane.Kubelet, "cluster-autoscaler"},
	"autoscaling.k8s.io":      {"vpa"},
	"metrics.k8s.io":          {plane.Kubelet},
	"custom.metrics.k8s.io":   {plane.Kubelet},
	"external.metrics.k8s.io": {plane.Kubelet},
}

// pickAPIs decides which parts run, and which resources are served.
func (f *flags) pickAPIs() (err error) {
	running := plane.Selection{}
	if f.node.Enabled != "" {
		if running, err = plane.ParseSelection(f.node.Enabled); err != nil {
			return fmt.Errorf("%s: %w", controllersVariable, err)
		}
	}
	f.node.APIServerOnly, f.node.Server.WithNodes = len(running.Parts()) == 0, running[plane.Kubelet]
	f.node.Server.QuotaByStatus = !running["resourcequota"]

	switches := apiSwitches{}
	for _, key := range slices.Sorted(maps.Keys(f.runtimeConfig)) {
		on, err := strconv.ParseBool(f.runtimeConfig[key])
		if f.runtimeConfig[key] == "" {
			on = true
		} else if err != nil {
			return fmt.Errorf("--runtime-config: %s=%s is neither true nor false", key, f.runtimeConfig[key])
		}
		if key == "v1" || key == "api/v1" || strings.HasPrefix(key, "api/v1/") {
			key = "/" + strings.TrimPrefix(key, "api/")
		}
		switches[key] = on
	}
	for _, version := range laterVersions {
		if key := switches.enabling(version); key != "" {
			if err := f.refuse("runtime-config", "--runtime-config="+key+"=true, for "+version); err != nil {
				return err
			}
		}
	}
	f.node.Server.Serves = func(name schema.GroupVersionResource) bool {
		if users, own := ownGroups[name.Group]; own {
			return slices.ContainsFunc(users, func(user string) bool { return running[user] })
		}
		version := name.Group + "/" + name.Version
		key := switches.deciding(version+"/"+name.Resource, version, "api/ga", "api/all")
		return key == "" || switches[key]
	}
	return nil
}

// apiSwitches are what --runtime-config says of resources, versions, and versions of one maturity.
type apiSwitches map[string]bool

// deciding returns the first of the keys that is set, or "".
func (s apiSwitches) deciding(keys ...string) string {
	for _, key := range keys {
		if _, set := s[key]; set {
			return key
		}
	}
	return ""
}

// enabling returns the key that switches on any of an alpha or beta version, or "".
func (s apiSwitches) enabling(version string) string {
	for key, on := range s {
		if on && strings.HasPrefix(key, version+"/") {
			return key
		}
	}
	maturity := "api/beta"
	if strings.Contains(version, "alpha") {
		maturity = "api/alpha"
	}
	if key := s.deciding(version, maturity, "api/all"); s[key] {
		return key
	}
	return ""
}
