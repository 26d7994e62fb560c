package main

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// The directory is a ConfigMap that lists every Website. It is in another namespace, so no Website
// can own it, and a finalizer has to take each entry out.
const (
	directoryNamespace = "kube-public"
	directoryName      = "websites"
	finalizer          = "example.com/directory"
)

type reconciler struct {
	client.Client
	clock clock.PassiveClock
}

func (r reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	site := &Website{}
	if err := r.Get(ctx, request.NamespacedName, site); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if site.DeletionTimestamp != nil {
		return ctrl.Result{}, r.retire(ctx, site)
	}
	var left time.Duration
	if site.Spec.Hours > 0 {
		if left = time.Duration(site.Spec.Hours)*time.Hour - r.clock.Since(site.CreationTimestamp.Time); left <= 0 {
			return ctrl.Result{}, r.Delete(ctx, site)
		}
	}
	if err := r.publish(ctx, site); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: left}, nil
}

func (r reconciler) publish(ctx context.Context, site *Website) error {
	if controllerutil.AddFinalizer(site, finalizer) {
		return r.Update(ctx, site) // which brings on the next pass
	}
	if err := r.list(ctx, site); err != nil {
		return err
	}
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: site.Namespace, Name: site.Name}}
	if _, err := controllerutil.CreateOrUpdate(ctx, r.Client, deployment, func() error { return r.shape(deployment, site) }); err != nil {
		return err
	}
	if site.Status.Available == deployment.Status.AvailableReplicas {
		return nil
	}
	site.Status.Available = deployment.Status.AvailableReplicas
	return r.Status().Update(ctx, site)
}

// shape makes a Deployment run a Website.
func (r reconciler) shape(deployment *appsv1.Deployment, site *Website) error {
	spec, own := &deployment.Spec, map[string]string{"website": site.Name}
	if spec.Selector == nil {
		spec.Selector, spec.Template.Labels = &metav1.LabelSelector{MatchLabels: own}, own
		spec.Template.Spec.Containers = []corev1.Container{{Name: "server"}}
	}
	spec.Replicas, spec.Template.Spec.Containers[0].Image = &site.Spec.Replicas, site.Spec.Image
	return ctrl.SetControllerReference(site, deployment, r.Scheme())
}

func (r reconciler) retire(ctx context.Context, site *Website) error {
	if err := r.list(ctx, site); err != nil || !controllerutil.RemoveFinalizer(site, finalizer) {
		return err
	}
	return r.Update(ctx, site)
}

// list enters a Website in the directory, or takes a deleted one out.
func (r reconciler) list(ctx context.Context, site *Website) error {
	directory := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: directoryNamespace, Name: directoryName}}
	_, err := controllerutil.CreateOrUpdate(ctx, r.Client, directory, func() error {
		key := site.Namespace + "." + site.Name
		directory.Data = labels.Merge(directory.Data, labels.Set{key: site.Spec.Image})
		if site.DeletionTimestamp != nil {
			delete(directory.Data, key)
		}
		return nil
	})
	return err
}
