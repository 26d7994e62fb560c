package differential

import (
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/discovery"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// compareDiscovery checks that we list all that upstream lists, alike.
func compareDiscovery(t *testing.T, upstream, ours *testkit.API, legacy bool) {
	listed := func(api *testkit.API) map[string]string {
		client := discovery.NewDiscoveryClientForConfigOrDie(api.Config)
		client.UseLegacyDiscovery = legacy
		_, lists, err := client.ServerGroupsAndResources()
		testkit.Check(t, err)
		entries := map[string]string{}
		for _, list := range lists {
			for _, r := range list.APIResources {
				slices.Sort(r.Verbs)
				// Upstream still stores these in a beta version.
				if r.StorageVersionHash != "" && (list.GroupVersion == "resource.k8s.io/v1" || r.Kind == "CustomResourceDefinition" || r.Kind == "VolumeAttributesClass") {
					r.StorageVersionHash = "some"
				}
				entries[list.GroupVersion+" "+r.Name] = (&metav1.APIResource{
					SingularName: r.SingularName, Namespaced: r.Namespaced, Kind: r.Kind, Verbs: r.Verbs, ShortNames: r.ShortNames, Categories: r.Categories,
					StorageVersionHash: r.StorageVersionHash,
				}).String()
			}
		}
		return entries
	}
	have := listed(ours)
	// A proxy would have to dial a simulated address.
	refused := []string{"v1 nodes/proxy", "v1 pods/proxy", "v1 services/proxy"}
	for name, want := range listed(upstream) {
		if have[name] != want && !slices.Contains(refused, name) {
			t.Errorf("discovery of %s:\nupstream %s\nours     %s", name, want, have[name])
		}
	}
}
