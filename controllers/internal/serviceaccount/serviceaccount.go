// Package serviceaccount gives every namespace what its pods need to reach the API: the default
// ServiceAccount, and the cluster's certificate authority in a ConfigMap. It also fills the Secrets that
// ask for an account's token.
package serviceaccount

import (
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const workers = 8

// Register adds the controller of the default ServiceAccounts.
func Register(r *runner.Runner) {
	accounts := runner.CachedClient(r, kube.ServiceAccounts)
	inEveryNamespace(r, accounts, "default", func(ctx context.Context, meta metav1.ObjectMeta, existing *corev1.ServiceAccount) (err error) {
		if existing == nil {
			_, err = accounts.Create(ctx, &corev1.ServiceAccount{ObjectMeta: meta})
		}
		return err
	})
}

// RegisterRootCA adds the controller of the kube-root-ca.crt ConfigMaps.
func RegisterRootCA(r *runner.Runner) error {
	authority, err := authorityOf(r)
	if err != nil {
		return err
	}
	data := map[string]string{corev1.ServiceAccountRootCAKey: string(authority)}
	configMaps := runner.CachedClient(r, kube.ConfigMaps)
	inEveryNamespace(r, configMaps, "kube-root-ca.crt", func(ctx context.Context, meta metav1.ObjectMeta, existing *corev1.ConfigMap) (err error) {
		if existing == nil {
			meta.Annotations = map[string]string{"kubernetes.io/description": "The certificate authority that signs the apiserver's certificate."}
			_, err = configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: meta, Data: data})
		} else if !maps.Equal(existing.Data, data) {
			_, err = configMaps.Update(ctx, &corev1.ConfigMap{ObjectMeta: existing.ObjectMeta, Data: data})
		}
		return err
	})
	return nil
}

// authorityOf returns the certificate authority by which a runner trusts its apiserver.
func authorityOf(r *runner.Runner) ([]byte, error) {
	if len(r.Config.CAData) > 0 || r.Config.CAFile == "" {
		return r.Config.CAData, nil
	}
	authority, err := os.ReadFile(r.Config.CAFile)
	if err != nil {
		return nil, fmt.Errorf("reading the cluster's certificate authority: %w", err)
	}
	return authority, nil
}

// inEveryNamespace calls ensure for the named object of each live namespace, whenever either changes.
func inEveryNamespace[T kube.Object](r *runner.Runner, objects kube.CachedClient[T], name string, ensure func(context.Context, metav1.ObjectMeta, T) error) {
	namespaces := runner.CachedClient(r, kube.Namespaces)
	queue := r.Queue(workers, func(ctx context.Context, key kube.Key) (time.Duration, error) {
		if namespace, ok := namespaces.Get(key); !ok || namespace.DeletionTimestamp != nil {
			return 0, nil
		}
		existing, _ := objects.Get(kube.Key{Namespace: key.Name, Name: name})
		return 0, ensure(ctx, metav1.ObjectMeta{Namespace: key.Name, Name: name}, existing)
	})
	runner.Follow(queue, namespaces)
	objects.OnEach(func(o T) {
		if o.GetName() == name {
			queue.Add(kube.Key{Name: o.GetNamespace()})
		}
	})
}
