package insight

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func fillJournal(c *testkit.Cluster, megabytes int) {
	for i := range megabytes {
		testkit.Create(c, kube.ConfigMaps, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: fmt.Sprint("big-", i)}, Data: map[string]string{"a": strings.Repeat("a", 1e6)},
		})
	}
}

// What the page shows of a revision is what a list gave at that revision, whether it was open then or not.
func TestThePastIsWhatWasListedThen(t *testing.T) {
	t.Parallel()
	c := testkit.Start(t, cluster.Options{})
	early, random, listed := servePage(c), rand.New(rand.NewPCG(3, 4)), map[string]map[string]string{}
	c.Apply(stage.App{Name: "old", Spec: "replicas: 4"}.As("Deployment"))
	fillJournal(c, 18)
	for range 30 {
		switch name := fmt.Sprint("node-", 1+random.IntN(2)); random.IntN(5) {
		case 0, 1:
			c.Apply(stage.App{Name: []string{"old", "new"}[random.IntN(2)], Spec: fmt.Sprint("replicas: ", random.IntN(7))}.As("Deployment"))
		case 2:
			c.Minictl("node", "fail", name)
		case 3:
			c.Minictl("node", "recover", name)
		}
		c.Skip(time.Duration(random.IntN(400)) * time.Second)
		list := testkit.Must(kube.JSON[corev1.PodList](t.Context(), c.Client, kube.Request{Path: kube.Pods.Path(kube.Key{})}))(t)
		listed[list.ResourceVersion] = map[string]string{}
		for _, pod := range list.Items {
			listed[list.ResourceVersion][pod.Name] = pod.Spec.NodeName + " " + pod.ResourceVersion
		}
	}
	for _, page := range []string{early, servePage(c)} {
		for revision, want := range listed {
			testkit.Eventually(t, func() error {
				var overview struct {
					Topology struct {
						Nodes []struct {
							Name string
							Pods struct{ Items []struct{ Name string } }
						}
					}
				}
				err, got := ask(page, "overview?at="+revision, &overview), map[string]string{}
				for _, node := range overview.Topology.Nodes {
					for _, pod := range node.Pods.Items {
						var text string
						err = cmp.Or(err, ask(page, "yaml?kind=Pod&namespace=default&name="+pod.Name+"&at="+revision, &text))
						_, version, _ := strings.Cut(text, `resourceVersion: "`)
						version, _, _ = strings.Cut(version, `"`)
						got[pod.Name] = node.Name + " " + version
					}
				}
				if err != nil || !maps.Equal(got, want) {
					return fmt.Errorf("at %s: got %v (%w), want %v", revision, got, err, want)
				}
				return nil
			})
		}
	}
}

func TestHeartbeatsDoNotPushAnOutageOutOfTheJournal(t *testing.T) {
	c := given(t)
	c.Minictl("node", "fail", "node-1")
	before := testkit.Get(c, kube.Nodes, "", "node-2")
	c.Skip(time.Hour)
	after := testkit.Get(c, kube.Nodes, "", "node-2")
	writes := testkit.Must(controlapi.Trace(t.Context(), c.Client, controlapi.TraceQuery{After: testkit.Must(strconv.ParseInt(before.ResourceVersion, 10, 64))(t)}))(t)
	wrote := func(node string) bool {
		return slices.ContainsFunc(writes, func(w controlapi.Write) bool { return w.Name == node })
	}
	if after.ResourceVersion == before.ResourceVersion || wrote("node-2") || !wrote("node-1") {
		t.Errorf("node-2 went from version %s to %s, and the journal has %+v", before.ResourceVersion, after.ResourceVersion, writes)
	}
}

