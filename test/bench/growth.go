package main

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Here are the trials of what grows other than by pods: the number of kinds, and the size of objects.

type definition = apiextensionsv1.CustomResourceDefinition

var definitionKind = kube.NewKind[*definition](apiextensionsv1.SchemeGroupVersion, "CustomResourceDefinition", "customresourcedefinitions")

// definitions compares the CPU time of creating many CRDs with that of a tenth as many, each on a new cluster.
func definitions(ctx context.Context, b *bench) error {
	var spent [2]time.Duration
	for i, count := range [...]int{100 / b.scale, 1000 / b.scale} {
		err := b.with(ctx, 3, func(t *target) (err error) {
			spent[i], err = t.define(ctx, count)
			return err
		})
		if err != nil {
			return err
		}
	}
	b.record(crdCPU, spent[1].Seconds())
	b.record(crdGrowth, spent[1].Seconds()/spent[0].Seconds())
	return nil
}

// define creates CRDs one after the other, and returns the CPU time until the cluster is idle again.
func (t *target) define(ctx context.Context, count int) (time.Duration, error) {
	if err := t.prepare(ctx, 3); err != nil {
		return 0, err
	}
	if err := t.skip(ctx, 0); err != nil {
		return 0, err
	}
	api, before := kube.For(t.client, definitionKind), t.cpu()
	for i := range count {
		if _, err := api.Create(ctx, numberedDefinition(i)); err != nil {
			return 0, err
		}
	}
	if err := t.skip(ctx, 0); err != nil {
		return 0, err
	}
	spent := t.cpu() - before

	stored, err := api.List(ctx, "", metav1.ListOptions{LabelSelector: "bench"})
	if err != nil {
		return 0, err
	}
	stored = slices.DeleteFunc(stored, func(crd *definition) bool { return !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) })
	if len(stored) != count {
		return 0, fmt.Errorf("%d of %d CRDs are Established", len(stored), count)
	}
	for _, crd := range stored {
		if _, err := kube.For(t.client, kindOf(crd)).List(ctx, namespace, metav1.ListOptions{}); err != nil {
			return 0, fmt.Errorf("%s is not served: %w", crd.Name, err)
		}
	}
	return spent, t.checkCollected(ctx, numberedDefinition(count-1))
}

// numberedDefinition returns a CRD with a small schema. Ten share a group.
func numberedDefinition(i int) *definition {
	type props = apiextensionsv1.JSONSchemaProps
	group, plural := fmt.Sprintf("group%d.example.com", i/10), fmt.Sprintf("widget%ds", i)
	shape := props{Type: "object", Properties: map[string]props{
		"spec": {Type: "object", Properties: map[string]props{"size": {Type: "integer"}, "colour": {Type: "string"}}},
	}}
	return &definition{
		ObjectMeta: metav1.ObjectMeta{Name: plural + "." + group, Labels: map[string]string{"bench": ""}},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: group, Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: fmt.Sprint("Widget", i), Plural: plural},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &shape},
			}},
		},
	}
}

func kindOf(crd *definition) kube.Kind[*metav1.PartialObjectMetadata] {
	return kube.MetadataKind(schema.GroupVersionResource{Group: crd.Spec.Group, Version: "v1", Resource: crd.Spec.Names.Plural}, crd.Spec.Names.Kind)
}

// checkCollected makes sure that the controllers follow a kind: an object of it whose owner is gone must go.
func (t *target) checkCollected(ctx context.Context, crd *definition) error {
	kind := kindOf(crd)
	orphan := fmt.Appendf(nil, `{"apiVersion": %q, "kind": %q, "metadata": {"name": "orphan",
		"ownerReferences": [{"apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "gone"}]}}`, kind.GroupVersion(), kind.Name)
	_, err := t.client.Bytes(ctx, kube.Request{Method: http.MethodPost, Path: kind.Path(kube.Key{Namespace: namespace}), Body: orphan, ContentType: "application/json"})
	if err == nil {
		err = t.skip(ctx, 0)
	}
	if err != nil {
		return err
	}
	left, err := kube.For(t.client, kind).List(ctx, namespace, metav1.ListOptions{})
	if err == nil && len(left) > 0 {
		err = fmt.Errorf("the garbage collector does not follow %s", crd.Name)
	}
	return err
}

// bulky stores ConfigMaps of 1 MB, and reads each back.
func bulky(ctx context.Context, b *bench) error {
	return b.with(ctx, 3, func(t *target) error {
		if err := t.prepare(ctx, 3); err != nil {
			return err
		}
		api, keys := kube.For(t.client, kube.ConfigMaps), make([]kube.Key, 300/b.scale)
		for i := range keys {
			keys[i] = kube.Key{Namespace: namespace, Name: fmt.Sprint("bulky-", i)}
		}
		const clients = 4
		err := asClients(clients, keys, func(key kube.Key) error {
			_, err := api.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, Data: map[string]string{"value": noise(key.Name)}})
			return err
		})
		if err == nil {
			err = t.skip(ctx, 0)
		}
		if err != nil {
			return err
		}
		err = asClients(clients, keys, func(key kube.Key) error {
			got, err := api.Get(ctx, key)
			if err == nil && got.Data["value"] != noise(key.Name) {
				return fmt.Errorf("ConfigMap %s came back wrong", key.Name)
			}
			return err
		})
		if err != nil {
			return err
		}
		defer t.profile(ctx, "bulky", "heap", 0)
		return t.recordMemory(bulkyMemory, "VmHWM")
	})
}

// noise returns 1 MB of random text, the same for the same name.
func noise(name string) string {
	var seed [32]byte
	copy(seed[:], name)
	random := make([]byte, 750_000)
	_, _ = rand.NewChaCha8(seed).Read(random) // it never fails
	return base64.StdEncoding.EncodeToString(random)
}
