package planner

import (
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	volumehelper "k8s.io/component-helpers/storage/volume"

	"github.com/miniplane/miniplane/internal/model/placement"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// objects stands in for the caches. It is a placement.Objects.
type objects struct {
	nodes   byName[*corev1.Node]
	pods    byName[*corev1.Pod]
	claims  byName[*corev1.PersistentVolumeClaim]
	volumes byName[*corev1.PersistentVolume]
	classes byName[*storagev1.StorageClass]
	devices
	budgets    []*policyv1.PodDisruptionBudget
	namespaces map[string]labels.Set
	// given holds every version of every object, with a copy.
	given map[object]runtime.Object
}

type object interface {
	metav1.Object
	runtime.Object
}

type byName[T object] map[string]T

func (m byName[T]) put(o *objects, value T) {
	m[value.GetName()] = value
	if o.given[value] == nil { // a new copy would hide a change in place
		o.given[value] = value.DeepCopyObject()
	}
}

func newObjects() *objects {
	return &objects{
		nodes: byName[*corev1.Node]{}, pods: byName[*corev1.Pod]{}, claims: byName[*corev1.PersistentVolumeClaim]{},
		volumes: byName[*corev1.PersistentVolume]{}, classes: byName[*storagev1.StorageClass]{},
		namespaces: map[string]labels.Set{}, given: map[object]runtime.Object{}, devices: newDevices(),
	}
}

func (o *objects) NamespaceLabels(name string) labels.Set           { return o.namespaces[name] }
func (o *objects) Siblings(*corev1.Pod) labels.Selector             { return labels.Everything() }
func (o *objects) Claim(key kube.Key) *corev1.PersistentVolumeClaim { return o.claims[key.Name] }
func (o *objects) Volume(name string) *corev1.PersistentVolume      { return o.volumes[name] }
func (o *objects) StorageClass(name string) *storagev1.StorageClass { return o.classes[name] }
func (o *objects) Budgets(string) []*policyv1.PodDisruptionBudget   { return o.budgets }

func (o *objects) UnboundVolumes(class string) (unbound []*corev1.PersistentVolume) {
	for _, name := range slices.Sorted(maps.Keys(o.volumes)) {
		if volume := o.volumes[name]; volume.Spec.StorageClassName == class && volume.Status.Phase != corev1.VolumeBound {
			unbound = append(unbound, volume)
		}
	}
	return unbound
}

// changedInPlace returns the name of an object that is no longer as it was given, or "".
func (o *objects) changedInPlace() string {
	for given, copied := range o.given {
		if !reflect.DeepEqual(given, copied) {
			return given.GetName()
		}
	}
	return ""
}

// change makes the change that a line describes, and tells the planner. A line makes an object, or
// sets some fields of one that exists. With the word "gone" it deletes it.
//
//	node NAME [cpu=N] [cordoned=BOOL] [heartbeat]
//	pod NAME [cpu=N] [priority=N] [node=NODE] [nominated=NODE] [phase=PHASE] [terminating] [app=LABEL]
//	    [near=APP] [avoids=APP] [in-team=LABEL] [claim=CLAIM] [never-preempts] [gated=BOOL] [scheduler=NAME] [age=DURATION]
//	    [devices=CLAIM]
//	class NAME [no-provisioner] [immediate]
//	claim NAME [class=CLASS] [bound=VOLUME] [unselected]
//	volume NAME [class=CLASS] [node=NODE] [size=QUANTITY] [claim=CLAIM]
//	slice NAME [node=NODE] [devices=N]     a pool of its own, which without a node all nodes reach
//	device-claim NAME [count=N] [deallocated] [unreserved]
//	budget APP                 allows no disruption of the app's pods
//	namespace NAME team=LABEL
//
// near and avoids are required affinity and anti-affinity by node. With in-team they look at the
// namespaces that have that label.
func (o *objects) change(t *testing.T, planner *Planner, line string, now time.Time) {
	kind, args, err := datadriven.ParseLine(line)
	if err != nil {
		t.Fatal(err)
	}
	name := args[0].Key
	f := fields{}
	for _, arg := range args[1:] {
		f[arg.Key] = strings.Join(arg.Vals, "")
	}
	meta := metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(now)}
	switch kind {
	case "node":
		planner.NodeChanged(update(o, o.nodes, newNode(meta), f, setNode))
	case "pod":
		old, current := update(o, o.pods, newPod(meta), f, setPod)
		if AffectsScheduling(old, current) {
			planner.PodChanged(old, current)
		}
	case "class":
		update(o, o.classes, newClass(meta), f, setClass)
		planner.StorageChanged()
	case "claim":
		update(o, o.claims, newClaim(meta), f, setClaim)
		planner.StorageChanged()
	case "volume":
		update(o, o.volumes, newVolume(meta), f, setVolume)
		planner.StorageChanged()
	case "slice":
		update(o, o.slices, newSlice(meta), f, setSlice)
		planner.DevicesChanged()
	case "device-claim":
		planner.DeviceClaimChanged(update(o, o.deviceClaims, newDeviceClaim(meta), f, setDeviceClaim))
	case "budget":
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: meta, Spec: policyv1.PodDisruptionBudgetSpec{Selector: selectApp(name)}}
		o.budgets = append(o.budgets, budget)
		o.given[budget] = budget.DeepCopy()
	case "namespace":
		f.with("team", func(team string) { o.namespaces[name] = labels.Set{"team": team} })
		planner.NamespaceRelabelled()
	default:
		t.Fatalf("unknown kind in %q", line)
	}
	if len(f) > 0 {
		t.Fatalf("unknown fields %v in %q", f, line)
	}
}

