// Package flows tests the programs as a user meets them: at a terminal, as processes.
package flows

import (
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

var modes = map[string][]string{"one process": nil, "four processes": {"--processes"}}

func inBothModes(t *testing.T, test func(t *testing.T, flags []string)) {
	t.Parallel()
	for name, flags := range modes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, flags)
		})
	}
}

func wantIn(t *testing.T, output string, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(output, text) {
			t.Errorf("%q is missing from:\n%s", text, output)
		}
	}
}

func TestRealManifestsApplyRollAndGoWithUpstreamsKubectl(t *testing.T) {
	inBothModes(t, func(t *testing.T, flags []string) {
		testkit.UpstreamProgram(t, "kubectl")
		_, api := testkit.Up(t, t.TempDir(), flags...)
		for app, want := range map[string]struct {
			container, image string
			pods             int
		}{"guestbook": {"php-redis", "gb-frontend", 6}, "online-boutique": {"server", "frontend", 12}} {
			t.Run(app, func(t *testing.T) {
				t.Parallel() // their probes take real seconds
				api, file := testkit.Connect(t, api.Kubeconfig()), testkit.Manifest(t, app+".yaml")
				kubectl := func(line string, more ...string) string {
					return api.Kubectl(append(strings.Fields("-n "+app+" "+line), more...)...)
				}
				images := func() string { return kubectl("get pods -l app -o jsonpath={.items[*].spec.containers[0].image}") }
				settled := func(has, lacks string) {
					kubectl("rollout status deployment/frontend --timeout=3m")
					testkit.Eventually(t, func() error {
						if now := images(); !strings.Contains(now, has) || strings.Contains(now, lacks) {
							return fmt.Errorf("the pods run %s", now)
						}
						return nil
					})
				}
				kubectl("create namespace " + app)
				kubectl("apply -f", file)
				kubectl("wait deployment --all --for=condition=Available --timeout=3m")
				kubectl("rollout status deployment/frontend --timeout=3m")
				if got := kubectl("get pods -o wide --no-headers"); strings.Count(got, " Running ") != want.pods || strings.Count(got, " node-") != want.pods {
					t.Fatalf("the pods are:\n%s", got)
				}
				testkit.Eventually(t, func() error { // Events are written behind
					if !strings.Contains(kubectl("get events --field-selector involvedObject.name=frontend"), "ScalingReplicaSet") {
						return errors.New("the Deployment has no Event of its scaling")
					}
					return nil
				})
				wantIn(t, kubectl("describe deployment/frontend"), "ScalingReplicaSet", "NewReplicaSetAvailable")
				wantIn(t, kubectl("logs deployment/frontend"), "started container "+want.container)
				wantIn(t, kubectl("top pod"), "frontend-", "1m")

				kubectl("set image deployment/frontend " + want.container + "=next:2")
				settled("next:2", "/"+want.image+":")
				kubectl("rollout undo deployment/frontend")
				settled("/"+want.image+":", "next:2")

				kubectl("delete -f", file)
				testkit.Eventually(t, func() error {
					if left := kubectl("get all,endpoints,endpointslices -o name --ignore-not-found"); strings.Contains(left, "/frontend") || strings.Contains(left, "pod/") || strings.Contains(left, "redis") || strings.Contains(left, "service") {
						return fmt.Errorf("left: %s", left)
					}
					return nil
				})
			})
		}
	})
}

func TestTheDemoWalksTheFourFlows(t *testing.T) {
	t.Parallel()
	testkit.Program(t, "curl")
	demo := exec.CommandContext(t.Context(), testkit.Program(t, "bash"), filepath.Join(testkit.Root(t), "examples/demo/demo.sh"))
	demo.Env = testkit.UserEnv(t)
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	wantIn(t, strings.Join(strings.Fields(string(output)), " "),
		"kubelet is process", "deployment-controller create replicaset/web-", "default-scheduler bind pod/web-", "phase Pending → Running",
		"listening on :80", "120m 64Mi", "image nginx:1.27 → nginx:1.28", "curl delete deployment/web removed",
		"marked for deletion, 30s to stop", "kubelet delete pod/web-", "No resources found")
}
