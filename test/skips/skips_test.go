package skips

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const day = 24 * time.Hour

// metric sums the series of one of the cluster's own metrics.
func metric(s stage.Stage, name string) (sum float64) {
	for line := range strings.Lines(string(testkit.Must(s.Client.Bytes(s.T.Context(), kube.Request{Path: "/metrics"}))(s.T))) {
		if strings.HasPrefix(line, name) {
			sum += testkit.Must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64))(s.T)
		}
	}
	return sum
}

func shop(points string) string {
	app := stage.App{Name: "shop", Container: "resources: {requests: {cpu: 200m}}"}
	return app.As("Deployment") + app.Load(points) + autoscaler
}

var autoscaler = stage.Object("autoscaling/v2", "HorizontalPodAutoscaler", "shop", "spec: {maxReplicas: 10, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}}")

const flat = "{at: 0s, cpu: 700m, memory: 50Mi}"

func lease(on testkit.Target) *coordinationv1.Lease {
	return testkit.Get(on, kube.Leases, corev1.NamespaceNodeLease, "node-1")
}

func leases(s stage.Stage, from string) watch.Interface {
	client := testkit.Must(kubernetes.NewForConfig(s.Config))(s.T)
	w := testkit.Must(client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Watch(s.T.Context(), metav1.ListOptions{FieldSelector: "metadata.name=node-1", ResourceVersion: from}))(s.T)
	s.T.Cleanup(w.Stop)
	return w
}

// wantRenewals reads a watch up to the last tick, and wants one renewal for each since a time.
func wantRenewals(s stage.Stage, w watch.Interface, since time.Time) {
	s.T.Helper()
	for want := since.Truncate(machine.RenewEvery).Add(machine.RenewEvery); !want.After(s.Now()); want = want.Add(machine.RenewEvery) {
		if got, _ := (<-w.ResultChan()).Object.(*coordinationv1.Lease); got == nil || !got.Spec.RenewTime.Time.Equal(want) {
			s.T.Fatalf("in place of the renewal at %s came %v", want, got)
		}
	}
}

func TestAQuietWeekCostsNoWriteAndNoReconcileForEachNodeOrAutoscaler(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 30})
	s.Apply(shop(flat))
	s.Skip(2 * time.Hour)
	revision, reconciles := metric(s, "miniplane_store_revision"), metric(s, "miniplane_reconciles_total")
	s.Skip(7*day + 7*time.Second)
	if writes, runs := metric(s, "miniplane_store_revision")-revision, metric(s, "miniplane_reconciles_total")-reconciles; writes > 10 || runs > 10 || reconciles == 0 {
		t.Errorf("it took %v writes and %v reconciles, after %v", writes, runs, reconciles)
	}
	for _, l := range testkit.List(s, kube.Leases, corev1.NamespaceNodeLease, "") {
		s.Want("age of a Lease", s.Now().Sub(l.Spec.RenewTime.Time), "7s")
	}
	for _, node := range stage.All(s, kube.Nodes) {
		s.Want("age of a status", s.Now().Sub(node.Status.Conditions[0].LastHeartbeatTime.Time), "7s")
	}
}

func TestAWatchIsSentEachRenewalFromWhereItBegins(t *testing.T) {
	s := stage.New(t)
	s.Skip(day + 3*time.Second)
	began := s.Now()
	w := leases(s, lease(s).ResourceVersion)
	s.Skip(10 * time.Minute)
	wantRenewals(s, w, began)
}

func TestAWatchFromBeforeASkipIsSentEachRenewalToo(t *testing.T) {
	s := stage.New(t)
	began, from := s.Now(), lease(s).ResourceVersion
	s.Skip(time.Hour)
	wantRenewals(s, leases(s, from), began)
}

