package differential

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// A deviceStep is an entry of a case in testdata/devices.yaml, which says what they mean.
type deviceStep struct {
	Do   []string `json:"do"`
	Want string   `json:"want"`
}

// deviceCase is one case on one server.
type deviceCase struct {
	t    *testing.T
	api  *testkit.API
	name string
}

func applyAs[T kube.Object](c deviceCase, kind kube.Kind[T], key kube.Key, body string) error {
	labels := ""
	if kind.Name == kube.Namespaces.Name {
		labels = resourcev1.DRAAdminNamespaceLabelKey + ": 'true'"
	}
	patch := fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %s, labels: {%s}}, %s}", kind.GroupVersion(), kind.Name, key.Name, labels, strings.ReplaceAll(body, "$", c.name))
	_, err := c.api.Client.Bytes(c.t.Context(), kube.Request{
		Method: "PATCH", Path: kind.Path(key), Query: map[string][]string{"fieldManager": {"test"}}, Body: patch, ContentType: string(types.ApplyPatchType),
	})
	return err
}

// prepare gives a case a namespace, a class, a driver and the nodes $-a and $-b, all of its own.
func (c deviceCase) prepare() {
	testkit.Check(c.t, applyAs(c, kube.Namespaces, kube.Key{Name: c.name}, ""))
	testkit.Check(c.t, applyAs(c, kube.ServiceAccounts, kube.Key{Namespace: c.name, Name: "default"}, ""))
	testkit.Check(c.t, applyAs(c, kube.DeviceClasses, kube.Key{Name: c.name}, `spec: {selectors: [{cel: {expression: "device.driver == '$'"}}]}`))
	for _, node := range []string{"a", "b"} {
		made := &corev1.Node{}
		testkit.Check(c.t, yaml.Unmarshal(fmt.Appendf(nil, "{metadata: {name: %s-%s, labels: {case: %[1]s, node: %[2]s}}, status: {allocatable: {cpu: 4, pods: 99}}}", c.name, node), made))
		testkit.Create(c.api, kube.Nodes, made)
		testkit.Edit(c.api, kube.Nodes, "", made.Name, func(n *corev1.Node) { n.Spec.Taints = nil })
	}
}

func (c deviceCase) do(line string) error {
	verb, rest, _ := strings.Cut(line, " ")
	name, rest, _ := strings.Cut(rest, " ")
	ctx, key := c.t.Context(), kube.Key{Namespace: c.name, Name: name}
	pods := kube.For(c.api.Client, kube.Pods)
	switch verb {
	case "slice":
		return applyAs(c, kube.ResourceSlices, kube.Key{Name: c.name + "-" + name}, "spec: {driver: $, "+rest+"}")
	case "class":
		return applyAs(c, kube.DeviceClasses, kube.Key{Name: c.name + "-" + name}, "spec: {"+rest+"}")
	case "claim":
		return applyAs(c, kube.ResourceClaims, key, "spec: {devices: {"+rest+"}}")
	case "template":
		return applyAs(c, kube.ResourceClaimTemplates, key, "spec: {metadata: {labels: {a: b}, annotations: {c: d}}, spec: {devices: {"+rest+"}}}")
	case "pod":
		source, rest, _ := strings.Cut(rest, " ")
		field, claim, _ := strings.Cut(source, "=")
		field = map[string]string{"claim": "resourceClaimName", "template": "resourceClaimTemplateName"}[field]
		if !strings.Contains(rest, "nodeSelector") {
			rest = "nodeSelector: {case: $}, " + rest
		}
		return applyAs(c, kube.Pods, key, fmt.Sprintf("spec: {containers: [{name: c, image: c}], resourceClaims: [{name: gpu, %s: %s}], %s}", field, claim, rest))
	case "finish":
		_, err := pods.Patch(ctx, key, types.MergePatchType, []byte(`{"status": {"phase": "Succeeded"}}`), "status")
		return err
	case "remove":
		return pods.Delete(ctx, key, *metav1.NewDeleteOptions(0))
	case "remove-claim":
		return kube.For(c.api.Client, kube.ResourceClaims).Delete(ctx, key, metav1.DeleteOptions{})
	}
	return fmt.Errorf("no such step: %s", line)
}

