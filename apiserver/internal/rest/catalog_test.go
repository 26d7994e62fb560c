package rest

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

func custom(plural string) *resource.Resource {
	return resource.Declare(resource.Spec[*unstructured.Unstructured]{Names: resource.Names{Group: "example.com", Version: "v1", Plural: plural, Kind: plural}})
}

func TestADefinitionEndsNoWatchesButItsOwn(t *testing.T) {
	catalog, widgets, gadgets := NewCatalog(nil), custom("widgets"), custom("gadgets")
	catalog.SetCustom(widgets.GroupResource(), []*resource.Resource{widgets})
	before := catalog.contents()
	_, watched := before.resource(widgets.GVR())
	ended := func() bool {
		select {
		case <-watched.withdrawn:
			return true
		default:
			return false
		}
	}
	catalog.SetCustom(gadgets.GroupResource(), []*resource.Resource{gadgets})
	catalog.SetForwarded(nil)
	if all := catalog.Resources(); ended() || len(all) != 2 || all[0] != gadgets || len(before.resources()) != 1 {
		t.Errorf("after another's change: ended %t, with %d resources", ended(), len(all))
	}
	catalog.SetCustom(widgets.GroupResource(), nil)
	if !ended() || catalog.Serves(widgets.GroupResource()) {
		t.Error("it is served after its removal")
	}
}

func TestAFallbackGivesWayToADefinition(t *testing.T) {
	catalog, widgets := NewCatalog(nil), custom("widgets")
	catalog.SetForwarded([]Group{{GroupVersion: widgets.GroupVersion(), Fallback: true}})
	for _, versions := range [][]*resource.Resource{nil, {widgets}, nil} {
		catalog.SetCustom(widgets.GroupResource(), versions)
		if _, forwarded := catalog.Group(widgets.GroupVersion()); forwarded != (versions == nil) {
			t.Errorf("with %d versions, forwarded: %t", len(versions), forwarded)
		}
	}
}
