// Package podenv works out what a container is given: its variables, and the files of its
// ConfigMap, Secret, downward API and projected volumes.
package podenv

import (
	"context"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// Sources holds the kinds that pods refer to.
type Sources struct {
	ConfigMaps   kube.CachedClient[*corev1.ConfigMap]
	Secrets      kube.CachedClient[*corev1.Secret]
	Claims       kube.CachedClient[*corev1.PersistentVolumeClaim]
	Volumes      kube.CachedClient[*corev1.PersistentVolume]
	DeviceClaims kube.CachedClient[*resourcev1.ResourceClaim]
	client       *kube.Client
	links        *serviceLinks
	// partial says that the caches get no change to an object while no pod of the host uses it, and so may be stale.
	partial bool
}

// NewSources returns a runner's sources.
func NewSources(r *runner.Runner, partial bool) *Sources {
	return &Sources{
		ConfigMaps: runner.CachedClient(r, kube.ConfigMaps), Secrets: runner.CachedClient(r, kube.Secrets),
		Claims: runner.CachedClient(r, kube.PersistentVolumeClaims), Volumes: runner.CachedClient(r, kube.PersistentVolumes),
		DeviceClaims: runner.CachedClient(r, kube.ResourceClaims), client: r.Client, partial: partial,
		links: newServiceLinks(runner.CachedClient(r, kube.Services).Cache),
	}
}

// Partial reports whether the caches may be stale for an object that no pod of the host has used yet.
func (s *Sources) Partial() bool { return s.partial }

// Reader reads on behalf of one pod.
type Reader struct {
	*Sources
	Pod  *corev1.Pod
	Node *corev1.Node
	// IP and HostIP are there before the pod's status has them.
	IP, HostIP string
	// BeforeRead, if set, is told of each object before it is read.
	BeforeRead func(kube.Key)
}

// read returns an object, or nil if it is optional and missing. A cache may be behind, so a miss
// is checked with the apiserver.
func read[T kube.Object](ctx context.Context, r *Reader, cache kube.CachedClient[T], kind kube.Kind[T], key kube.Key, optional *bool) (T, error) {
	if r.BeforeRead != nil {
		r.BeforeRead(key)
	}
	if o, ok := cache.Get(key); ok && !r.partial {
		return o, nil
	}
	o, err := cache.API.Get(ctx, key)
	switch {
	case !apierrors.IsNotFound(err):
		return o, err
	case isSet(optional):
		return o, nil
	}
	return o, fmt.Errorf("%s %q not found", strings.ToLower(kind.Name), key.Name)
}

func isSet(flag *bool) bool { return flag != nil && *flag }

func (r *Reader) key(name string) kube.Key { return kube.Key{Namespace: r.Pod.Namespace, Name: name} }

// configMap returns a ConfigMap's data, with or without the binary part.
func (r *Reader) configMap(ctx context.Context, name string, optional *bool, binary bool) (map[string][]byte, error) {
	configMap, err := read(ctx, r, r.ConfigMaps, kube.ConfigMaps, r.key(name), optional)
	if configMap == nil {
		return nil, err
	}
	return dataOf(configMap, binary), nil
}

func dataOf(configMap *corev1.ConfigMap, binary bool) map[string][]byte {
	data := map[string][]byte{}
	for key, value := range configMap.Data {
		data[key] = []byte(value)
	}
	if binary {
		maps.Copy(data, configMap.BinaryData)
	}
	return data
}

func (r *Reader) secret(ctx context.Context, name string, optional *bool) (map[string][]byte, error) {
	secret, err := read(ctx, r, r.Secrets, kube.Secrets, r.key(name), optional)
	if secret == nil {
		return nil, err
	}
	return secret.Data, nil
}

// BoundVolume returns the PersistentVolume behind one of the pod's volumes that has a claim.
func (r *Reader) BoundVolume(ctx context.Context, source *corev1.Volume) (*corev1.PersistentVolume, error) {
	key := r.key(placement.ClaimOf(r.Pod, source))
	claim, err := read(ctx, r, r.Claims, kube.PersistentVolumeClaims, key, nil)
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s: %w", key, err)
	}
	if err := placement.CheckOwner(r.Pod, source, claim); err != nil {
		return nil, err
	}
	if !placement.Bound(claim) {
		return nil, fmt.Errorf("error processing PVC %s: PVC %[1]s is not bound", key)
	}
	volume, err := read(ctx, r, r.Volumes, kube.PersistentVolumes, kube.Key{Name: claim.Spec.VolumeName}, nil)
	if err != nil {
		return nil, fmt.Errorf("error processing PVC %s: %w", key, err)
	}
	return volume, nil
}

// ReadDeviceClaims returns the pod's ResourceClaims.
func (r *Reader) ReadDeviceClaims(ctx context.Context) ([]*resourcev1.ResourceClaim, error) {
	return placement.ReadDeviceClaims(r.Pod, func(key kube.Key) (*resourcev1.ResourceClaim, error) {
		claim, err := read(ctx, r, r.DeviceClaims, kube.ResourceClaims, key, nil)
		if err == nil && !placement.ReservedFor(claim, r.Pod) {
			claim, err = r.DeviceClaims.API.Get(ctx, key) // the pod's binding may have overtaken its reservation
		}
		if err != nil {
			return nil, fmt.Errorf("fetch ResourceClaim %s: %w", key.Name, err)
		}
		return claim, nil
	})
}
