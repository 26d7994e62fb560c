package nodes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const ns = metav1.NamespaceDefault

// A world is a paused cluster with the shorthands that these tests share.
type world struct{ *testkit.Cluster }

// start marks the test as parallel, and gives it a cluster.
func start(t *testing.T, options cluster.Options) world {
	t.Helper()
	t.Parallel()
	return world{testkit.Start(t, options)}
}

func oneNode(t *testing.T) world { return start(t, cluster.Options{Nodes: 1}) }

// newPod builds a pod from the members of two YAML mappings. Annotations go without their prefix,
// and a container without a name or an image gets "app".
func newPod(t testing.TB, name, annotations, spec string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: ns, Name: name, Labels: map[string]string{"app": strings.Split(name, "-")[0]}}}
	var short map[string]string
	testkit.Check(t, yaml.UnmarshalStrict([]byte("{"+annotations+"}"), &short))
	testkit.Check(t, yaml.UnmarshalStrict([]byte("{"+spec+"}"), &pod.Spec))
	for key, value := range short {
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, annotation(key), value)
	}
	if pod.Spec.Containers == nil {
		pod.Spec.Containers = make([]corev1.Container, 1)
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Name, containers[i].Image = cmp.Or(containers[i].Name, "app"), cmp.Or(containers[i].Image, "app:1")
		}
	}
	return pod
}

// annotation turns "cpu" and "web.cpu" into the keys that they stand for.
func annotation(short string) string {
	dot := strings.IndexByte(short, '.') + 1
	return short[:dot] + miniplanev1.GroupName + "/" + short[dot:]
}

func wants(cpu string) string { return "containers: [{resources: {requests: {cpu: '" + cpu + "'}}}]" }

// run creates a pod, and returns it as it is once the cluster has settled.
func (w world) run(name, annotations, spec string) *corev1.Pod {
	w.T.Helper()
	testkit.Create(w, kube.Pods, newPod(w.T, name, annotations, spec))
	w.Settle()
	return w.pod(name)
}

