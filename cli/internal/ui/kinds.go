package ui

import (
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// ref names an object to the page.
type ref struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// kind is one that the page shows.
type kind struct {
	name     string
	resource schema.GroupVersionResource
	cache    kube.Metadata
	// list is nil for the kinds that are reached only through others.
	list func() []metav1.Object
}

type kinds []kind

func follow(caches *kube.Caches) kinds {
	return kinds{
		listed(caches, kube.Deployments), listed(caches, kube.StatefulSets), listed(caches, kube.DaemonSets),
		listed(caches, kube.Jobs), listed(caches, kube.CronJobs), listed(caches, kube.HorizontalPodAutoscalers),
		listed(caches, kube.Services), listed(caches, kube.PersistentVolumeClaims), listed(caches, kube.Loads), listed(caches, kube.NodeGroups),
		unlisted(caches, kube.ReplicaSets), unlisted(caches, kube.EndpointSlices), unlisted(caches, kube.Pods), unlisted(caches, kube.Nodes),
	}
}

func unlisted[T kube.Object](caches *kube.Caches, of kube.Kind[T]) kind {
	return kind{name: of.Name, resource: of.GroupVersionResource, cache: kube.CacheOf(caches, of)}
}

func listed[T kube.Object](caches *kube.Caches, of kube.Kind[T]) kind {
	k := unlisted(caches, of)
	k.list = func() (objects []metav1.Object) {
		for _, o := range kube.CacheOf(caches, of).List() {
			objects = append(objects, o)
		}
		return objects
	}
	return k
}

// subject is the object that a request is about. It need not exist any more.
type subject struct {
	kind
	key kube.Key
}

func (s subject) path(subresource ...string) string {
	return kube.Path(s.resource, s.key, subresource...)
}

func (all kinds) subject(r ref) (subject, error) {
	for _, k := range all {
		if k.name == r.Kind && r.Name != "" && len(content.IsPathSegmentName(r.Name))+len(content.IsPathSegmentName(r.Namespace)) == 0 {
			return subject{k, kube.Key{Namespace: r.Namespace, Name: r.Name}}, nil
		}
	}
	return subject{}, apierrors.NewBadRequest(fmt.Sprintf("this page does not show %s %q", r.Kind, r.Name))
}
