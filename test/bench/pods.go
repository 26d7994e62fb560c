package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"runtime/debug"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	namespace = "bench"
	// replicas is the size of each Deployment.
	replicas = 100
)

func podSpec() corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: "registry.example/app:1",
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("128Mi")}},
	}}}
}

func deployment(name string, spread bool) *appsv1.Deployment {
	labels := map[string]string{"app": name}
	selector := &metav1.LabelSelector{MatchLabels: labels}
	spec := podSpec()
	if spread {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{LabelSelector: selector, TopologyKey: corev1.LabelHostname}},
		}}
		spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector,
		}}
	}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(replicas)), Selector: selector, Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: spec},
		},
	}
}

// until watches objects, calls act once the watch is up, and returns how long it then took for done to hold.
func until[T kube.Object](ctx context.Context, r kube.Resource[T], namespace string, options metav1.ListOptions, act func() error, done func(watch.EventType, T) bool) (time.Duration, error) {
	watching, end := context.WithTimeout(ctx, longestWait)
	defer end()
	var began, finished time.Time
	acted := make(chan error, 1)
	handle := func(eventType watch.EventType, o T) {
		options.ResourceVersion = o.GetResourceVersion()
		if eventType == watch.Bookmark && began.IsZero() && kube.IsInitialEventsEnd(o) {
			began = time.Now()
			go func() {
				err := act()
				acted <- err
				if err != nil {
					end()
				}
			}()
		} else if eventType != watch.Bookmark && finished.IsZero() && done(eventType, o) {
			finished = time.Now()
			end()
		}
	}
	var err error
	for err == nil { // a server may end a watch at any time
		err = r.Watch(watching, namespace, options, handle)
	}
	if !began.IsZero() {
		if failure := <-acted; failure != nil {
			return 0, failure
		}
	}
	if finished.IsZero() {
		return 0, err
	}
	return finished.Sub(began), nil
}

// rollOut creates Deployments, and returns how long it took until all their pods were Ready.
func (t *target) rollOut(ctx context.Context, prefix string, count int, spread bool) (time.Duration, error) {
	return t.rollOutThese(ctx, deploymentsOf(prefix, count, spread))
}

func deploymentsOf(prefix string, count int, spread bool) []*appsv1.Deployment {
	wanted := make([]*appsv1.Deployment, count)
	for i := range wanted {
		wanted[i] = deployment(fmt.Sprint(prefix, "-", i), spread)
	}
	return wanted
}

func (t *target) rollOutThese(ctx context.Context, wanted []*appsv1.Deployment) (time.Duration, error) {
	api, waiting := kube.For(t.client, kube.Deployments), map[string]bool{}
	for _, d := range wanted {
		waiting[d.Name] = true
	}
	return until(ctx, api, namespace, metav1.ListOptions{}, func() error {
		return runner.Parallel(wanted, func(d *appsv1.Deployment) error {
			_, err := api.Create(ctx, d)
			return err
		})
	}, func(_ watch.EventType, d *appsv1.Deployment) bool {
		if d.Status.ReadyReplicas == *d.Spec.Replicas {
			delete(waiting, d.Name)
		}
		return len(waiting) == 0
	})
}

// checkPods makes sure that the work was done: each pod is Ready, on a node, with an address of its own.
func (t *target) checkPods(ctx context.Context, want int, apart bool) ([]*corev1.Pod, error) {
	pods, err := kube.For(t.client, kube.Pods).List(ctx, namespace, metav1.ListOptions{})
	if err != nil {
		return nil, err
	} else if len(pods) != want {
		return nil, fmt.Errorf("there are %d pods, not %d", len(pods), want)
	}
	seen := map[string]bool{}
	for _, pod := range pods {
		place := pod.Labels["app"] + " on " + pod.Spec.NodeName
		if !podstate.Ready(pod) || pod.Spec.NodeName == "" || pod.Status.PodIP == "" || seen[pod.Status.PodIP] || apart && seen[place] {
			return nil, fmt.Errorf("pod %s is not Ready in a place and at an address of its own", pod.Name)
		}
		seen[pod.Status.PodIP], seen[place] = true, true
	}
	return pods, nil
}

// storedEvents waits until so many pods have their Events and none has been added for a second, and returns how
// many there are and, to a tenth of a second, since when.
func (t *target) storedEvents(ctx context.Context, pods int) (count int64, since time.Time, err error) {
	err = poll(ctx, time.Second/10, func() (bool, error) {
		page, err := kube.JSON[metav1.PartialObjectMetadataList](ctx, t.client, kube.Request{
			Path: kube.Events.Path(kube.Key{Namespace: namespace}), Query: url.Values{"limit": {"1"}},
		})
		before := count
		if page.RemainingItemCount != nil {
			count = 1 + *page.RemainingItemCount
		}
		if count != before {
			since = time.Now()
		}
		// Upstream may drop some.
		return time.Since(since) >= time.Second && (count >= 4*int64(pods) || t.side == upstream), err
	})
	if err != nil || t.side != ours {
		return count, since, err
	}
	metrics, err := t.client.Bytes(ctx, kube.Request{Path: "/metrics"})
	if err == nil && !bytes.Contains(metrics, []byte("\nminiplane_events_dropped_total 0\n")) {
		err = errors.New("Events were dropped")
	}
	return count, since, err
}

// startPod creates a pod, and returns how long it took to be Ready. With insist it asks until the
// cluster takes the pod.
func (t *target) startPod(ctx context.Context, namespace, name string, insist bool) (time.Duration, error) {
	api := kube.For(t.client, kube.Pods)
	return until(ctx, api, namespace, metav1.ListOptions{FieldSelector: "metadata.name=" + name}, func() error {
		return poll(ctx, 5*time.Millisecond, func() (bool, error) {
			_, err := api.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: podSpec()})
			if err != nil && insist {
				return false, nil
			}
			return true, err
		})
	}, func(_ watch.EventType, pod *corev1.Pod) bool { return podstate.Ready(pod) })
}

// startPods starts pods one after the other, and returns their times in milliseconds, sorted.
func (t *target) startPods(ctx context.Context, namespace string, count int) ([]float64, error) {
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // or the slowest times would be this program's own pauses
	times := make([]float64, count)
	for i := range times {
		took, err := t.startPod(ctx, namespace, fmt.Sprint("single-", i), false)
		if err != nil {
			return nil, err
		}
		times[i] = milliseconds(took)
	}
	slices.Sort(times)
	return times, nil
}

func milliseconds(d time.Duration) float64 { return 1000 * d.Seconds() }

func percentile(sorted []float64, p int) float64 { return sorted[(len(sorted)*p+99)/100-1] }
