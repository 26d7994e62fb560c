package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// folder has envtest start on the folder that `miniplane envtest` makes, or on upstream's programs, and
// measures the second time.
func folder(ctx context.Context, b *bench) error {
	programs := os.Getenv("MINIPLANE_UPSTREAM_BIN")
	if b.side == ours {
		var err error
		if programs, err = os.MkdirTemp("", "bench-"); err != nil {
			return err
		}
		defer os.RemoveAll(programs)
		if out, err := exec.CommandContext(ctx, b.miniplane, "envtest", "--dir", programs).CombinedOutput(); err != nil {
			return fmt.Errorf("making the folder: %w: %s", err, out)
		}
	}
	env := environmentOn(programs)
	if _, err := env.Start(); err != nil {
		return err
	}
	if err := env.Stop(); err != nil {
		return err
	}

	env = environmentOn(programs)
	began := time.Now()
	if _, err := env.Start(); err != nil {
		return err
	}
	b.record(folderStart, milliseconds(time.Since(began)))
	record := func(m measure, line string) error {
		mib, err := memoryOf(childrenOf(strconv.Itoa(os.Getpid())), line)
		b.record(m, mib)
		return err
	}
	return errors.Join(record(folderMemory, "VmRSS"), use(ctx, env), record(folderUsed, "VmRSS"), record(folderPrivate, "RssAnon"), env.Stop())
}

func environmentOn(programs string) *envtest.Environment {
	log.SetLogger(logr.Discard())
	_ = os.Unsetenv("KUBEBUILDER_ASSETS") // it would override the folder; the name is valid
	env := &envtest.Environment{BinaryAssetsDirectory: programs, UseExistingCluster: new(false)}
	// As for the other trials: nothing is dialled but loopback.
	env.ControlPlane.GetAPIServer().Configure().
		Append("disable-admission-plugins", "MutatingAdmissionWebhook", "ValidatingAdmissionWebhook").
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none")
	return env
}

// use does what a small suite would: it installs a CRD, and makes some objects.
func use(ctx context.Context, env *envtest.Environment) error {
	_, err := envtest.InstallCRDs(env.Config, envtest.CRDInstallOptions{CRDs: []*apiextensionsv1.CustomResourceDefinition{{
		ObjectMeta: metav1.ObjectMeta{Name: "widgets.example.com"},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: "example.com", Scope: apiextensionsv1.NamespaceScoped, Names: apiextensionsv1.CustomResourceDefinitionNames{Kind: "Widget", Plural: "widgets"},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: "v1", Served: true, Storage: true, Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: &apiextensionsv1.JSONSchemaProps{Type: "object"}},
			}},
		},
	}}})
	if err != nil {
		return err
	}
	client, err := kube.NewClient(env.Config)
	for i := 0; i < 100 && err == nil; i++ {
		_, err = kube.For(client, kube.ConfigMaps).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: fmt.Sprint("a", i)}})
	}
	return err
}
