package dump

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/dumpfile"
)

const maxObjects = 2_000_000

// decode takes in one object of the dump.
func (c *cluster) decode(item dumpfile.Item) error {
	if item.Kind == "" {
		item.Kind = c.guessKind(item)
	}
	var o kube.Object
	var err error
	kind, builtIn := c.kinds.builtIn(item.APIVersion, item.Kind)
	switch why := c.whyUnwanted(item, kind, builtIn); {
	case why != "":
		var meta metav1.PartialObjectMetadata
		_ = json.Unmarshal(item.JSON, &meta) // it has a name, which is all that is wanted
		c.account.passOver(why, cmp.Or(item.Kind, "object"), nameOf(&meta))
		if why == wouldCall {
			c.doubtWebhooks(item.JSON)
		}
		if !builtIn && item.APIVersion+item.Kind != "" && meta.UID == "" && !slices.Contains(neverStored, item.Kind) {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.unknown = append(c.unknown, fmt.Sprintf("%s: %s: Kubernetes has no kind %q in %q", item.File, meta.Name, item.Kind, item.APIVersion))
		}
		return nil
	case item.Kind == "PodMetrics":
		o = &metricsv1beta1.PodMetrics{}
		err = json.Unmarshal(item.JSON, o)
	case builtIn:
		o, err = c.decodeBuiltIn(item, kind)
	default:
		custom := &unstructured.Unstructured{}
		err = utiljson.Unmarshal(item.JSON, &custom.Object)
		custom.SetGroupVersionKind(item.GroupVersionKind())
		o = custom
	}
	if err == nil {
		err = c.keep(o, item.JSON)
	}
	if err != nil {
		var meta struct{ Metadata struct{ Name string } }
		_ = json.Unmarshal(item.JSON, &meta) // that has been done once already
		return fmt.Errorf("%s: %s %q: %w", item.File, item.Kind, meta.Metadata.Name, err)
	}
	return nil
}

// guessKind tells the kind of an object that names none by its file, or by fields that no other kind has.
func (c *cluster) guessKind(item dumpfile.Item) string {
	var shape struct {
		Spec       struct{ Containers []struct{} }
		Status     struct{ Allocatable *struct{} }
		Containers []struct{ Usage *struct{} }
	}
	_ = json.Unmarshal(item.JSON, &shape) // a field of another shape says nothing
	switch kind, ok := c.kinds.ofFile(item.File); {
	case len(shape.Containers) > 0 && shape.Containers[0].Usage != nil:
		return "PodMetrics"
	case ok:
		return kind.Kind
	case len(shape.Spec.Containers) > 0:
		return kube.Pods.Name
	case shape.Status.Allocatable != nil:
		return kube.Nodes.Name
	}
	return ""
}

func (c *cluster) whyUnwanted(item dumpfile.Item, kind apiserver.Kind, builtIn bool) string {
	group := item.GroupVersionKind().Group
	switch {
	case item.Kind == "":
		return kindless
	case item.Kind == "PodMetrics":
		return ""
	case builtIn && otherShape(kind, item.APIVersion):
		return "of a version that Kubernetes no longer has"
	case builtIn:
		return unwanted[kind.Kind]
	case !strings.Contains(group, ".") || group == metricsv1beta1.GroupName || group == miniplanev1.GroupName ||
		slices.ContainsFunc(slices.Collect(maps.Keys(c.kinds.stored)), func(k schema.GroupKind) bool { return k.Group == group }):
		return "of a kind that miniplane does not store"
	}
	return ""
}

func (c *cluster) decodeBuiltIn(item dumpfile.Item, kind apiserver.Kind) (o kube.Object, err error) {
	data := item.JSON
	if kind.Kind == kube.Secrets.Name {
		return kind.Stored(withoutValues(data))
	}
	if kind.Kind == kube.HorizontalPodAutoscalers.Name {
		switch {
		case item.APIVersion == "autoscaling/v2beta1":
			kind = c.kinds.autoscalerV1
			data, err = carryMetrics(data)
		case item.APIVersion == "autoscaling/v1", item.APIVersion == "" && !bytes.Contains(data, []byte(`"metrics"`)):
			kind = c.kinds.autoscalerV1
		}
	}
	o = kind.New()
	if err == nil {
		err = json.Unmarshal(data, o)
	}
	switch mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); {
	case ok && bytes.Contains(data, []byte("HIDDEN")):
		c.account.note(changed, "read without a redacted field, such as "+mismatch.Field, kind.Kind, nameOf(o))
	case ok && o.GetUID() != "" && yaml.Unmarshal(data, o) == nil:
		// Whoever made the dump anonymous has left the quotes off a row of zeros.
		c.account.note(changed, "read with a number as text, such as "+mismatch.Field, kind.Kind, nameOf(o))
	case err != nil:
		return nil, err
	}
	modernise(o, item.APIVersion)
	return kind.Stored(o)
}

