package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// A filter rules nodes out. It is left out for a pod that it does not concern.
type filter struct {
	name     string
	concerns func(*query) bool
	check    func(*query, *Node) rejection
}

// filters run in this order, and the first that rejects a node gives the reason.
var filters = []filter{
	{"NodeUnschedulable", always, func(q *query, n *Node) rejection { return rejectIf(q.fit(n).cordoned, cordoned) }},
	{TaintFilter, always, func(q *query, n *Node) rejection { return rejectIf(q.fit(n).tainted, tainted) }},
	{NodeAffinityFilter, (*query).selectsNodes, func(q *query, n *Node) rejection { return rejectIf(q.fit(n).unselected, unselected) }},
	{"NodePorts", func(q *query) bool { return len(q.pod.ports) > 0 }, func(q *query, n *Node) rejection { return rejectIf(!n.PortsFree(q.pod), portTaken) }},
	{ResourceFilter, always, func(q *query, n *Node) rejection { return rejectIf(!n.HasRoom(q.pod), noRoom) }},
	{"VolumeRestrictions", (*query).hasClaims, (*query).filterVolumeUse},
	{"VolumeBinding", (*query).hasClaims, (*query).filterVolumeBinding},
	{"VolumeZone", (*query).hasClaims, (*query).filterVolumeZone},
	{"PodTopologySpread", func(q *query) bool { return len(q.spread) > 0 }, (*query).filterSpread},
	{"InterPodAffinity", func(q *query) bool { return len(q.own)+len(q.ownAnti)+len(q.existingAnti) > 0 }, (*query).filterAffinity},
	{DeviceFilter, (*query).hasDevices, (*query).filterDevices},
}

// The names of the filters that others tell apart.
const (
	TaintFilter        = "TaintToleration"
	NodeAffinityFilter = "NodeAffinity"
	ResourceFilter     = "NodeResourcesFit"
	DeviceFilter       = "DynamicResources"
)

func always(*query) bool { return true }

// A rejection is why a filter rules a node out.
type rejection uint8

const (
	accepted rejection = iota
	notNamed
	cordoned
	tainted
	unselected
	portTaken
	noRoom
	volumeLost
	volumeElsewhere
	noVolume
	wrongVolumeZone
	noTopologyLabel
	noDevices
	devicesElsewhere
	devicesTimedOut
	// The rejections from here on depend on pods on other nodes.
	claimInUse
	skewed
	affinityUnmet
	antiAffinityUnmet
	existingAntiAffinityUnmet
)

var rejections = [...]struct {
	text string
	// resolvable says that removing pods from the node might help.
	resolvable bool
}{
	notNamed:                  {"node(s) didn't satisfy plugin(s) [NodeAffinity]", false},
	cordoned:                  {"node(s) were unschedulable", false},
	tainted:                   {"node(s) had untolerated taint(s)", false},
	unselected:                {"node(s) didn't match Pod's node affinity/selector", false},
	portTaken:                 {"node(s) didn't have free ports for the requested pod ports", true},
	noRoom:                    {"", true}, // given resource by resource
	volumeLost:                {"node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)", false},
	volumeElsewhere:           {"node(s) didn't match PersistentVolume's node affinity", false},
	noVolume:                  {"node(s) didn't find available persistent volumes to bind", false},
	wrongVolumeZone:           {"node(s) had no available volume zone", false},
	noTopologyLabel:           {"node(s) didn't match pod topology spread constraints (missing required label)", false},
	noDevices:                 {"cannot allocate all claims", false},
	devicesElsewhere:          {"resourceclaim not available on the node", false},
	devicesTimedOut:           {"timed out trying to allocate devices", false},
	claimInUse:                {"node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod", true},
	skewed:                    {"node(s) didn't match pod topology spread constraints", true},
	affinityUnmet:             {"node(s) didn't match pod affinity rules", false},
	antiAffinityUnmet:         {"node(s) didn't match pod anti-affinity rules", true},
	existingAntiAffinityUnmet: {"node(s) didn't satisfy existing pods anti-affinity rules", true},
}

func rejectIf(condition bool, why rejection) rejection {
	if condition {
		return why
	}
	return accepted
}

// A query is the state of one pod's scheduling cycle: all that is the same for each node, worked out once.
type query struct {
	*Cluster
	pod *Pod
	// refusal, if set, is why no node will do.
	refusal string
	checks  []func(*query, *Node) rejection

	// named is nil unless the pod's affinity names its nodes, as a DaemonSet's does.
	named        []string
	staticFitKey string
	// staticFits is shared by the pods that have the same tolerations and node affinity.
	staticFits  []fit
	uncachedFit fit

	volumes volumeNeeds
	// devices is nil for a pod without ResourceClaims.
	devices *deviceNeeds
	spread  []constraint
	affinity
}