// deploy applies a Deployment of pods that newPod describes.
func (w world) deploy(name string, replicas int, annotations, spec string) {
	w.T.Helper()
	pod := newPod(w.T, name, annotations, spec)
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels, Annotations: pod.Annotations}, Spec: pod.Spec}
	w.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}}, template: %[3]s}}`,
		name, replicas, testkit.Must(json.Marshal(template))(w.T)))
}

func (w world) pod(name string) *corev1.Pod {
	w.T.Helper()
	return testkit.Get(w, kube.Pods, ns, name)
}

func (w world) pods(app string) []*corev1.Pod { return testkit.List(w, kube.Pods, ns, "app="+app) }

func (w world) node(name string) *corev1.Node {
	w.T.Helper()
	return testkit.Get(w, kube.Nodes, "", name)
}

func (w world) edit(name string, change func(*corev1.Pod), subresource ...string) {
	w.T.Helper()
	testkit.Edit(w, kube.Pods, ns, name, change, subresource...)
	w.Settle()
}

func (w world) editNode(name string, change func(*corev1.Node)) {
	w.T.Helper()
	testkit.Edit(w, kube.Nodes, "", name, change)
	w.Settle()
}

// set sets an annotation, or with "" removes it.
func set(o *metav1.ObjectMeta, short, value string) {
	metav1.SetMetaDataAnnotation(o, annotation(short), value)
	if value == "" {
		delete(o.Annotations, annotation(short))
	}
}

func (w world) annotate(pod, short, value string) {
	w.T.Helper()
	w.edit(pod, func(p *corev1.Pod) { set(&p.ObjectMeta, short, value) })
}

func (w world) fault(node string, fault miniplanev1.NodeFault) {
	w.T.Helper()
	w.editNode(node, func(n *corev1.Node) { set(&n.ObjectMeta, "fault", string(fault)) })
}

func remove[T kube.Object](w world, kind kube.Kind[T], namespace, name string) {
	w.T.Helper()
	testkit.Delete(w, kind, namespace, name, metav1.DeleteOptions{})
	w.Settle()
}

// summary is a pod's phase, its reason, and each container as NAME=STATE, with /ready and +RESTARTS.
func summary(pod *corev1.Pod) string {
	words := strings.Fields(string(pod.Status.Phase) + " " + pod.Status.Reason)
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		word := c.Name + "=running"
		if c.State.Waiting != nil {
			word = c.Name + "=" + c.State.Waiting.Reason
		} else if end := c.State.Terminated; end != nil {
			word = fmt.Sprintf("%s=%s(%d)", c.Name, end.Reason, end.ExitCode)
		}
		if c.Ready {
			word += "/ready"
		}
		if c.RestartCount > 0 {
			word += fmt.Sprintf("+%d", c.RestartCount)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

const healthy = "Running app=running/ready"

// after skips some time, and checks a pod's summary. That of a pod that does not exist is "gone".
func (w world) after(d time.Duration, name, want string) {
	w.T.Helper()
	if d > 0 {
		w.Skip(d)
	}
	got := "gone"
	if testkit.Exists(w, kube.Pods, ns, name) {
		got = summary(w.pod(name))
	}
	if got != want {
		w.T.Fatalf("at %s pod %s is %q, want %q", w.Now().Format(time.TimeOnly), name, got, want)
	}
}

// condition returns a pod's condition as "STATUS REASON: MESSAGE", less what is empty.
func condition(pod *corev1.Pod, kind corev1.PodConditionType) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return strings.TrimRight(fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message), ": ")
		}
	}
	return ""
}

// said checks that an object has an event whose "TYPE REASON: MESSAGE" starts so, and returns it.
func (w world) said(about, prefix string) *corev1.Event {
	w.T.Helper()
	var all []string
	for _, e := range w.Events(about) {
		text := e.Type + " " + e.Reason + ": " + e.Message
		all = append(all, text)
		if strings.HasPrefix(text, prefix) {
			return e
		}
	}
	w.T.Fatalf("%s has no event %q, but:\n%s", about, prefix, strings.Join(all, "\n"))
	return nil
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %#v, want %#v", what, got, want)
	}
}

// mentions checks that a text or an error holds a phrase.
func mentions[T any](t testing.TB, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); !strings.Contains(text, want) {
		t.Fatalf("got %q, want it to hold %q", text, want)
	}
}

func (w world) get(path, query string) (string, error) {
	body, err := w.Client.Bytes(w.T.Context(), kube.Request{Path: path, Query: testkit.Must(url.ParseQuery(query))(w.T)})
	return string(body), err
}

func podPath(name, subresource string) string {
	return kube.Pods.Path(kube.Key{Namespace: ns, Name: name}, subresource)
}

func (w world) execURL(pod string, stdin, tty bool, command ...string) string {
	query := url.Values{"command": command, "stdout": {"1"}, "stderr": {fmt.Sprint(!tty)}, "stdin": {fmt.Sprint(stdin)}, "tty": {fmt.Sprint(tty)}}
	return w.Config.Host + podPath(pod, "exec") + "?" + query.Encode()
}

// exec runs a command over a WebSocket, and returns its output, then its errors, and its exit code.
func (w world) exec(pod, input string, command ...string) (string, int) {
	w.T.Helper()
	executor := testkit.Must(remotecommand.NewWebSocketExecutor(w.Config, http.MethodGet, w.execURL(pod, input != "", false, command...)))(w.T)
	return w.stream(executor, input, false)
}

func (w world) stream(executor remotecommand.Executor, input string, tty bool) (string, int) {
	w.T.Helper()
	var out, errOut bytes.Buffer
	options := remotecommand.StreamOptions{Stdout: &out, Tty: tty}
	if !tty {
		options.Stderr = &errOut
	}
	if input != "" {
		options.Stdin = strings.NewReader(input)
	}
	var exit exec.CodeExitError
	if err := executor.StreamWithContext(w.T.Context(), options); err != nil && !errors.As(err, &exit) {
		return err.Error(), -1
	}
	return out.String() + errOut.String(), exit.Code
}

// sh runs a script that must succeed, and returns what it prints without the last line break.
func (w world) sh(pod, script string) string {
	w.T.Helper()
	out, code := w.exec(pod, "", "sh", "-c", script)
	if code != 0 {
		w.T.Fatalf("%s: exit code %d: %s", script, code, out)
	}
	return strings.TrimSuffix(out, "\n")
}