// carryMetrics makes an autoscaler of v2beta1 one of v1, which has its metrics in an annotation, in the same form.
func carryMetrics(data []byte) ([]byte, error) {
	var old struct {
		Spec struct{ Metrics json.RawMessage }
	}
	var hpa autoscalingv1.HorizontalPodAutoscaler
	if err := errors.Join(json.Unmarshal(data, &old), json.Unmarshal(data, &hpa)); err != nil {
		return nil, err
	}
	if len(old.Spec.Metrics) > 0 {
		annotate(&hpa, "autoscaling.alpha.kubernetes.io/metrics", string(old.Spec.Metrics))
	}
	return json.Marshal(hpa)
}

// modernise says in today's version what an older one meant by leaving a field out.
func modernise(o kube.Object, apiVersion string) {
	if !strings.Contains(apiVersion, "/v1beta") {
		return
	}
	if w, ok := workloadOf(o); ok && w.selector != nil && *w.selector == nil {
		*w.selector = &metav1.LabelSelector{MatchLabels: maps.Clone(w.template.Labels)}
	}
	if budget, ok := o.(*policyv1.PodDisruptionBudget); ok && budget.Spec.Selector != nil && budget.Spec.Selector.Size() == 0 {
		budget.Spec.Selector = nil
	}
}

// keep puts an object with the others. Of two with one name, the later version stays.
func (c *cluster) keep(o kube.Object, data []byte) error {
	kind, builtIn := c.kinds.stored[kindOf(o)]
	switch {
	case builtIn && !kind.Namespaced:
		o.SetNamespace("")
	case builtIn:
		o.SetNamespace(cmp.Or(o.GetNamespace(), metav1.NamespaceDefault))
	}
	if _, makesPods := workloadOf(o); o.GetName() == "" {
		if o.GetGenerateName() == "" && (makesPods || slices.Contains([]string{kube.Nodes.Name, kube.Pods.Name, kube.PodDisruptionBudgets.Name}, kind.Kind)) {
			return errors.New("it has no name")
		}
		c.account.passOver("without a name", kindOf(o).Kind, cmp.Or(o.GetGenerateName(), "?"))
		return nil
	}
	if problems := slices.Concat(content.IsPathSegmentName(o.GetName()), content.IsPathSegmentName(o.GetNamespace())); len(problems) > 0 {
		return fmt.Errorf("its name or namespace %s", problems[0])
	}
	o.SetManagedFields(nil)
	c.mu.Lock()
	defer c.mu.Unlock()
	if usage, ok := o.(*metricsv1beta1.PodMetrics); ok {
		if other := c.usage[kube.KeyOf(o)]; other == nil || other.Timestamp.Before(&usage.Timestamp) {
			c.usage[kube.KeyOf(o)] = usage
		}
		return nil
	}
	c.count++
	if c.count > maxObjects {
		return fmt.Errorf("there are more than the limit of %d objects", maxObjects)
	}
	_, secret := o.(*corev1.Secret)
	handWritten := builtIn && !secret && o.GetUID() == "" && o.GetResourceVersion() == ""
	if other := c.objects[kindOf(o)][kube.KeyOf(o)]; other != nil {
		if handWritten && c.written[other] != nil && !equality.Semantic.DeepEqual(o, other) {
			return errors.New("it is there twice, and the two differ: keep one, or render the folder first, as with `kubectl kustomize`")
		}
		if _, node := o.(*corev1.Node); node && o.GetUID() != other.GetUID() && o.GetUID() != "" && other.GetUID() != "" {
			return errors.New("two nodes have that name: their names are redacted, or these are the dumps of two clusters")
		}
		if handWritten != (c.written[other] != nil) {
			c.shadowed.Insert(identityOf(o))
		}
		if handWritten || c.written[other] == nil && versionOf(other) >= versionOf(o) {
			return nil
		}
	}
	if handWritten {
		c.written[o] = data
	}
	c.put(o)
	return nil
}

func versionOf(o metav1.Object) uint64 {
	version, _ := strconv.ParseUint(o.GetResourceVersion(), 10, 64) // one without a number is the oldest
	return version
}
