package kinds

import (
	"fmt"
	"reflect"
	"testing"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/randfill"

	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// arbitrary returns an object whose every field is absent, zero or something that the rules tell apart.
func arbitrary(res *resource.Resource, seed int64) resource.Object {
	words := []string{
		"", "", "a", "a", "None", "Always", "Never", "RollingUpdate", "OnDelete", "Indexed", "ClientIP", "LoadBalancer", "NodePort", "ExternalName",
		"Local", "Resource", "Object", "Pods", "External", "ContainerResource", "Container", "cpu", "storage", "In", "50%", "..", "10.96.0.1", "Webhook",
	}
	o := res.New()
	randfill.NewWithSeed(seed).NilChance(float64(1+seed%4)/5).NumElements(0, 2).MaxDepth(14).Funcs(
		func(n *int32, c randfill.Continue) { *n = c.Int31n(4) - 1 },
		func(q *apiresource.Quantity, c randfill.Continue) {
			*q = *apiresource.NewMilliQuantity(c.Int63n(4)*500-500, apiresource.DecimalSI)
		},
		func(*metav1.FieldsV1, randfill.Continue) {}, func(*runtime.RawExtension, randfill.Continue) {},
		func(*apiextensionsv1.JSONSchemaProps, randfill.Continue) {},
	).Fill(o)
	retell(reflect.ValueOf(o), words, &seed)
	res.Default(o)
	return o
}

// retell puts the words in fields of named string types too, such as a Service's type.
func retell(v reflect.Value, words []string, n *int64) {
	switch v.Kind() {
	case reflect.Pointer:
		retell(v.Elem(), words, n)
	case reflect.Struct:
		for i := range v.NumField() {
			retell(v.Field(i), words, n)
		}
	case reflect.Slice:
		for i := range v.Len() {
			retell(v.Index(i), words, n)
		}
	case reflect.String:
		*n = (*n*31 + 7) % 1_000_003
		if v.CanSet() {
			v.SetString(words[*n%int64(len(words))])
		}
	}
}

func TestNoObjectPanicsADeclarationAndDefaultsAreStable(t *testing.T) {
	now := time.Now()
	for _, res := range All() {
		t.Run(fmt.Sprint(res.Kind, ".", res.Version), func(t *testing.T) {
			for seed := range int64(120) {
				o, old := arbitrary(res, seed), arbitrary(res, seed+1)
				again := o.DeepCopyObject().(resource.Object)
				res.Default(again)
				if !resource.SemanticEqual(o, again) {
					t.Fatalf("seed %d: defaults changed an object that had them", seed)
				}
				for _, column := range res.Columns {
					column.Cell(o, now)
				}
				res.Trim(o)
				res.PrepareCreate(again, now)
				res.Validate(again)
				res.Warnings(again)
				res.PrepareUpdate(o, old, now)
				res.Validate(o)
				res.ValidateUpdate(o, old)
				if res.Status != nil {
					res.Status.Validate(o, old)
				}
				for _, sub := range res.Subresources {
					changed := old.DeepCopyObject().(resource.Object)
					sub.Copy(changed, o, now)
					sub.Validate(changed, old)
				}
			}
		})
	}
}
