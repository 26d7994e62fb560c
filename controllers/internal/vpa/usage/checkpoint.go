package usage

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

const (
	checkpointVersion = "v3"
	// extraAnnotation holds, as JSON, what upstream's checkpoint has no fields for.
	extraAnnotation = miniplanev1.GroupName + "/usage"
	// maxSavedInstances keeps that within the size of an annotation. Beyond it a restart opens new windows.
	maxSavedInstances = 1000
)

// Save writes the history into a checkpoint.
func (h *History) Save(checkpoint *vpav1.VerticalPodAutoscalerCheckpoint, now time.Time) error {
	saved := h.extra
	if len(saved.Instances) > maxSavedInstances {
		saved.Instances = nil
	}
	text, err := json.Marshal(saved)
	checkpoint.Annotations = labels.Merge(checkpoint.Annotations, labels.Set{extraAnnotation: string(text)})
	checkpoint.Status = vpav1.VerticalPodAutoscalerCheckpointStatus{
		Version: checkpointVersion, LastUpdateTime: metav1.NewTime(now), CPUHistogram: h.cpu.save(), MemoryHistogram: h.memory.save(),
		FirstSampleStart: metav1.NewTime(h.span.First), LastSampleStart: metav1.NewTime(h.span.Last), TotalSamplesCount: h.span.Count,
	}
	return err
}

// Load reads a checkpoint, ours or upstream's.
func Load(checkpoint *vpav1.VerticalPodAutoscalerCheckpoint, r Retention) (*History, error) {
	status := checkpoint.Status
	h := New(r)
	if status.Version != checkpointVersion {
		return nil, fmt.Errorf("its version is %q, not %s", status.Version, checkpointVersion)
	}
	h.span = span{status.FirstSampleStart.Time, status.LastSampleStart.Time, status.TotalSamplesCount}
	err := errors.Join(h.cpu.load(status.CPUHistogram), h.memory.load(status.MemoryHistogram))
	if text, ok := checkpoint.Annotations[extraAnnotation]; ok {
		parseErr := json.Unmarshal([]byte(text), &h.extra)
		maps.DeleteFunc(h.Instances, func(_ string, i *instance) bool { return i == nil })
		if parseErr != nil || !h.valid() {
			err = errors.Join(err, fmt.Errorf("its annotation %s is damaged", extraAnnotation))
		}
	}
	if err == nil {
		h.Retain(r) // it may have been saved under other settings
	}
	return h, err
}

func (e *extra) valid() bool {
	for _, s := range e.Slices {
		if s == nil || s.CPU == nil || s.Memory == nil {
			return false
		}
		for _, counts := range [...]map[int]int{s.CPU, s.Memory} {
			for bucket, count := range counts {
				if bucket < 0 || bucket >= buckets || count < 0 {
					return false
				}
			}
		}
	}
	return e.Window > 0 && e.Slices != nil && e.Instances != nil
}
