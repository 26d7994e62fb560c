package dump

import (
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	volumehelper "k8s.io/component-helpers/storage/volume"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// applyFirst are the kinds that others wait for, or that govern them, in order. The rest follow, and workloads last.
var applyFirst = []string{"Namespace", "PodProfile", "Node", "NodeGroup", "PriorityClass", "RuntimeClass", "StorageClass", "LimitRange", "ResourceQuota"}

// manifests returns the objects as someone would apply them. One that was written by hand is left as it is, so
// that the cluster refuses what Kubernetes would.
func (c *cluster) manifests() (manifests []*unstructured.Unstructured, err error) {
	if len(c.unknown) > 0 {
		return nil, errors.New(slices.Min(c.unknown))
	}
	c.each(func(o kube.Object) {
		_, builtIn := c.kinds.stored[kindOf(o)]
		switch {
		case !builtIn || kindOf(o).Kind == definitions.Name:
			c.drop("whose operator does not run here", o)
			if !builtIn {
				c.doubt("Pods that operators would make from custom resources are not here. Dump the running cluster to have them.")
			}
		case metav1.GetControllerOfNoCopy(o) != nil && kindOf(o).Kind != kube.Deployments.Name && kindOf(o).Kind != kube.StatefulSets.Name,
			o.GetUID() != "" && (slices.Contains(endpointKinds, kindOf(o)) || kindOf(o).Kind == kube.Services.Name && o.GetName() == controlapi.OwnService):
			c.drop(madeAnew, o)
		}
	})
	c.standInForClaims()
	c.standInForReferences()
	c.ignoreCommands()
	rank := func(kind schema.GroupKind) int {
		if at := slices.Index(applyFirst, kind.Kind); at >= 0 {
			return at - len(applyFirst)
		} else if _, makesPods := workloadOf(c.kinds.stored[kind].New()); makesPods || kind.Kind == kube.Pods.Name || kind.Kind == kube.ReplicationControllers.Name {
			return 1
		}
		return 0
	}
	kinds := slices.DeleteFunc(c.sortedKinds(), func(kind schema.GroupKind) bool { return len(c.objects[kind]) == 0 })
	slices.SortStableFunc(kinds, func(a, b schema.GroupKind) int { return cmp.Compare(rank(a), rank(b)) })
	for _, kind := range kinds {
		for _, o := range c.sorted(kind) {
			data := c.written[o]
			if data == nil {
				data, err = json.Marshal(unstored(o))
			}
			manifest := &unstructured.Unstructured{}
			if err = cmp.Or(err, utiljson.Unmarshal(data, &manifest.Object)); err != nil {
				return nil, err
			}
			if manifest.GetKind() == "" {
				manifest.SetGroupVersionKind(o.GetObjectKind().GroupVersionKind())
			}
			delete(manifest.Object, "status")
			if kind.Kind == kube.Nodes.Name {
				manifest.Object["status"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&o.(*corev1.Node).Status)
			}
			unstructured.RemoveNestedField(manifest.Object, "metadata", "annotations", miniplanev1.AnnotationForwardTo)
			manifests = append(manifests, manifest)
		}
	}
	return manifests, err
}

// unstored takes from an object what an apiserver has given it.
func unstored(o kube.Object) kube.Object {
	o.SetUID("")
	o.SetResourceVersion("")
	o.SetOwnerReferences(nil)
	switch o := o.(type) {
	case *corev1.Service:
		if o.Spec.ClusterIP != corev1.ClusterIPNone {
			o.Spec.ClusterIP, o.Spec.ClusterIPs = "", nil
		}
	case *batchv1.Job:
		o.Spec.ManualSelector = new(o.Spec.Selector != nil)
	}
	return o
}

// standInForClaims makes up the claims and the classes that manifests expect a cluster to have.
func (c *cluster) standInForClaims() {
	var claims []*corev1.PersistentVolumeClaim
	for _, w := range c.workloads() {
		var own []string
		if set, ok := w.Object.(*appsv1.StatefulSet); ok {
			for i := range set.Spec.VolumeClaimTemplates {
				claims, own = append(claims, &set.Spec.VolumeClaimTemplates[i]), append(own, set.Spec.VolumeClaimTemplates[i].Name)
			}
		}
		for _, volume := range w.template.Spec.Volumes {
			if source := volume.PersistentVolumeClaim; source != nil && !slices.Contains(own, volume.Name) {
				if _, ok := get(c, kube.PersistentVolumeClaims, w.GetNamespace(), source.ClaimName); !ok {
					makeUp(c, kube.PersistentVolumeClaims, referredTo, &corev1.PersistentVolumeClaim{ObjectMeta: named(w.GetNamespace(), source.ClaimName), Spec: usualClaim()})
				}
			}
		}
	}
	for _, claim := range append(claims, all(c, kube.PersistentVolumeClaims)...) {
		name := volumehelper.GetPersistentVolumeClaimClass(claim)
		if _, ok := get(c, kube.StorageClasses, "", name); ok || claim.Spec.VolumeName != "" {
			continue
		}
		if name == "" || name == miniplanev1.DefaultStorageClass {
			c.doubt("Claims without a class get a disk that every node can reach. Add the StorageClass that your cluster has: most keep a disk in one zone.")
		} else if slices.Contains(claim.Spec.AccessModes, corev1.ReadWriteMany) {
			c.needClass(name, miniplanev1.FolderProvisioner)
		} else {
			c.needClass(name, "")
			c.doubt("The manifests lack some StorageClasses, whose disks are taken to stay in one zone.")
		}
	}
}
