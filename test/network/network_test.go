// Package network tests what pods reach, and what reaches pods: Services, policies, probes, port-forward and the proxy.
package network

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

const hostnameImage = "registry.k8s.io/serve_hostname"

// hostnames returns pods that answer with their names on port 9376, each on the node that its number names.
func hostnames(numbers ...int) (manifest string) {
	for _, n := range numbers {
		manifest += stage.App{Name: "names", Image: hostnameImage, PodSpec: fmt.Sprint("nodeName: node-", n)}.Pod(fmt.Sprint("names-", n))
	}
	return manifest
}

// service returns one that leads from port 80 to those pods.
func service(name, spec string) string {
	return stage.Object("v1", "Service", name, "spec: {selector: {app: names}, ports: [{port: 80, targetPort: 9376}], "+spec+"}")
}

func policy(name, spec string) string {
	return stage.Object("networking.k8s.io/v1", "NetworkPolicy", name, "spec: {"+spec+"}")
}

// script returns a busybox on node-1 that runs a script once.
func script(app, text string) stage.App {
	return stage.App{Name: app, Image: "busybox", PodSpec: "restartPolicy: Never, nodeName: node-1", Container: fmt.Sprintf("command: [sh, -c, %q]", text)}
}

func idle(name string) string { return script(name, "sleep infinity").Pod(name) }

func logOf(s stage.Stage, namespace, pod string) string {
	s.T.Helper()
	path := kube.Pods.Path(kube.Key{Namespace: namespace, Name: pod}, "log")
	return strings.TrimSpace(string(testkit.Must(s.Client.Bytes(s.T.Context(), kube.Request{Path: path, Query: url.Values{}}))(s.T)))
}

// printed runs a script in a new pod with the label app=client, skips 30 s, and returns what it has printed.
func printed(s stage.Stage, text string) string {
	s.T.Helper()
	s.Apply(script("client", text).Pod("once"))
	s.Skip(30 * time.Second)
	if phase := s.Pod("once").Status.Phase; phase != corev1.PodSucceeded && phase != corev1.PodFailed {
		s.T.Fatalf("%s is %s, and has printed:\n%s", text, phase, logOf(s, "default", "once"))
	}
	log := logOf(s, "default", "once")
	s.ForceDelete("once")
	return log
}

// answers returns the different things that six requests print.
func answers(s stage.Stage, address string) string {
	s.T.Helper()
	lines := strings.Split(printed(s, "for i in 1 2 3 4 5 6; do wget -qO- -T1 "+address+"; done"), "\n")
	slices.Sort(lines)
	return strings.Join(slices.Compact(lines), ", ")
}

// has checks that a text has some phrases, in order.
func has(t testing.TB, text string, phrases ...string) {
	t.Helper()
	rest := text
	for _, phrase := range phrases {
		var ok bool
		if _, rest, ok = strings.Cut(rest, phrase); !ok {
			t.Fatalf("%q is not where it should be in:\n%s", phrase, text)
		}
	}
}

func TestTheManualsPage(t *testing.T) { stage.New(t).Follow("docs/network.md") }
