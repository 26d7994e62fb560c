// Package bootstrap makes the objects that a cluster starts with.
package bootstrap

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/component-helpers/auth/rbac/validation"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/store"
)

// DefaultNodes is the size of a new cluster unless another is asked for.
const DefaultNodes = 3

// defaultsCreated is the setting that says that a cluster has had its first nodes and storage class.
// Users may delete those, and they then stay away. The text is a key in stored clusters.
const defaultsCreated = "furnished"

type object struct {
	resource *resource.Resource
	resource.Object
}

// Run makes what is missing. With nodes it sizes the default node group, in a new cluster or not.
// What stored objects leave no room for is logged, since only a running cluster can be put right.
func Run(ctx context.Context, r *registry.Registry, log *slog.Logger, controlNode string, nodes *int) error {
	settings := r.Store.Table(store.Settings)
	isNew := settings.Get(defaultsCreated) == nil
	first, second := clusterWide(), []object{{kinds.Services, kubernetesService()}}
	if isNew {
		first = append(first, defaultObjects(controlNode)...)
	}
	if isNew || nodes != nil {
		group := &miniplanev1.NodeGroup{ObjectMeta: metav1.ObjectMeta{Name: miniplanev1.DefaultNodeGroup}}
		group.Spec.Replicas = DefaultNodes
		if nodes != nil {
			group.Spec.Replicas = int32(*nodes)
		}
		first = append(first, object{kinds.NodeGroups, group})
	}
	for _, objects := range [][]object{first, second} {
		err := runner.Parallel(objects, func(o object) error {
			err := ensure(ctx, r, o)
			if err == nil || isNew || ctx.Err() != nil || apierrors.IsServiceUnavailable(err) {
				return err
			}
			log.Warn("the cluster starts without one of its own objects: remove the cause, and start it again", "error", err)
			return nil
		})
		if err != nil {
			return err
		}
	}
	if !isNew {
		return nil
	}
	return settings.Set(ctx, defaultsCreated, []byte("true"), store.Stamp{User: identity.APIServer, Time: r.Clock.Now()})
}

var systemNamespaces = []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease}

// Keep makes the system's namespaces and the Service kubernetes again a little after one has gone, as
// upstream does.
func Keep(loops *runner.Runner, r *registry.Registry) {
	keep := func(res *resource.Resource, key kube.Key, build func() object) {
		const pause = 10 * time.Second
		queue := loops.Queue(1, func(ctx context.Context, _ kube.Key) (time.Duration, error) { return 0, ensure(ctx, r, build()) })
		r.Table(res).Follow(func(change *store.Change) {
			if change.New == nil && change.Old.Key() == key {
				queue.AddAfter(key, pause)
			}
		})
	}
	for _, name := range systemNamespaces {
		keep(kinds.Namespaces, kube.Key{Name: name}, func() object { return namespace(name) })
	}
	keep(kinds.Services, kube.KeyOf(kubernetesService()), func() object { return object{kinds.Services, kubernetesService()} })
}

func namespace(name string) object {
	return object{kinds.Namespaces, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}}
}

func clusterWide() (objects []object) {
	for _, name := range systemNamespaces {
		objects = append(objects, namespace(name))
	}
	for scope, value := range map[string]int32{"cluster": 2000000000, "node": 2000001000} {
		objects = append(objects, object{kinds.PriorityClasses, &schedulingv1.PriorityClass{
			ObjectMeta: metav1.ObjectMeta{Name: "system-" + scope + "-critical"}, Value: value,
			Description: "For the pods that a " + scope + " cannot do without.",
		}})
	}
	for _, role := range slices.Concat(userRoles(), routeRoles(), partRoles()) {
		objects = append(objects, object{kinds.ClusterRoles, role.clusterRole()})
		if binding := role.binding(); len(binding.Subjects) > 0 {
			objects = append(objects, object{kinds.ClusterRoleBindings, binding})
		}
	}
	return objects
}

func kubernetesService() *corev1.Service {
	return &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: metav1.NamespaceDefault, Name: controlapi.OwnService, Labels: map[string]string{"component": "apiserver", "provider": "kubernetes"},
		},
		Spec: corev1.ServiceSpec{
			ClusterIP: "10.96.0.1", ClusterIPs: []string{"10.96.0.1"},
			Ports: []corev1.ServicePort{{Name: "https", Port: 443, TargetPort: intstr.FromInt32(6443)}},
		},
	}
}

func defaultObjects(controlNode string) []object {
	return []object{
		{kinds.Nodes, machine.ControlNode(controlNode)},
		{kinds.StorageClasses, &storagev1.StorageClass{
			ObjectMeta:           metav1.ObjectMeta{Name: "standard", Annotations: map[string]string{"storageclass.kubernetes.io/is-default-class": "true"}},
			Provisioner:          miniplanev1.GroupName + "/folder",
			VolumeBindingMode:    new(storagev1.VolumeBindingWaitForFirstConsumer),
			AllowVolumeExpansion: new(false),
		}},
	}
}

// ensure creates an object, or brings the one that exists up to date.
func ensure(ctx context.Context, r *registry.Registry, o object) (err error) {
	op := registry.Own(o.resource, kube.KeyOf(o))
	op.Caller.Bootstrap = true
	o.resource.Default(o.Object)
	switch {
	case r.Table(o.resource).Get(store.Name(op.Key)) == nil:
		// Another apiserver may be doing the same.
		if _, err = r.Create(ctx, op, o.Object); err != nil && r.Table(o.resource).Get(store.Name(op.Key)) != nil {
			err = nil
		}
	case o.resource == kinds.NodeGroups:
		_, err = r.Update(ctx, op, func(old resource.Object) (resource.Object, error) {
			group := old.DeepCopyObject().(*miniplanev1.NodeGroup)
			group.Spec.Replicas = o.Object.(*miniplanev1.NodeGroup).Spec.Replicas
			return group, nil
		})
	case o.resource.Group == rbacv1.GroupName:
		_, err = registry.Rewrite(ctx, r, op, func(stored resource.Object) error {
			renew(stored, o.Object)
			return nil
		})
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("setting up %s %s: %w", o.resource.Kind, o.GetName(), err)
	}
	return nil
}

// renew gives a stored role or binding what this release wants it to have.
func renew(stored, wanted resource.Object) {
	if stored.GetAnnotations()[rbacv1.AutoUpdateAnnotationKey] == "false" {
		return
	}
	switch o := stored.(type) {
	case *rbacv1.ClusterRole:
		if o.AggregationRule == nil {
			_, missing := validation.Covers(o.Rules, wanted.(*rbacv1.ClusterRole).Rules)
			o.Rules = append(o.Rules, missing...)
		}
	case *rbacv1.ClusterRoleBinding:
		binding := wanted.(*rbacv1.ClusterRoleBinding)
		if o.RoleRef != binding.RoleRef { // its subjects are not meant for our role, nor ours for its
			o.RoleRef, o.Subjects = binding.RoleRef, nil
		}
		for _, subject := range binding.Subjects {
			if !slices.Contains(o.Subjects, subject) {
				o.Subjects = append(o.Subjects, subject)
			}
		}
	}
}