func TestAWatchThatBeginsInASkipMissesNoRenewalAfterItsFirst(t *testing.T) {
	s := stage.New(t)
	s.Apply(shop("{at: 0s, cpu: 100m}, {at: 8760h, cpu: 101m}")) // which keeps the skip at work
	ctx, cancel := context.WithCancel(t.Context())
	began, ended := s.Now(), make(chan error)
	go func() { ended <- s.Cluster.Cluster.Skip(ctx, 365*day) }()
	testkit.Eventually(t, func() error {
		if s.Now().Sub(began) < time.Hour {
			return fmt.Errorf("it is %s", s.Now())
		}
		return nil
	})
	before := s.Now()
	w := leases(s, "")
	last := (<-w.ResultChan()).Object.(*coordinationv1.Lease).Spec.RenewTime.Time
	if before.Sub(last) > machine.RenewEvery {
		t.Errorf("at %s the Lease was of %s", before, last)
	}
	for range 50 {
		next := (<-w.ResultChan()).Object.(*coordinationv1.Lease).Spec.RenewTime.Time
		s.Want("pause between two renewals", next.Sub(last), "10s")
		last = next
	}
	cancel()
	<-ended
}

func TestANodeThatFailsAfterAQuietDayIsMissedAtTheSameSecond(t *testing.T) {
	s := stage.New(t)
	s.Skip(day + 7*time.Minute + 9*time.Second)
	failed := s.Now()
	s.Fail(miniplanev1.FaultDown, "node-1")
	s.Skip(day)
	s.Want("last renewal", failed.Sub(lease(s).Spec.RenewTime.Time), "9s")
	for _, c := range stage.Get(s, kube.Nodes, "node-1").Status.Conditions {
		if c.Type == corev1.NodeReady {
			s.Want("Ready", fmt.Sprint(c.Status, " ", c.LastTransitionTime.Sub(failed), " ", failed.Sub(c.LastHeartbeatTime.Time)), "Unknown 46s 2m9s")
		}
	}
}

func TestWhatRefusesHeartbeatsIsNotPassedBy(t *testing.T) {
	const rules = `[{apiGroups: ["*"], apiVersions: ["*"], operations: [UPDATE], resources: [leases, nodes/status]}]`
	const group = "admissionregistration.k8s.io/v1"
	for name, manifest := range map[string]string{
		"a fault": stage.Object("miniplane.dev/v1", "APIFault", "a", `spec: {users: ["system:miniplane:kubelet"], status: 500, resources: [leases, nodes/status]}`),
		"a policy": stage.Object(group, "ValidatingAdmissionPolicy", "a", `spec: {matchConstraints: {resourceRules: `+rules+`}, validations: [{expression: "request.userInfo.username != 'system:miniplane:kubelet'"}]}`) +
			stage.Object(group, "ValidatingAdmissionPolicyBinding", "a", "spec: {policyName: a, validationActions: [Deny]}"),
		"a webhook": stage.Object(group, "ValidatingWebhookConfiguration", "a", `webhooks: [{name: a.example.com, sideEffects: None, admissionReviewVersions: [v1],
			clientConfig: {service: {namespace: default, name: missing}}, matchConditions: [{name: a, expression: "request.userInfo.username == 'system:miniplane:kubelet'"}], rules: `+rules+`}]`),
	} {
		t.Run(name, func(t *testing.T) {
			s := stage.New(t)
			s.Skip(day)
			began := s.Now()
			s.Apply(manifest)
			s.Skip(2 * time.Minute)
			s.Want("last renewal", lease(s).Spec.RenewTime.Sub(began), "0s")
			s.Want("Ready", machine.Ready(stage.Get(s, kube.Nodes, "node-1")), "false")
		})
	}
}

func TestALeaseThatIsDeletedIsMadeAgainOnTheNextTick(t *testing.T) {
	s := stage.New(t)
	s.Skip(day + time.Second)
	deleted := s.Now()
	testkit.Delete(s, kube.Leases, corev1.NamespaceNodeLease, "node-1", metav1.DeleteOptions{})
	s.Skip(day)
	s.Want("made", lease(s).CreationTimestamp.Sub(deleted), "9s")
	s.Want("Ready", machine.Ready(stage.Get(s, kube.Nodes, "node-1")), "true")
}

func TestOnARunningClockHeartbeatsGoOnByThemselvesAfterASkip(t *testing.T) {
	s := stage.Stage{Cluster: testkit.StartLive(t, cluster.Options{Nodes: 20})}
	s.Skip(day)
	revision := metric(s, "miniplane_store_revision")
	testkit.Eventually(t, func() error {
		if writes := metric(s, "miniplane_store_revision") - revision; writes < 40 {
			return fmt.Errorf("there have been %v writes", writes)
		}
		return nil
	})
}