// fit is how a node suits a pod, whatever runs on it.
type fit struct {
	known, cordoned, tainted, unselected bool
	// untoleratedPreferences counts untolerated PreferNoSchedule taints, and preference sums preferred node affinity.
	untoleratedPreferences, preference int32
}

func (c *Cluster) newQuery(p *Pod) *query {
	l := c.ensureLayout()
	q := &query{Cluster: c, pod: p, named: namedNodes(p.Pod), devices: c.deviceNeeds(p)}
	relevant := corev1.PodSpec{Tolerations: p.Spec.Tolerations, NodeSelector: p.Spec.NodeSelector}
	if affinity := q.nodeAffinity(); affinity != nil {
		relevant.Affinity = &corev1.Affinity{NodeAffinity: affinity}
	}
	id, _ := relevant.Marshal()
	q.staticFitKey = string(id)
	if q.named == nil {
		if l.staticFits[q.staticFitKey] == nil {
			l.staticFits[q.staticFitKey] = make([]fit, len(l.nodes))
		}
		q.staticFits = l.staticFits[q.staticFitKey]
	}
	q.recount()
	return q
}

// recount works out what depends on the placed pods.
func (q *query) recount() {
	q.volumes, q.refusal = q.volumeNeeds(q.pod)
	if q.refusal == "" && q.devices != nil {
		q.refusal = q.devices.refusal
	}
	q.spread = q.constraints(corev1.DoNotSchedule)
	q.affinity = q.requiredAffinity()
	q.checks = q.checks[:0]
	for _, f := range filters {
		if f.concerns(q) {
			q.checks = append(q.checks, f.check)
		}
	}
}

func (q *query) check(n *Node) rejection {
	if q.named != nil && !slices.Contains(q.named, n.name) {
		return notNamed
	}
	for _, check := range q.checks {
		if why := check(q, n); why != accepted {
			return why
		}
	}
	return accepted
}

// explain passes each reason behind a rejection to add, and reports whether preemption might help.
func (q *query) explain(n *Node, why rejection, add func(reason string)) (resolvable bool) {
	if why != noRoom {
		add(rejections[why].text)
		return rejections[why].resolvable
	}
	resolvable = true
	var buffer [4]Shortage
	for _, s := range n.Shortages(buffer[:0], q.pod) {
		switch s.Resource {
		case corev1.ResourcePods:
			add("Too many pods")
			continue
		case corev1.ResourceCPU:
			add("Insufficient cpu")
		default:
			add("Insufficient " + string(s.Resource))
		}
		resolvable = resolvable && s.Requested <= s.Capacity
	}
	return resolvable
}

func (q *query) hasClaims() bool { return q.pod.HasClaims() }

func (q *query) nodeAffinity() *corev1.NodeAffinity {
	if q.pod.Spec.Affinity == nil {
		return nil
	}
	return q.pod.Spec.Affinity.NodeAffinity
}

func (q *query) selectsNodes() bool {
	return len(q.pod.Spec.NodeSelector) > 0 || q.nodeAffinity() != nil
}

func (q *query) fit(n *Node) *fit {
	if q.staticFits == nil {
		q.uncachedFit = q.staticFitOf(n.Object)
		return &q.uncachedFit
	}
	f := &q.staticFits[n.position]
	if !f.known {
		*f = q.staticFitOf(n.Object)
	}
	return f
}

func (q *query) staticFitOf(node *corev1.Node) fit {
	pod := q.pod.Pod
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	f := fit{
		known:                  true,
		cordoned:               node.Spec.Unschedulable && untolerated(pod, cordon, corev1.TaintEffectNoSchedule) > 0,
		tainted:                !Tolerates(pod, node, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute),
		unselected:             q.selectsNodes() && !Selects(pod, node),
		untoleratedPreferences: untolerated(pod, node.Spec.Taints, corev1.TaintEffectPreferNoSchedule),
	}
	if affinity := q.nodeAffinity(); affinity != nil {
		if preferred, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution); err == nil {
			f.preference = int32(preferred.Score(node))
		}
	}
	return f
}

// namedNodes returns the nodes that a pod's required affinity names, if each of its terms names some.
func namedNodes(pod *corev1.Pod) []string {
	affinity := pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil || affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	var names []string
	for _, term := range affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms {
		at := slices.IndexFunc(term.MatchFields, func(r corev1.NodeSelectorRequirement) bool {
			return r.Key == metav1.ObjectNameField && r.Operator == corev1.NodeSelectorOpIn
		})
		if at < 0 {
			return nil
		}
		names = append(names, term.MatchFields[at].Values...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// OnlyNode returns the selector that lets a pod on one node alone.
func OnlyNode(name string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
	}}}
}
