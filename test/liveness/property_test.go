package liveness

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

var seeds = flag.Uint64("seeds", 6, "how many random stories the property test plays")

// A story is a cluster to which random things happen. A wait that hangs, or a start that fails,
// fails the test through the stage.
type story struct {
	stage.Stage
	dice
	options cluster.Options
	jobs    int
}

func TestNoStoryOfWorkloadsFaultsSkipsAndRestartsWedgesACluster(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed+1), func(t *testing.T) {
			var log stage.ErrorLog
			s := &story{dice: dice{rand.New(rand.NewPCG(seed, 0))}, options: cluster.Options{Seed: seed + 1, DataDir: t.TempDir(), Logger: log.Logger()}}
			s.Stage = stage.With(t, s.options)
			s.Apply(stage.Object("scheduling.k8s.io/v1", "PriorityClass", "high", "value: 100"))
			steps := []func(){s.apply, s.apply, s.apply, s.skip, s.skip, s.harmNode, s.remove, s.forgeStatus, s.forgeStatus, s.restart}
			for range 40 {
				steps[s.IntN(len(steps))]()
			}
			s.restart()
			s.wantAlive()
			for line := range strings.Lines(log.String()) {
				if strings.Contains(line, "panic") || strings.Contains(line, "never comes to rest") {
					t.Error(line)
				}
			}
		})
	}
}

func (s *story) apply() {
	name := s.of("d1", "d2", "s1", "s2", "n1", "r1", "c1", "j")
	if name == "j" { // a Job's template can't change
		s.jobs++
		name = fmt.Sprint("j", s.jobs)
	}
	manifest := s.workload(name)
	s.T.Log(manifest)
	s.Apply(manifest)
}

func (s *story) skip() {
	d := []time.Duration{time.Second, time.Minute, 7 * time.Minute}[s.IntN(3)]
	s.T.Log("skip", d)
	want := s.Now().Add(d)
	s.Skip(d)
	s.Want("the time after a skip", s.Now(), want.String())
}

func (s *story) harmNode() {
	name, harm := s.node(), s.of("", "", "down", "partition", "not-ready", "memory-pressure", "taint", "taint", "cordon")
	s.T.Logf("%s: %q", name, harm)
	stage.Change(s.Stage, kube.Nodes, name, func(node *corev1.Node) {
		switch harm {
		case "":
			node.Spec.Taints, node.Spec.Unschedulable = nil, false
			stage.Annotate(&node.ObjectMeta, miniplanev1.AnnotationFault, "")
		case "taint":
			node.Spec.Taints = []corev1.Taint{{Key: "out", Effect: corev1.TaintEffectNoExecute}}
		case "cordon":
			node.Spec.Unschedulable = true
		default:
			stage.Annotate(&node.ObjectMeta, miniplanev1.AnnotationFault, harm)
		}
	})
}

func (s *story) remove() {
	removals := []func(){
		func() { removeOne(s, kube.Pods) }, func() { removeOne(s, kube.Deployments) }, func() { removeOne(s, kube.StatefulSets) },
		func() { removeOne(s, kube.ReplicaSets) }, func() { removeOne(s, kube.Jobs) }, func() { removeOne(s, kube.PersistentVolumeClaims) },
	}
	removals[s.IntN(len(removals))]()
}

func removeOne[T kube.Object](s *story, kind kube.Kind[T]) {
	if all := stage.All(s.Stage, kind); len(all) > 0 {
		name, policy := all[s.IntN(len(all))].GetName(), s.of("Background", "Foreground", "Orphan")
		s.T.Log("delete", kind.Name, name, policy)
		stage.Remove(s.Stage, kind, name, metav1.DeletionPropagation(policy))
	}
}

