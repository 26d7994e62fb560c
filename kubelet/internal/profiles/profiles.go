// Package profiles follows the cluster's PodProfiles, and makes the objects that they have a container
// create. It asks as the pod's service account, so a profile can do no more than the real program could.
package profiles

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/behaviour"
	"github.com/miniplane/miniplane/internal/model/podstate"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet/internal/host"
)

// retryEvery is how often a running container tries again to make what it was refused.
const retryEvery = 30 * time.Second

// Profiles is a kubelet's view of the PodProfiles.
type Profiles struct {
	r       *runner.Runner
	joined  bool
	pods    kube.CachedClient[*corev1.Pod]
	queue   *runner.Queue
	made    func(pod kube.Key)
	catalog atomic.Pointer[func() *behaviour.Catalog]

	mu   sync.Mutex
	jobs map[kube.Key]map[string]*job // by pod and container
}

// A job is the making of one container's objects.
type job struct {
	pod types.UID
	// version changes with what the container is to make.
	version     string
	tried, done bool
}

// New follows the profiles. changed is called when one changes, after which Started is due again for each
// running container. made is called when a pod's container ceases to be Pending.
func New(r *runner.Runner, h *host.Host, changed func(), made func(pod kube.Key)) *Profiles {
	p := &Profiles{r: r, joined: h.Joined, pods: runner.CachedClient(r, kube.Pods), made: made, jobs: map[kube.Key]map[string]*job{}}
	p.queue = r.Queue(4, p.reconcile)
	cache := runner.CachedClient(r, kube.PodProfiles)
	relist := func() {
		p.catalog.Store(new(sync.OnceValue(func() *behaviour.Catalog { return behaviour.NewCatalog(cache.List()) })))
	}
	relist()
	cache.Observe(func(_, _ metav1.Object) {
		relist()
		changed()
	})
	p.pods.OnChange(func(old, current *corev1.Pod) {
		if current == nil {
			p.forget(old)
		}
	})
	return p
}

// Catalog returns the profiles. It is cheap, and the same until one of them changes.
func (p *Profiles) Catalog() *behaviour.Catalog { return (*p.catalog.Load())() }

// Started has the objects made that a running container's profiles list. It does not block, and does
// nothing if it has been called for the container before and those profiles are the same.
func (p *Profiles) Started(pod *corev1.Pod, container string) {
	version := ""
	for _, profile := range p.creating(pod, container) {
		version += fmt.Sprint(profile.UID, profile.Generation)
	}
	if version == "" {
		return
	}
	key := kube.KeyOf(pod)
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := p.jobs[key][container]; j != nil && j.pod == pod.UID && j.version == version {
		return
	}
	if p.jobs[key] == nil {
		p.jobs[key] = map[string]*job{}
	}
	p.jobs[key][container] = &job{pod: pod.UID, version: version}
	p.queue.Add(key)
}

// Pending reports whether a container has yet to try to make its objects. It must not exit before it has.
func (p *Profiles) Pending(pod *corev1.Pod, container string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := p.jobs[kube.KeyOf(pod)][container]
	return j != nil && j.pod == pod.UID && !j.tried
}

func (p *Profiles) forget(pod *corev1.Pod) {
	key := kube.KeyOf(pod)
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.jobs[key], func(_ string, j *job) bool { return j.pod == pod.UID })
	if len(p.jobs[key]) == 0 {
		delete(p.jobs, key)
	}
}

// creating returns the profiles that have a container create something.
func (p *Profiles) creating(pod *corev1.Pod, container string) []*miniplanev1.PodProfile {
	idle := func(profile *miniplanev1.PodProfile) bool { return len(profile.Spec.Creates) == 0 }
	all := p.Catalog().For(pod)
	if !slices.ContainsFunc(all, func(profile *miniplanev1.PodProfile) bool { return !idle(profile) }) {
		return nil
	}
	spec := containerOf(pod, container)
	if spec == nil {
		return nil
	}
	return slices.DeleteFunc(behaviour.Matching(all, pod, spec), idle)
}

// containerOf finds no ephemeral container: one that is added to debug a pod is not its program.
func containerOf(pod *corev1.Pod, name string) *corev1.Container {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
			return &containers[i]
		}
	}
	return nil
}

func (p *Profiles) reconcile(ctx context.Context, key kube.Key) (again time.Duration, err error) {
	pod, exists := p.pods.Get(key)
	p.mu.Lock()
	if !exists {
		delete(p.jobs, key)
	}
	jobs := maps.Clone(p.jobs[key])
	p.mu.Unlock()
	for _, container := range slices.Sorted(maps.Keys(jobs)) {
		j := jobs[container] // only this queue changes it
		if j.pod != pod.UID || j.done || j.tried && ended(pod, container) {
			continue
		}
		refusals, failure := p.create(ctx, pod, container)
		if failure != nil {
			err = errors.Join(err, failure)
			continue
		}
		for _, refusal := range refusals {
			p.r.Warning(runner.Reference(kube.Pods, pod), behaviour.ReasonCreateFailed, refusal)
			again = retryEvery
		}
		p.mu.Lock()
		j.tried, j.done = true, len(refusals) == 0
		p.mu.Unlock()
		p.made(key)
	}
	return again, err
}

// ended reports whether a container has exited, and does not wait to start again.
func ended(pod *corev1.Pod, container string) bool {
	return podstate.Terminal(pod) || slices.ContainsFunc(slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses),
		func(s corev1.ContainerStatus) bool { return s.Name == container && s.State.Terminated != nil })
}
