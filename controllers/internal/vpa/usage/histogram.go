package usage

import (
	"fmt"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	vpav1 "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
)

const (
	buckets = 176
	// Each bucket is this much wider than the one before.
	growth = 1.05
	// negligible is the weight below which a bucket counts as empty.
	negligible = 1e-4
	// maxHalfLives keeps weights far from overflowing.
	maxHalfLives = 100
	// checkpointScale is the weight of the heaviest bucket in a checkpoint.
	checkpointScale = 10000
)

// A bucketScale divides amounts into buckets. Its value is the width of the first.
type bucketScale float64

const (
	cores bucketScale = 0.01
	bytes bucketScale = 1e7
)

func (r bucketScale) bucket(amount float64) int {
	return min(int(math.Log(max(amount, 0)*(growth-1)/float64(r)+1)/math.Log(growth)), buckets-1)
}

func (r bucketScale) end(bucket int) float64 {
	return float64(r) * (math.Pow(growth, float64(bucket+1)) - 1) / (growth - 1)
}

// decaying is a histogram in which a sample weighs twice as much as one that is a half-life older.
type decaying struct {
	weights   [buckets]float64
	reference time.Time
	halfLife  time.Duration
}

// add adds weight to a bucket, or with a negative one takes back what was added.
func (h *decaying) add(bucket int, weight float64, at time.Time) {
	if at.Sub(h.reference) > maxHalfLives*h.halfLife {
		reference := at.Truncate(h.halfLife)
		fade := math.Exp2(-float64(reference.Sub(h.reference)) / float64(h.halfLife))
		for i := range h.weights {
			h.weights[i] *= fade
		}
		h.reference = reference
	}
	weight *= math.Exp2(float64(at.Sub(h.reference)) / float64(h.halfLife))
	h.weights[bucket] += weight
	if weight < 0 && h.weights[bucket] < -weight*negligible {
		h.weights[bucket] = 0
	}
}

func (h *decaying) total() (total float64) {
	for _, weight := range h.weights {
		total += weight
	}
	return total
}

// percentile returns the end of the first bucket at which the running weight reaches the share.
func (h *decaying) percentile(r bucketScale, share float64) float64 {
	threshold := share * h.total()
	running := 0.0
	for bucket, weight := range h.weights {
		running += weight
		if weight > 0 && running >= threshold {
			return r.end(bucket)
		}
	}
	return 0
}

func (h *decaying) save() vpav1.HistogramCheckpoint {
	saved := vpav1.HistogramCheckpoint{ReferenceTimestamp: metav1.NewTime(h.reference), TotalWeight: h.total(), BucketWeights: map[int]uint32{}}
	heaviest := slices.Max(h.weights[:])
	for bucket, weight := range h.weights {
		if weight > 0 && weight*checkpointScale/heaviest >= 0.5 {
			saved.BucketWeights[bucket] = uint32(math.Round(weight * checkpointScale / heaviest))
		}
	}
	return saved
}

func (h *decaying) load(saved vpav1.HistogramCheckpoint) error {
	var sum float64
	for bucket, weight := range saved.BucketWeights {
		if bucket < 0 || bucket >= buckets {
			return fmt.Errorf("it has bucket %d, and there are only %d", bucket, buckets)
		}
		sum += float64(weight)
	}
	h.reference = saved.ReferenceTimestamp.Time
	for bucket, weight := range saved.BucketWeights {
		h.weights[bucket] = float64(weight) * max(saved.TotalWeight, 0) / max(sum, 1)
	}
	return nil
}