func TestAReaderThatFallsBehindTheJournalGetsANewRound(t *testing.T) {
	c := given(t, stage.Object("v1", "Secret", "key", "stringData: {a: open-sesame}"), stage.Object("v1", "ConfigMap", "gone", "data: {}"))
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var rounds int
	var stalled, known bool
	objects := map[string]bool{}
	err := controlapi.FollowJournal(ctx, c.Client, func(line controlapi.JournalLine) {
		switch v := line.Version; {
		case line.Start != nil:
			rounds++
			clear(objects)
		case v != nil:
			objects[v.Resource+"/"+v.Name], known = !v.Removed, known || v.Known
			if strings.Contains(string(v.Object), "open-sesame") {
				t.Errorf("%s came with its value", v.Name)
			}
		case line.Reached != nil && !stalled:
			// These are sent whole, and so many fill the connection's buffers and then the journal.
			stalled = true
			for i := range 60 {
				testkit.Create(c, kube.ControllerRevisions, &appsv1.ControllerRevision{
					ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("big-", i)}, Data: runtime.RawExtension{Raw: []byte(`{"a":"` + strings.Repeat("a", 1e6) + `"}`)},
				})
				if i == 35 {
					testkit.Delete(c, kube.ConfigMaps, "default", "gone", metav1.DeleteOptions{})
				}
			}
		case line.Reached != nil && objects["controllerrevisions.apps/big-59"]:
			stop()
		}
	})
	if ctx.Err() == nil || rounds < 2 || !known || objects["configmaps/gone"] || !objects["secrets/key"] || !objects["controllerrevisions.apps/big-35"] {
		t.Errorf("after %d rounds, with known %t and the end %v, it has %v", rounds, known, err, objects)
	}
}

func TestAPastObjectIsOnlyForThoseWhoMayGetIt(t *testing.T) {
	c := given(t, namespace("shop"), stage.Object("v1", "ConfigMap", "a", "data: {v: private}"), stage.InNamespace("shop", stage.Object("v1", "ConfigMap", "a", "data: {v: first}")))
	c.Minictl("create", "rolebinding", "ann", "-n", "shop", "--clusterrole=view", "--user=ann")
	then := testkit.Get(c, kube.RoleBindings, "shop", "ann").ResourceVersion
	c.Apply(stage.InNamespace("shop", manifest(stage.Object("v1", "ConfigMap", "a", "data: {v: second}"), stage.Object("v1", "ConfigMap", "b", "data: {}"))))
	config := rest.CopyConfig(c.Config)
	config.Impersonate.UserName = "ann"
	ann := testkit.Must(kube.NewClient(config))(t)
	get := func(resource, namespace, name, revision string) (corev1.ConfigMap, error) {
		return kube.JSON[corev1.ConfigMap](t.Context(), ann, kube.Request{
			Path: controlapi.PathPastObject, Query: url.Values{"resource": {resource}, "namespace": {namespace}, "name": {name}, "revision": {revision}},
		})
	}
	if got, err := get("configmaps", "shop", "a", then); err != nil || got.Data["v"] != "first" {
		t.Errorf("got %v, %v", got.Data, err)
	}
	for _, tc := range []struct {
		resource, namespace, name, revision string
		want                                func(error) bool
	}{
		{"configmaps", "shop", "b", then, apierrors.IsNotFound},
		{"configmaps", "default", "a", then, apierrors.IsForbidden},
		{"configmaps", "", "default/a", then, apierrors.IsForbidden},
		{"secrets", "shop", "a", then, apierrors.IsForbidden},
		{"nodes", "shop", "node-1", then, apierrors.IsForbidden},
		{"namespaces", "shop", "default", then, apierrors.IsForbidden},
		{"configmaps", "shop", "a", "soon", apierrors.IsBadRequest},
	} {
		if _, err := get(tc.resource, tc.namespace, tc.name, tc.revision); !tc.want(err) {
			t.Errorf("%s %s/%s at %s: %v", tc.resource, tc.namespace, tc.name, tc.revision, err)
		}
	}
	fillJournal(c, 18)
	if _, err := get("configmaps", "shop", "a", then); !apierrors.IsResourceExpired(err) {
		t.Errorf("before the journal's floor: %v", err)
	}
}
