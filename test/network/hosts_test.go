package network

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/fleet"
	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestPodsOfDifferentKubeletsReachEachOther(t *testing.T) {
	t.Parallel()
	first := fleet.Up(t, t.TempDir(), "--nodes=1")
	worker := fleet.Join(t, first.Invitation(), "worker", t.TempDir()).Await()
	apply := func(manifest string) { testkit.Must(first.API.TryMinictl(manifest, "apply", "-f", "-"))(t) }
	awaitAnswer := func(from, command, want string) {
		t.Helper()
		testkit.Eventually(t, func() error {
			if got, _ := first.API.TryMinictl("", "exec", from, "--", "sh", "-c", command); !strings.Contains(got, want) {
				return fmt.Errorf("%s in %s prints %q", command, from, got)
			}
			return nil
		})
	}
	for name, node := range map[string]string{"near": "node-1", "far": "worker"} {
		app := stage.App{Name: name, Image: hostnameImage, PodSpec: "nodeName: " + node}
		apply(app.Pod(name) + app.Service("ports: [{name: a, port: 80, targetPort: 9376}, {name: b, port: 81}]"))
	}
	awaitAnswer("near", "echo got $(wget -qO- far)", "got far")
	awaitAnswer("far", "echo got $(wget -qO- near)", "got near")
	awaitAnswer("far", "wget -qO- near:81", "Connection refused")
	apply(policy("guard", "podSelector: {matchLabels: {app: near}}"))
	awaitAnswer("far", "wget -qO- -T 0.1 near", timedOut)

	// A compute node speaks only for its own pods, and is held to the policies even if it does not ask them.
	own := testkit.Connect(t, filepath.Join(worker.Dir, "kubelet.kubeconfig"))
	for from, words := range map[string]string{"near": "no relationship found", "far": "a NetworkPolicy drops"} {
		call := controlapi.PodCall{To: kube.Key{Namespace: "default", Name: "near"}, Call: kubeletapi.Call{Port: 9376, Protocol: "TCP"}}
		_, err := own.Client.Bytes(t.Context(), kube.Request{
			Method: http.MethodPost, Path: controlapi.PathCall, Query: url.Values{"namespace": {"default"}, "name": {from}}, Body: testkit.Must(json.Marshal(call))(t),
		})
		has(t, fmt.Sprint(err), words)
	}
}