// fields holds those of a line that have not been used yet.
type fields map[string]string

func (f fields) with(key string, use func(value string)) {
	if value, ok := f[key]; ok {
		delete(f, key)
		use(value)
	}
}

// update returns the change as a cache would pass it on.
func update[T object](o *objects, cache byName[T], fresh T, f fields, set func(T, fields)) (old, current T) {
	old, exists := cache[fresh.GetName()]
	if _, gone := f["gone"]; gone {
		delete(f, "gone")
		delete(cache, fresh.GetName())
		return old, current
	}
	current = fresh
	if exists {
		current = old.DeepCopyObject().(T)
	}
	set(current, f)
	cache.put(o, current)
	return old, current
}

func newNode(meta metav1.ObjectMeta) *corev1.Node {
	meta.Labels = map[string]string{corev1.LabelHostname: meta.Name}
	return &corev1.Node{ObjectMeta: meta, Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}}}
}

func setNode(node *corev1.Node, f fields) {
	f.with("cpu", func(cpu string) { node.Status.Allocatable[corev1.ResourceCPU] = resource.MustParse(cpu) })
	f.with("cordoned", func(value string) { node.Spec.Unschedulable = must(strconv.ParseBool(value)) })
	f.with("heartbeat", func(string) {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{Type: corev1.NodeReady})
	})
}

func newPod(meta metav1.ObjectMeta) *corev1.Pod {
	meta.Namespace, meta.Generation = metav1.NamespaceDefault, 1
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{SchedulerName: corev1.DefaultSchedulerName, Containers: []corev1.Container{{Name: "app"}}}}
}

func setPod(pod *corev1.Pod, f fields) {
	spec := &pod.Spec
	f.with("cpu", func(cpu string) {
		if spec.Containers[0].Resources.Requests != nil {
			pod.Generation++
		}
		spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}
	})
	f.with("priority", func(value string) { spec.Priority = new(int32(must(strconv.ParseInt(value, 10, 32)))) })
	f.with("node", func(node string) { spec.NodeName = node })
	f.with("nominated", func(node string) { pod.Status.NominatedNodeName = node })
	f.with("phase", func(phase string) { pod.Status.Phase = corev1.PodPhase(phase) })
	f.with("terminating", func(string) { pod.DeletionTimestamp = new(metav1.NewTime(epoch)) })
	f.with("app", func(app string) { pod.Labels = map[string]string{"app": app} })
	f.with("never-preempts", func(string) { spec.PreemptionPolicy = new(corev1.PreemptNever) })
	f.with("scheduler", func(name string) { spec.SchedulerName = name })
	f.with("age", func(age string) {
		pod.CreationTimestamp.Time = pod.CreationTimestamp.Add(-must(time.ParseDuration(age)))
	})
	f.with("gated", func(value string) {
		spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}}
		if !must(strconv.ParseBool(value)) {
			spec.SchedulingGates = nil
			pod.Generation++
		}
	})
	f.with("claim", func(claim string) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		spec.Volumes = []corev1.Volume{{Name: "data", VolumeSource: source}}
	})
	f.with("devices", func(claim string) {
		spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimName: &claim}}
	})
	terms := func(app string) []corev1.PodAffinityTerm {
		term := corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: selectApp(app)}
		f.with("in-team", func(team string) {
			term.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{"team": team}}
		})
		return []corev1.PodAffinityTerm{term}
	}
	f.with("near", func(app string) {
		spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(app)}}
	})
	f.with("avoids", func(app string) {
		spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms(app)}}
	})
}

func selectApp(app string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": app}}
}

func newClass(meta metav1.ObjectMeta) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: meta, Provisioner: "example.com/disk", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer)}
}

func setClass(class *storagev1.StorageClass, f fields) {
	f.with("no-provisioner", func(string) { class.Provisioner = placement.NoProvisioner })
	f.with("immediate", func(string) { class.VolumeBindingMode = new(storagev1.VolumeBindingImmediate) })
}

func storage(size string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(size)}
}

func newClaim(meta metav1.ObjectMeta) *corev1.PersistentVolumeClaim {
	meta.Namespace = metav1.NamespaceDefault
	return &corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{Resources: corev1.VolumeResourceRequirements{Requests: storage("1Gi")}}}
}

func setClaim(claim *corev1.PersistentVolumeClaim, f fields) {
	f.with("class", func(class string) { claim.Spec.StorageClassName = &class })
	f.with("unselected", func(string) { delete(claim.Annotations, volumehelper.AnnSelectedNode) })
	f.with("bound", func(volume string) {
		claim.Spec.VolumeName = volume
		metav1.SetMetaDataAnnotation(&claim.ObjectMeta, volumehelper.AnnBindCompleted, "yes")
	})
}

func newVolume(meta metav1.ObjectMeta) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{
		ObjectMeta: meta, Spec: corev1.PersistentVolumeSpec{Capacity: storage("1Gi")}, Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
}

func setVolume(volume *corev1.PersistentVolume, f fields) {
	f.with("class", func(class string) { volume.Spec.StorageClassName = class })
	f.with("size", func(size string) { volume.Spec.Capacity = storage(size) })
	f.with("claim", func(claim string) {
		volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: metav1.NamespaceDefault, Name: claim, UID: types.UID(claim)}
		volume.Status.Phase = corev1.VolumeBound
	})
	f.with("node", func(node string) {
		onNode := corev1.NodeSelectorRequirement{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}
		terms := []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{onNode}}}
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: terms}}
	})
}
