package envtest

import (
	"errors"
	"slices"

	"github.com/miniplane/miniplane/apiserver"
)

// idlePlugins change no answer when they are enabled: they admit everything, or wait for a feature gate that we refuse.
var idlePlugins = []string{"AlwaysAdmit", "ClusterTrustBundleAttest", "MutatingAdmissionPolicy", "PodTopologyLabels"}

// pickPlugins leaves the admission plugins as the server's own options name them.
func (f *flags) pickPlugins() error {
	options := &f.node.APIServer
	if f.set.Changed("admission-control") {
		if len(options.EnableAdmissionPlugins)+len(options.DisableAdmissionPlugins) > 0 {
			return errors.New("--admission-control can't go with --enable-admission-plugins or --disable-admission-plugins")
		}
		options.EnableAdmissionPlugins = f.admissionControl
		options.DisableAdmissionPlugins = slices.DeleteFunc(apiserver.UpstreamPlugins(), func(name string) bool { return slices.Contains(f.admissionControl, name) })
	}
	var enabled []string
	for _, name := range options.EnableAdmissionPlugins {
		// Our NodeRestriction holds miniplane's kubelets, and not the users that are named as nodes.
		lacking := name == "NodeRestriction" || slices.Contains(apiserver.UpstreamPlugins(), name) && !apiserver.HasPlugin(name)
		switch {
		case slices.Contains(options.DisableAdmissionPlugins, name):
			enabled = append(enabled, name) // the server's check names the contradiction
		case slices.Contains(idlePlugins, name):
		case lacking:
			if err := f.refuse(name, "--enable-admission-plugins="+name); err != nil {
				return err
			}
		default:
			enabled = append(enabled, name)
		}
	}
	options.EnableAdmissionPlugins = enabled
	return nil
}