var generatedSuffix = regexp.MustCompile(`-gpu-\w{5}\b`)

// state describes a case's pods and claims, a line for each.
func (c deviceCase) state() (string, error) {
	pods, err := kube.For(c.api.Client, kube.Pods).List(c.t.Context(), c.name, metav1.ListOptions{})
	if err != nil {
		return "", err
	}
	claims, err := kube.For(c.api.Client, kube.ResourceClaims).List(c.t.Context(), c.name, metav1.ListOptions{})
	var lines []string
	for _, pod := range pods {
		statuses, _ := json.Marshal(pod.Status.ResourceClaimStatuses)
		line := fmt.Sprintf("pod %s on %q", pod.Name, pod.Spec.NodeName)
		for _, condition := range pod.Status.Conditions {
			line += " " + condition.Reason + " " + condition.Message
		}
		lines = append(lines, line+" "+string(statuses))
	}
	for _, claim := range claims {
		lines = append(lines, describeClaim(claim))
	}
	return generatedSuffix.ReplaceAllString(strings.ReplaceAll(strings.Join(lines, "\n"), c.name, "$"), "-gpu"), err
}

func describeClaim(claim *resourcev1.ResourceClaim) string {
	var devices, users, owners []string
	if allocation := claim.Status.Allocation; allocation != nil {
		for _, result := range allocation.Devices.Results {
			devices = append(devices, result.Request+"="+result.Device)
		}
	}
	for _, user := range claim.Status.ReservedFor {
		users = append(users, user.Resource+"/"+user.Name)
	}
	for _, owner := range claim.OwnerReferences {
		owners = append(owners, fmt.Sprint(owner.Kind, owner.Name, *owner.Controller, *owner.BlockOwnerDeletion))
	}
	allocation, _ := json.Marshal(claim.Status.Allocation)
	return fmt.Sprintf("claim %s has %v for %v deleted=%t %v %v %v %v %s", claim.Name, devices, users, claim.DeletionTimestamp != nil,
		claim.Finalizers, claim.Labels, claim.Annotations, owners, allocation)
}

func compareDevices(t *testing.T, theirs *testkit.API, ours *testkit.Cluster) {
	var cases map[string][]deviceStep
	testkit.Check(t, yaml.UnmarshalStrict(testkit.Must(os.ReadFile("testdata/devices.yaml"))(t), &cases))
	testkit.Delete(ours, kube.Nodes, "", "control-1", metav1.DeleteOptions{})
	for name := range cases { // all nodes come first, since messages count them
		deviceCase{t, theirs, name}.prepare()
		deviceCase{t, ours.API, name}.prepare()
	}
	states := map[string][]string{}
	for name, steps := range cases {
		c := deviceCase{t, ours.API, name}
		for i, step := range steps {
			for _, line := range step.Do {
				testkit.Check(t, c.do(line))
			}
			ours.Settle()
			state := testkit.Must(c.state())(t)
			if !strings.Contains(state, step.Want) || step.Want == "" {
				t.Errorf("%s, step %d: %q is not in\n%s", name, i+1, step.Want, state)
			}
			states[name] = append(states[name], state)
		}
	}
	// Upstream backs off for seconds, so its cases run side by side. Each step must bring it to our state.
	var running sync.WaitGroup
	for name, steps := range cases {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { deviceCase{t, theirs, name}.follow(steps, states[name]) })
		})
	}
	running.Wait()
}

func (c deviceCase) follow(steps []deviceStep, states []string) {
	for i, step := range steps {
		for _, line := range step.Do {
			testkit.Check(c.t, c.do(line))
		}
		testkit.Eventually(c.t, func() error {
			state, err := c.state()
			if err == nil && state != states[i] {
				err = fmt.Errorf("step %d\nupstream:\n%s\nours:\n%s", i+1, state, states[i])
			}
			return err
		})
	}
}