func TestASnapshotCollectsWhatIsOwed(t *testing.T) {
	s := stage.With(t, cluster.Options{Nodes: 20})
	s.Skip(day)
	revision := metric(s, "miniplane_store_revision")
	testkit.Must(s.Client.Bytes(t.Context(), kube.Request{Path: controlapi.PathSnapshot}))(t)
	if writes := metric(s, "miniplane_store_revision") - revision; writes < 42 {
		t.Errorf("it took %v writes, for 21 Leases and 21 statuses", writes)
	}
}

func TestARestingAutoscalerActsOnTheNextTickAndWaitsOutItsWindow(t *testing.T) {
	s := stage.New(t)
	s.Apply(shop(flat))
	s.Skip(day + 2*time.Second)
	size := func() int32 { return *stage.Get(s, kube.Deployments, "shop").Spec.Replicas }
	before := size()
	s.Apply(stage.App{Name: "shop"}.Load("{at: 0s, cpu: 100m}"))
	s.Skip(5*time.Minute + 13*time.Second)
	s.Want("size within the window", size(), fmt.Sprint(before))
	s.Skip(time.Second)
	s.Want("size after it", size(), "1")

	s.Skip(day)
	s.Simulate(s.Pods("shop")[0].Name, "cpu", "500m")
	s.Skip(15 * time.Second)
	s.Want("size for more usage", size(), "4")
}

func TestTheTraceKeepsEachReadingOfALongSkipInWhichFewChange(t *testing.T) {
	s := stage.New(t)
	s.Apply(shop("{at: 0s, cpu: 10m}, {at: 10m, cpu: 130m}"))
	s.Skip(365 * day)
	if got := strings.Count(s.Minictl("trace", "hpa/shop"), "currentMetrics"); got < 40 {
		t.Errorf("it has %d of the 40 readings", got)
	}
}

func TestReadingsThatAreTooManyForTheTraceAreOwedAndCurrentWhenRead(t *testing.T) {
	const ticks = 20_000
	s := stage.New(t)
	// The reading grows by 1m on each tick, and is far below its target.
	app := stage.App{Name: "shop", Container: "resources: {requests: {cpu: 1000}}"}
	s.Apply(stage.Object("miniplane.dev/v1", "NodeGroup", "large", "spec: {replicas: 1, template: {capacity: {cpu: 2000}}}") + app.As("Deployment") +
		app.Load("{at: 0s, cpu: 0}, {at: 1500000s, cpu: 100}") + autoscaler)
	from := stage.Get(s, kube.HorizontalPodAutoscalers, "shop").ResourceVersion
	ctx, cancel := context.WithCancel(t.Context())
	defer s.Cluster.Cluster.Clock().AfterFunc(ticks*15*time.Second+5*time.Second, cancel).Stop()
	revision := metric(s, "miniplane_store_revision")
	s.WantError(s.Cluster.Cluster.Skip(ctx, 365*day), "canceled")
	s.Skip(0)
	if writes := metric(s, "miniplane_store_revision") - revision; writes > ticks*0.9 {
		t.Errorf("it took %v writes", writes)
	}
	reading := stage.Get(s, kube.HorizontalPodAutoscalers, "shop").Status.CurrentMetrics[0].Resource.Current.AverageValue
	s.Want("reading", reading, "20001m")
	s.WantError(kube.For(s.Client, kube.HorizontalPodAutoscalers).Watch(t.Context(), "", metav1.ListOptions{ResourceVersion: from}, nil), "too old resource version")
}

func TestAWatchThatWouldMissRenewalsExpires(t *testing.T) {
	s := stage.New(t)
	from := lease(s).ResourceVersion
	s.Skip(time.Minute)
	began, latest := s.Now(), lease(s).ResourceVersion
	s.Skip(time.Minute)
	s.WantError(kube.For(s.Client, kube.Leases).Watch(t.Context(), "", metav1.ListOptions{ResourceVersion: from}, nil), "too old resource version")
	wantRenewals(s, leases(s, latest), began)
}
