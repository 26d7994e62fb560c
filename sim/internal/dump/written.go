package dump

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	strictjson "sigs.k8s.io/json"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// vetWritten leaves out the manifests among a running cluster's objects that Kubernetes would not have taken,
// and tells of those that the dump has its own of.
func (c *cluster) vetWritten() {
	for id := range c.shadowed {
		c.doubt("%s %s is there as a manifest too, which is left out. To try it, apply it in a scenario's step.", id.kind.Kind, nameOf(c.objects[id.kind][id.key]))
	}
	for _, unknown := range c.unknown {
		c.doubt("%s, so it is left out.", unknown)
	}
	c.each(func(o kube.Object) {
		if custom, ok := o.(*unstructured.Unstructured); ok && o.GetUID() == "" && o.GetResourceVersion() == "" && asksForPods(custom) {
			c.doubt("The pods that an operator would make for the manifest of %s %s are not here.", kindOf(o).Kind, nameOf(o))
		}
		if err := c.refusal(o); err != nil {
			c.drop("that Kubernetes would refuse", o)
			c.doubt("The manifest of %s %s is left out: %v", kindOf(o).Kind, nameOf(o), err)
		}
	})
	c.pods = all(c, kube.Pods)
}

func asksForPods(custom *unstructured.Unstructured) bool {
	return slices.ContainsFunc([]string{"replicas", "instances", "template"}, func(field string) bool {
		_, found, _ := unstructured.NestedFieldNoCopy(custom.Object, "spec", field) // a spec of another shape has none
		return found
	})
}

// refusal says why `kubectl apply` would fail for a manifest. What has an age or a status has been stored,
// though someone may have cut it down since.
func (c *cluster) refusal(o kube.Object) error {
	var written struct {
		APIVersion string
		Status     map[string]json.RawMessage
	}
	data, kind := c.written[o], c.kinds.stored[kindOf(o)]
	if data == nil || json.Unmarshal(data, &written) != nil || len(written.Status) > 0 || !o.GetCreationTimestamp().Time.IsZero() || written.APIVersion == "" || kind.Kind == kube.Nodes.Name {
		return nil
	}
	if !c.kinds.served.Has(schema.FromAPIVersionAndKind(written.APIVersion, kind.Kind)) {
		return fmt.Errorf("there is no such kind in %q any more", written.APIVersion)
	}
	if written.APIVersion == kind.GroupVersion().String() {
		unknown, err := strictjson.UnmarshalStrict(data, kind.New())
		if err = cmp.Or(err, cmp.Or(unknown...)); err != nil {
			return err
		}
	}
	return kind.CheckNew(o, c.now)
}