func (s *story) forgeStatus() {
	forgeries := []func(){
		func() { forge(s, kube.Pods) }, func() { forge(s, kube.Pods) }, func() { forge(s, kube.Pods) }, func() { forge(s, kube.Nodes) },
		func() { forge(s, kube.Deployments) }, func() { forge(s, kube.StatefulSets) }, func() { forge(s, kube.ReplicaSets) },
		func() { forge(s, kube.DaemonSets) }, func() { forge(s, kube.Jobs) }, func() { forge(s, kube.CronJobs) },
		func() { forge(s, kube.PersistentVolumeClaims) }, func() { forge(s, kube.PersistentVolumes) },
		func() { forge(s, kube.HorizontalPodAutoscalers) }, func() { forge(s, kube.VerticalPodAutoscalers) },
		func() { forge(s, kube.PodDisruptionBudgets) }, func() { forge(s, kube.ResourceQuotas) },
	}
	for range 4 {
		forgeries[s.IntN(len(forgeries))]()
	}
}

// forge writes nonsense into one field of a status, as a user's test or operator may.
func forge[T kube.Object](s *story, kind kube.Kind[T]) {
	all := stage.All(s.Stage, kind)
	if len(all) == 0 {
		return
	}
	o := all[s.IntN(len(all))]
	field, path := s.descend(reflect.ValueOf(o).Elem().FieldByName("Status"), "status")
	randfill.NewWithSeed(s.Int64()).NilChance(0.4).NumElements(0, 2).Funcs(
		func(n *int32, c randfill.Continue) { *n = []int32{-1, 0, 1, 1<<31 - 1}[c.Intn(4)] },
		func(n *int64, c randfill.Continue) { *n = []int64{-1, 0, 1, 1<<63 - 1}[c.Intn(4)] },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewQuantity(int64(c.Intn(3)-1), resource.DecimalSI)
		},
		func(t *metav1.Time, c randfill.Continue) {
			t.Time = s.Now().Add(time.Duration(c.Intn(3)-1) * time.Hour)
		},
		func(text *string, c randfill.Continue) { *text = []string{"", "main", "x", "3-1"}[c.Intn(4)] },
	).Fill(field.Addr().Interface())
	s.T.Logf("forge %s %s %s: %+v", kind.Name, o.GetName(), path, reflect.Indirect(field))
	if _, err := kube.For(s.Client, kind).Update(s.T.Context(), o, "status"); !apierrors.IsInvalid(err) && !apierrors.IsForbidden(err) {
		testkit.Check(s.T, err)
	}
	s.Settle()
}

// descend picks a value somewhere inside another.
func (s *story) descend(v reflect.Value, path string) (reflect.Value, string) {
	switch stop := path != "status" && s.IntN(4) == 0; {
	case stop:
	case v.Kind() == reflect.Pointer && !v.IsNil():
		return s.descend(v.Elem(), path)
	case v.Kind() == reflect.Slice && v.Len() > 0:
		return s.descend(v.Index(s.IntN(v.Len())), path+"[]")
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[metav1.Time]() && v.Type() != reflect.TypeFor[resource.Quantity]():
		i := s.IntN(v.NumField())
		return s.descend(v.Field(i), path+"."+v.Type().Field(i).Name)
	}
	return v, path
}

func (s *story) restart() {
	s.T.Log("restart")
	before := s.Now()
	s.Cluster.Cluster.Stop()
	s.Stage = stage.Start(s.T, s.options)
	s.Want("the time after a restart", s.Now(), before.String())
}

// wantAlive checks that a new workload still runs, in a namespace and on a node of its own.
func (s *story) wantAlive() {
	s.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: last}}`)
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: last}, spec: {taints: [{key: last, effect: NoSchedule}]}}`)
	app := stage.App{Name: "last", PodSpec: "priorityClassName: system-cluster-critical, tolerations: [{key: last, operator: Exists}], nodeSelector: {kubernetes.io/hostname: last}"}
	s.Apply(strings.Replace(app.As("Deployment"), "{name: last}", "{name: last, namespace: last}", 1))
	s.Skip(time.Minute)
	s.Want("ready pods of a new Deployment", stage.Count(testkit.List(s.Stage, kube.Pods, "last", ""), stage.Ready), "1")
}
