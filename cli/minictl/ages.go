package minictl

import (
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	cmdutil "k8s.io/kubectl/pkg/cmd/util"
	"k8s.io/utils/ptr"
)

// ages are those that one of kubectl's commands prints. It works them out with time.Since, and takes no other
// clock. So the timestamps that it prints only as ages reach it moved from the cluster's clock to the wall.
type ages struct {
	decoder runtime.Decoder
	// move changes those timestamps in an object.
	move func(runtime.Object, toWall)
}

// toWall returns the time that is as long ago on the wall as the given one is in the cluster.
type toWall func(time.Time) time.Time

// agesOf returns nil for a command that works out no age, or prints objects as they are stored.
func agesOf(cmd *cobra.Command) *ages {
	typed := scheme.Codecs.UniversalDeserializer()
	flag := func(name string) string { return cmdutil.GetFlagString(cmd, name) }
	switch cmd.CommandPath() {
	case "minictl events":
		if flag("output") == "" {
			return &ages{typed, moveEvents}
		}
	case "minictl describe":
		return &ages{typed, moveDescribed}
	case "minictl top pod":
		return &ages{typed, movePods}
	case "minictl get":
		if output := flag("output"); (output == "" || output == "wide") && flag("template") == "" && flag("raw") == "" {
			return &ages{unstructured.UnstructuredJSONScheme, moveCreation}
		}
	}
	return nil
}

func (move toWall) apply(times ...*time.Time) {
	for _, t := range times {
		if !t.IsZero() {
			*t = move(*t)
		}
	}
}

func moveEvents(o runtime.Object, move toWall) {
	switch o := o.(type) {
	case *corev1.EventList:
		for i := range o.Items {
			moveEvents(&o.Items[i], move)
		}
	case *corev1.Event:
		move.apply(&o.FirstTimestamp.Time, &o.LastTimestamp.Time, &o.EventTime.Time)
		if o.Series != nil {
			move.apply(&o.Series.LastObservedTime.Time)
		}
	}
}

func movePods(o runtime.Object, move toWall) {
	switch o := o.(type) {
	case *corev1.PodList:
		for i := range o.Items {
			movePods(&o.Items[i], move)
		}
	case *corev1.Pod:
		move.apply(&o.CreationTimestamp.Time)
	}
}

// moveDescribed leaves a lone Event as it is: that is the one being described, with its times in full.
func moveDescribed(o runtime.Object, move toWall) {
	switch o := o.(type) {
	case *corev1.EventList:
		moveEvents(o, move)
	case *corev1.PodList:
		movePods(o, move)
	case *corev1.Pod:
		moveDeletion(&o.ObjectMeta, move)
	case *corev1.PersistentVolume:
		moveDeletion(&o.ObjectMeta, move)
	case *corev1.PersistentVolumeClaim:
		moveDeletion(&o.ObjectMeta, move)
	}
}

// moveDeletion makes "Terminating (lasts …)" count from the delete. The timestamp is the end of the grace period,
// and so has no age until then.
func moveDeletion(meta *metav1.ObjectMeta, move toWall) {
	if meta.DeletionTimestamp != nil {
		grace := time.Duration(ptr.Deref(meta.DeletionGracePeriodSeconds, 0)) * time.Second
		meta.DeletionTimestamp.Time = move(meta.DeletionTimestamp.Add(-grace))
	}
}

// moveCreation is for the AGE of objects of any kind that have not come as a table.
func moveCreation(o runtime.Object, move toWall) {
	switch o := o.(type) {
	case *unstructured.UnstructuredList:
		for i := range o.Items {
			moveCreation(&o.Items[i], move)
		}
	case *unstructured.Unstructured:
		if created := o.GetCreationTimestamp(); !created.IsZero() {
			o.SetCreationTimestamp(metav1.NewTime(move(created.Time)))
		}
	}
}
