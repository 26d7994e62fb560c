package api

import (
	"context"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestASmallCollectionIsDeletedInOrderOfName(t *testing.T) {
	t.Parallel()
	s := start(t)
	client := kube.For(s.Client, kube.ConfigMaps)
	for range 10 {
		var names, deleted []string
		var since metav1.ListOptions
		for i := range 32 {
			names = append(names, fmt.Sprintf("c%02d", i))
			since.ResourceVersion = testkit.Create(s, kube.ConfigMaps, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: names[i]}}).ResourceVersion
		}
		testkit.Check(t, client.DeleteCollection(t.Context(), "default", metav1.ListOptions{}, metav1.DeleteOptions{}))
		ctx, enough := context.WithCancel(t.Context())
		_ = client.Watch(ctx, "default", since, func(_ watch.EventType, o *corev1.ConfigMap) { // it ends by being cancelled
			deleted = append(deleted, o.Name)
			if len(deleted) == len(names) {
				enough()
			}
		})
		enough()
		if !slices.Equal(deleted, names) {
			t.Fatalf("they went in the order %v", deleted)
		}
	}
}
