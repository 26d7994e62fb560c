// Package why follows an object down to what it is waiting for, and says what would fix it. It only
// reads, with the user's own rights. It quotes messages, but decides only by reasons and fields.
package why

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Finding is one link in a chain of causes.
type Finding struct {
	Text string `json:"text"`
	// Details are the evidence, such as each filter's verdict.
	Details []string  `json:"details,omitempty"`
	Causes  []Finding `json:"causes,omitempty"`
	Fix     string    `json:"fix,omitempty"`
	Healthy bool      `json:"healthy,omitempty"`
	// Unjudged says that it is Healthy only for want of anything to go by.
	Unjudged bool `json:"unjudged,omitempty"`
}

func found(format string, args ...any) Finding { return Finding{Text: fmt.Sprintf(format, args...)} }

func healthy(format string, args ...any) Finding {
	return Finding{Text: fmt.Sprintf(format, args...), Healthy: true}
}

func unjudged(format string, args ...any) Finding {
	return Finding{Text: fmt.Sprintf(format, args...), Healthy: true, Unjudged: true}
}

func (f Finding) because(causes ...Finding) Finding {
	f.Causes = append(f.Causes, causes...)
	return f
}

func (f Finding) fix(format string, args ...any) Finding {
	f.Fix = fmt.Sprintf(format, args...)
	return f
}

// Print writes the finding as an indented tree.
func (f Finding) Print(out io.Writer) { f.print(out, "", "") }

func (f Finding) print(out io.Writer, indent, arrow string) {
	fmt.Fprintln(out, indent+arrow+f.Text)
	indent += "  "
	for _, detail := range f.Details {
		fmt.Fprintln(out, indent+"  "+detail)
	}
	for _, cause := range f.Causes {
		cause.print(out, indent, "→ ")
	}
	if f.Fix != "" {
		fmt.Fprintln(out, indent+"fix: "+f.Fix)
	}
}

// Question names an object.
type Question struct {
	Resource schema.GroupVersionResource
	Kind     string
	Key      kube.Key
	// Scores adds, for a pod that has a node, how the nodes rank for it now.
	Scores bool
	// From, if set, is a pod whose connection to the object is walked. Port is then a number or a name, perhaps
	// with /PROTOCOL, or empty for each that the object declares.
	From kube.Key
	Port string
}

// inquiry is one question being answered. It keeps the first error of a read, so that the
// explanations need not: what could not be read counts as absent, and the error is the answer.
type inquiry struct {
	ctx    context.Context
	client *kube.Client
	err    error
	// unread names what the answer goes without, because the user may not read it.
	unread []string
	// nodes has those that have been asked for, with nil for one that does not exist.
	nodes map[string]*corev1.Node
}

// Explain answers a question.
func Explain(ctx context.Context, client *kube.Client, question Question) (Finding, error) {
	o, err := kube.For(client, kube.MetadataKind(question.Resource, question.Kind)).Get(ctx, question.Key)
	if err != nil {
		return Finding{}, err
	}
	q := &inquiry{ctx: ctx, client: client, nodes: map[string]*corev1.Node{}}
	var finding Finding
	switch explain := q.explainers(question.Scores)[question.Resource.GroupResource()]; {
	case question.From.Name != "":
		finding, err = q.connection(question)
	case o.DeletionTimestamp != nil && question.Kind != kube.Pods.Name:
		finding = q.deletion(question.Kind, o)
	case explain != nil:
		finding = explain(question.Key)
	default:
		finding = q.byConditions(question)
	}
	return q.admitGaps(finding), cmp.Or(err, q.err)
}

func (q *inquiry) explainers(scores bool) map[schema.GroupResource]func(kube.Key) Finding {
	all := map[schema.GroupResource]func(kube.Key) Finding{}
	on(q, all, kube.Pods, func(pod *corev1.Pod) Finding {
		finding := q.pod(pod).because(q.unrunCommands(pod)...).because(q.throttling(pod)...).because(q.refusedCreates(pod)...)
		if scores && pod.Spec.NodeName != "" {
			finding = finding.because(ifAllowed(q, func() []Finding { return []Finding{q.ranking(pod)} })...)
		}
		return finding
	})
	on(q, all, kube.Deployments, q.deployment)
	on(q, all, kube.ReplicaSets, q.replicaSet)
	on(q, all, kube.ReplicationControllers, q.replicationController)
	on(q, all, kube.StatefulSets, q.statefulSet)
	on(q, all, kube.DaemonSets, q.daemonSet)
	on(q, all, kube.Jobs, q.job)
	on(q, all, kube.CronJobs, q.cronJob)
	on(q, all, kube.Services, q.service)
	on(q, all, ingresses, q.ingress)
	on(q, all, kube.HorizontalPodAutoscalers, q.autoscaler)
	on(q, all, kube.PersistentVolumeClaims, q.claim)
	on(q, all, kube.Nodes, q.node)
	on(q, all, kube.NodeGroups, q.nodeGroup)
	on(q, all, kube.PodDisruptionBudgets, budget)
	on(q, all, kube.ResourceQuotas, resourceQuota)
	return all
}

func on[T kube.Object](q *inquiry, all map[schema.GroupResource]func(kube.Key) Finding, kind kube.Kind[T], explain func(T) Finding) {
	all[kind.GroupResource()] = func(key kube.Key) Finding {
		if o, ok := get(q, kind, key.Namespace, key.Name); ok {
			return explain(o)
		}
		return found("%s/%s does not exist", strings.ToLower(kind.Name), key.Name)
	}
}

func (q *inquiry) note(err error) {
	if q.err == nil {
		q.err = kube.IgnoreNotFound(err)
	}
}

func get[T kube.Object](q *inquiry, kind kube.Kind[T], namespace, name string) (T, bool) {
	o, err := kube.For(q.client, kind).Get(q.ctx, kube.Key{Namespace: namespace, Name: name})
	q.note(err)
	return o, err == nil
}

func list[T kube.Object](q *inquiry, kind kube.Kind[T], namespace string, options metav1.ListOptions) []T {
	objects, err := kube.For(q.client, kind).List(q.ctx, namespace, options)
	q.note(err)
	return objects
}

// listIfAllowed is list for what only adds a hint, which a user who may not read it goes without.
func listIfAllowed[T kube.Object](q *inquiry, kind kube.Kind[T], namespace string) []T {
	objects, err := kube.For(q.client, kind).List(q.ctx, namespace, metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		q.note(err)
	}
	return objects
}

func selected[T kube.Object](q *inquiry, kind kube.Kind[T], namespace string, selector *metav1.LabelSelector) []T {
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	q.note(err)
	if err != nil {
		return nil
	}
	return list(q, kind, namespace, metav1.ListOptions{LabelSelector: parsed.String()})
}

func owned[T kube.Object](q *inquiry, kind kube.Kind[T], owner metav1.Object, selector *metav1.LabelSelector) []T {
	return slices.DeleteFunc(selected(q, kind, owner.GetNamespace(), selector), func(o T) bool { return !metav1.IsControlledBy(o, owner) })
}

// said returns the message of the latest event about an object that has one of the reasons, or "".
func (q *inquiry) said(o metav1.Object, reasons ...string) string {
	var latest corev1.Event
	about := metav1.ListOptions{FieldSelector: "involvedObject.uid=" + string(o.GetUID())}
	for _, event := range ifAllowed(q, func() []*corev1.Event { return list(q, kube.Events, o.GetNamespace(), about) }) {
		if slices.Contains(reasons, event.Reason) && !event.LastTimestamp.Before(&latest.LastTimestamp) {
			latest = *event
		}
	}
	return latest.Message
}
