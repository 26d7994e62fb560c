// Package behaviour reads the data that drives the simulation: the miniplane.dev annotations of
// pods and nodes, PodProfiles, and the demand of a Load. The apiserver refuses what does not parse; a reader
// that meets it all the same, behind another apiserver, takes it as unset.
package behaviour

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// DefaultMilliCPU is what a container uses of which nothing else is said.
const DefaultMilliCPU = 1

// Container is what a simulated container does. The zero value starts at once and runs for ever.
type Container struct {
	StartAfter, ReadyAfter time.Duration
	// Unready and Dead fail the readiness and the liveness probe.
	Unready, Dead bool
	// ReadinessSet and LivenessSet say that a key decides that probe, so that the container is not asked.
	ReadinessSet, LivenessSet bool
	// RunFor, StopAfter and ExitCode are nil unless they are set.
	RunFor, StopAfter *time.Duration
	ExitCode          *int32
	// PullFails makes the image impossible to pull.
	PullFails bool
	// MilliCPU and Memory are the container's own usage, and nil unless they are set.
	MilliCPU, Memory *int64
	Log              string
	// IgnoreCommand leaves the container's command unrun, whatever its image.
	IgnoreCommand bool
	// Server says that it runs until it is stopped, under any restartPolicy.
	Server bool
	// Serve is the ports on which it listens, which must not be changed. With none, that is not known.
	Serve []miniplanev1.Serve
	// BuiltIn says that Serve is only what its image is known to do.
	BuiltIn bool
}

const commandIgnore = "ignore"

// Limits on values, far above any use and far below an overflow.
const (
	maxDuration = 10 * 365 * 24 * time.Hour
	maxAmount   = 1e15
	maxLogBytes = 4096
)

// A setting is an annotation that aims at a container.
type setting struct {
	key   string
	parse func(c *Container, value string) error
}

var settings = []setting{
	{miniplanev1.AnnotationStartAfter, func(c *Container, v string) error { return parseDuration(&c.StartAfter, v) }},
	{miniplanev1.AnnotationReadyAfter, func(c *Container, v string) error {
		err := parseDuration(&c.ReadyAfter, v)
		c.ReadinessSet = c.ReadinessSet || err == nil
		return err
	}},
	{miniplanev1.AnnotationStopAfter, func(c *Container, v string) error { return parseOptionalDuration(&c.StopAfter, v) }},
	{miniplanev1.AnnotationReady, func(c *Container, v string) error { return parseVerdict(&c.Unready, &c.ReadinessSet, v) }},
	{miniplanev1.AnnotationLive, func(c *Container, v string) error { return parseVerdict(&c.Dead, &c.LivenessSet, v) }},
	{miniplanev1.AnnotationRunFor, func(c *Container, v string) error { return parseOptionalDuration(&c.RunFor, v) }},
	{miniplanev1.AnnotationExitCode, func(c *Container, v string) error {
		code, err := strconv.ParseUint(v, 10, 8)
		if err != nil {
			return errors.New("must be a number from 0 to 255")
		}
		c.ExitCode = new(int32(code))
		return nil
	}},
	{miniplanev1.AnnotationImagePull, func(c *Container, v string) error {
		c.PullFails = v == "fail"
		if !c.PullFails {
			return errors.New(`must be "fail"`)
		}
		return nil
	}},
	{miniplanev1.AnnotationCPU, func(c *Container, v string) error { return parseAmount(&c.MilliCPU, v, resource.Milli, "250m") }},
	{miniplanev1.AnnotationMemory, func(c *Container, v string) error { return parseAmount(&c.Memory, v, 0, "64Mi") }},
	{miniplanev1.AnnotationLog, func(c *Container, v string) error {
		if len(v) > maxLogBytes {
			return fmt.Errorf("must have at most %d bytes", maxLogBytes)
		}
		c.Log = v
		return nil
	}},
	{miniplanev1.AnnotationCommand, func(c *Container, v string) error {
		c.IgnoreCommand = v == commandIgnore
		if !c.IgnoreCommand && v != "run" {
			return errors.New(`must be "run" or "ignore"`)
		}
		return nil
	}},
}

// FixedIP reports whether a pod asks to keep its address.
func FixedIP(pod *corev1.Pod) bool { return pod.Annotations[miniplanev1.AnnotationFixedIP] == "true" }

// Dumped reports whether a node or a pod comes from the dump of a real cluster.
func Dumped(o metav1.Object) bool { return o.GetAnnotations()[miniplanev1.AnnotationDumped] != "" }

// Held reports whether a pod or a claim from a dump is to stay as it is.
func Held(o metav1.Object) bool {
	return o.GetAnnotations()[miniplanev1.AnnotationDumped] == miniplanev1.DumpedHeld
}

// OwnerIsAbsent reports whether an object's owner counts as present though the cluster lacks it.
func OwnerIsAbsent(o metav1.Object, owner types.UID) bool {
	return slices.Contains(strings.Split(o.GetAnnotations()[miniplanev1.AnnotationAbsentOwners], ","), string(owner))
}

// Fault returns the way in which a node fails, if any.
func Fault(node *corev1.Node) miniplanev1.NodeFault {
	return miniplanev1.NodeFault(node.Annotations[miniplanev1.AnnotationFault])
}

// FaultPatch returns the merge patch that gives a node a fault or, with "", ends the one that it has.
func FaultPatch(fault miniplanev1.NodeFault) []byte {
	return kube.AnnotationPatch(miniplanev1.AnnotationFault, string(fault))
}

// Silent reports whether a node's fault cuts it off from the cluster.
func Silent(node *corev1.Node) bool {
	fault := Fault(node)
	return fault == miniplanev1.FaultPartition || fault == miniplanev1.FaultDown
}

func checkBool(value string) error {
	if value != "true" && value != "false" {
		return errors.New(`must be "true" or "false"`)
	}
	return nil
}

func parseVerdict(fails, set *bool, value string) error {
	err := checkBool(value)
	if err == nil {
		*fails, *set = value == "false", true
	}
	return err
}

func parseDuration(into *time.Duration, value string) error {
	d, err := time.ParseDuration(value)
	if err != nil || d < 0 || d > maxDuration {
		return errors.New(`must be a duration from 0s to ten years, such as "30s" or "1h30m"`)
	}
	*into = d
	return nil
}

func parseOptionalDuration(into **time.Duration, value string) error {
	var d time.Duration
	err := parseDuration(&d, value)
	if err == nil {
		*into = &d
	}
	return err
}

func parseAmount(into **int64, value string, scale resource.Scale, example string) error {
	bad := fmt.Errorf("must be a quantity from 0 to 1P, such as %q", example)
	// The quantity parser takes as long as an exponent is large.
	if exponent := strings.IndexAny(value, "eE"); len(value) > 32 || exponent >= 0 && len(value)-exponent > 4 {
		return bad
	}
	q, err := resource.ParseQuantity(value)
	if err != nil || q.Sign() < 0 || q.AsApproximateFloat64() > maxAmount {
		return bad
	}
	*into = new(q.ScaledValue(scale))
	return nil
}
