package vpa

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

const reasonOOM = "OOMKilled"

// oomKill is a container running out of memory.
type oomKill struct {
	pod       types.UID
	container string
	at        time.Time
	request   int64
}

// killsBetween returns the kills that one change to a pod shows.
func killsBetween(old, pod *corev1.Pod, now time.Time) (kills []oomKill) {
	evicted := pod.Status.Reason == "Evicted" && old.Status.Reason != "Evicted" && strings.Contains(pod.Status.Message, "low on resource: memory")
	for _, container := range pod.Spec.Containers {
		k := oomKill{pod: pod.UID, container: container.Name, at: now, request: container.Resources.Requests.Memory().Value()}
		was := statusOf(old, container.Name)
		is := statusOf(pod, container.Name)
		if was.Resources != nil { // what it ran with, should a resize be under way
			k.request = was.Resources.Requests.Memory().Value()
		}
		if exit := lastKill(is); exit != nil && (lastKill(was) == nil || exit.ContainerID != lastKill(was).ContainerID || !exit.FinishedAt.Equal(&lastKill(was).FinishedAt)) {
			k.at = exit.FinishedAt.Time
		} else if !evicted {
			continue
		}
		kills = append(kills, k)
	}
	return kills
}

func statusOf(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// lastKill returns a container's latest exit, if that was for want of memory.
func lastKill(status corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if exit := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated); exit != nil && exit.Reason == reasonOOM {
		return exit
	}
	return nil
}

// pendingKills holds the kills that each autoscaler's recommendation does not show yet. They are noted as
// they happen, since the pod may be gone by the next pass.
type pendingKills struct {
	mu    sync.Mutex
	kills map[types.UID][]oomKill
}

func (in *pendingKills) put(autoscaler types.UID, kills []oomKill) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.kills == nil {
		in.kills = map[types.UID][]oomKill{}
	}
	in.kills[autoscaler] = append(in.kills[autoscaler], kills...)
}

func (in *pendingKills) peek(autoscaler types.UID) []oomKill {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.kills[autoscaler])
}

// drop forgets an autoscaler's first n kills.
func (in *pendingKills) drop(autoscaler types.UID, n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if kills := in.kills[autoscaler]; n < len(kills) {
		in.kills[autoscaler] = kills[n:]
	} else {
		delete(in.kills, autoscaler)
	}
}
