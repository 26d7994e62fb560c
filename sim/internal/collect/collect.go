// Package collect is `miniplane dump`. It only lists, and writes a file of JSON for each kind that a simulation
// needs. It never asks for Secrets: even their metadata can hold their values, and whoever reads the dump stands in for them.
package collect

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/pager"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
)

// needed has the resources that bear on where pods run, and on whether they may go.
var needed = strings.Fields(`nodes pods namespaces services serviceaccounts persistentvolumes persistentvolumeclaims
	replicationcontrollers resourcequotas limitranges deployments.apps replicasets.apps statefulsets.apps daemonsets.apps
	controllerrevisions.apps jobs.batch cronjobs.batch horizontalpodautoscalers.autoscaling poddisruptionbudgets.policy
	priorityclasses.scheduling.k8s.io runtimeclasses.node.k8s.io storageclasses.storage.k8s.io csinodes.storage.k8s.io
	networkpolicies.networking.k8s.io deviceclasses.resource.k8s.io resourceslices.resource.k8s.io resourceclaims.resource.k8s.io
	resourceclaimtemplates.resource.k8s.io verticalpodautoscalers.autoscaling.k8s.io pods.metrics.k8s.io
	nodegroups.miniplane.dev loads.miniplane.dev podprofiles.miniplane.dev`)

// A collector writes one dump.
type collector struct {
	folder   string
	objects  dynamic.Interface
	metadata metadata.Interface
	status   func(string)
	// owners has the kinds that objects have named as their owner.
	owners sets.Set[schema.GroupKind]
	count  int
}

// A served is a resource in its preferred version.
type served struct {
	schema.GroupVersionResource
	kind string
}

// Take reads a cluster into a folder, which must be new or empty.
func Take(ctx context.Context, config *rest.Config, folder string, status, say func(string)) (err error) {
	if entries, _ := os.ReadDir(folder); len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and two dumps must not be mixed: name another folder", folder)
	}
	c := &collector{folder: folder, status: status, owners: sets.New[schema.GroupKind]()}
	config.WarningHandler = rest.NoWarnings{}
	if c.objects, err = dynamic.NewForConfig(config); err == nil {
		c.metadata, err = metadata.NewForConfig(config)
	}
	if err != nil {
		return err
	}
	resources, err := discover(config, say)
	if err = cmp.Or(err, os.MkdirAll(folder, 0o700)); err != nil {
		return err
	}
	var written []string
	defer func() {
		// Part of a dump would pass for the whole.
		for _, path := range written {
			if err != nil {
				_ = os.Remove(path) // the error that counts is the first
			}
		}
	}()
	for _, owners := range []bool{false, true} {
		for _, r := range resources {
			name := r.GroupResource().String()
			if name == kube.Secrets.Resource || slices.Contains(needed, name) == owners || owners && !c.owners.Has(schema.GroupKind{Group: r.Group, Kind: r.kind}) {
				continue
			}
			path := filepath.Join(folder, url.PathEscape(name)+".json")
			err := outfile.Replace(path, 0o600, func(file *os.File) error { return c.write(ctx, r, owners, file) })
			switch {
			case err == nil:
				written = append(written, path)
			case ctx.Err() != nil, name == "pods", name == "nodes", !apierrors.IsForbidden(err) && !owners && r.Group != metricsv1beta1.GroupName:
				return fmt.Errorf("listing %s: %w", name, err)
			default:
				say(fmt.Sprintf("Left out %s, which can change the answers: %v", name, err))
			}
		}
	}
	say(fmt.Sprintf("Wrote %s of %s to %s, and no Secret.", phrase.Count(c.count, "object"), phrase.Count(len(written), "kind"), folder))
	return nil
}

func discover(config *rest.Config, say func(string)) (resources []served, _ error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	lists, err := client.ServerPreferredResources()
	if discovery.IsGroupDiscoveryFailedError(err) {
		say("Left out what some extensions serve: " + err.Error())
	} else if err != nil {
		return nil, err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list"}}, lists) {
		for _, r := range list.APIResources {
			resources = append(resources, served{schema.FromAPIVersionAndKind(list.GroupVersion, "").GroupVersion().WithResource(r.Name), r.Kind})
		}
	}
	slices.SortFunc(resources, func(a, b served) int { return cmp.Compare(a.String(), b.String()) })
	return resources, nil
}

// write lists a resource page by page. Owners are taken bare, as metadata: their specs may hold passwords, and
// nothing here could act on them.
func (c *collector) write(ctx context.Context, r served, bare bool, file io.Writer) error {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		c.status(fmt.Sprintf("listing %s, after %s", r.GroupResource(), phrase.Count(c.count, "object")))
		if bare {
			return c.metadata.Resource(r.GroupVersionResource).List(ctx, options)
		}
		return c.objects.Resource(r.GroupVersionResource).List(ctx, options)
	})
	pages.PageBufferSize = 0
	out, separator := bufio.NewWriter(file), ""
	head, err := json.Marshal(metav1.TypeMeta{APIVersion: r.GroupVersion().String(), Kind: r.kind + "List"})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, `%s,"items":[`, bytes.TrimSuffix(head, []byte("}")))
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		o, err := meta.Accessor(item)
		if err != nil {
			return err
		}
		c.trim(o, bare)
		item.GetObjectKind().SetGroupVersionKind(r.GroupVersion().WithKind(r.kind))
		text, err := json.Marshal(item)
		fmt.Fprintf(out, "%s\n%s", separator, text)
		separator = ","
		return err
	})
	fmt.Fprintln(out, "\n]}")
	return cmp.Or(err, out.Flush())
}

// trim takes from an object the copies that it has of itself, and notes its owners.
func (c *collector) trim(o metav1.Object, bare bool) {
	annotations := o.GetAnnotations()
	maps.DeleteFunc(annotations, func(key, _ string) bool { return bare || key == corev1.LastAppliedConfigAnnotation })
	o.SetAnnotations(annotations)
	o.SetManagedFields(nil)
	c.count++
	if ref := metav1.GetControllerOf(o); ref != nil && !bare {
		c.owners.Insert(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).GroupKind())
	}
}
