package nodes

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestKubeletRefusesWhatASpecAloneRulesOut(t *testing.T) {
	w := start(t, cluster.Options{Nodes: 2, Controllers: "*,-taint-eviction"}) // which would delete the pod on the tainted node
	w.editNode("node-2", func(n *corev1.Node) {
		n.Spec.Taints = []corev1.Taint{{Key: "gpu", Effect: corev1.TaintEffectNoExecute}, {Key: "other", Effect: corev1.TaintEffectNoSchedule}}
	})
	w.Apply(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}, spec: {accessModes: [ReadWriteMany], resources: {requests: {storage: 1Gi}}}}`)
	const (
		badConfig = "Pending app=CreateContainerConfigError"
		creating  = "Pending app=ContainerCreating"
		unready   = "Running app=running"
		noPort    = ` probe errored and resulted in unknown state: strconv.Atoi: parsing "web": invalid syntax`
	)
	subPath := func(value string) string {
		return "volumes: [{name: v}], containers: [{env: [{name: A, value: '" + value + "'}], volumeMounts: [{name: v, mountPath: /v, subPathExpr: $(A)}]}]"
	}
	cases := []struct{ spec, want, event string }{
		{"nodeName: node-2", "Failed TaintToleration", "TaintToleration: Predicate TaintToleration failed: node(s) had taints that the pod didn't tolerate"},
		{"nodeName: node-2, tolerations: [{key: gpu, operator: Exists}]", healthy, ""},
		{"nodeName: node-1, containers: [{resources: {limits: {example.com/licence: 1}}}]", healthy, ""},
		{"securityContext: {sysctls: [{name: net/core/somaxconn, value: '9'}]}", "Failed SysctlForbidden", `SysctlForbidden: forbidden sysctl: "net.core.somaxconn" not allowlisted`},
		{"securityContext: {sysctls: [{name: net/ipv4/tcp_rmem, value: '9'}]}", healthy, ""},
		{"os: {name: windows}", "Failed PodOSNotSupported", "PodOSNotSupported: Failed to admit pod as the OS field doesn't match node OS"},
		{"os: {name: linux}", healthy, ""},
		{"securityContext: {runAsNonRoot: true, runAsUser: 0}", badConfig, `Failed: Error: container's runAsUser breaks non-root policy (pod: "pod-`},
		{"securityContext: {runAsNonRoot: true, runAsUser: 1}, containers: [{securityContext: {runAsUser: 0}}]", badConfig, ""},
		{"securityContext: {runAsNonRoot: true, runAsUser: 0}, containers: [{securityContext: {runAsNonRoot: false}}]", healthy, ""},
		{"securityContext: {runAsNonRoot: true}", healthy, ""},
		{subPath(""), badConfig, "Failed: Error: missing value for A"},
		{subPath("/a"), badConfig, "Failed: Error: error SubPath `/a` must not be an absolute path"},
		{subPath("a/../.."), badConfig, "Failed: Error: unable to provision SubPath"},
		{subPath("a"), healthy, ""},
		{"setHostnameAsFQDN: true, subdomain: s, hostname: " + strings.Repeat("h", 37), creating, "FailedCreatePodSandBox: Failed to create pod sandbox: failed to construct FQDN"},
		{"setHostnameAsFQDN: true, subdomain: s, hostname: " + strings.Repeat("h", 36), healthy, ""},
		{"volumes: [{name: v, persistentVolumeClaim: {claimName: files}}], containers: [{volumeDevices: [{name: v, devicePath: /dev/v}]}]", creating,
			"FailedMount: Unable to attach or mount volumes: volume v has volumeMode Filesystem, but is specified in volumeDevices"},
		{"containers: [{readinessProbe: {httpGet: {port: web}}}]", unready, "Unhealthy: Readiness" + noPort},
		{"containers: [{startupProbe: {tcpSocket: {port: web}}}]", unready, "Unhealthy: Startup" + noPort},
		{"containers: [{livenessProbe: {httpGet: {port: web}}}]", healthy, "Unhealthy: Liveness" + noPort},
		{"containers: [{ports: [{name: web, containerPort: 80}], readinessProbe: {httpGet: {port: web}}}]", healthy, ""},
		{"restartPolicy: Never, containers: [{lifecycle: {postStart: {httpGet: {port: web}}}}]", "Failed app=Error(143)", "FailedPostStartHook: PostStartHook failed"},
	}
	for i, tc := range cases {
		testkit.Create(w, kube.Pods, newPod(t, fmt.Sprint("pod-", i), "", tc.spec))
	}
	labelled := newPod(t, "labelled", "", "")
	labelled.Labels[corev1.LabelOSStable] = "windows"
	testkit.Create(w, kube.Pods, labelled)
	w.Skip(time.Minute)
	for i, tc := range cases {
		name := fmt.Sprint("pod-", i)
		if got := summary(w.pod(name)); got != tc.want {
			t.Errorf("%s: got %q, want %q", tc.spec, got, tc.want)
		} else if tc.event != "" {
			w.said(name, "Warning "+tc.event)
		}
	}
	w.after(0, "labelled", "Failed PodOSSelectorNodeLabelDoesNotMatch")
}

func TestPodsGetAddressesFromTheRangeThatTheirNodeCameWith(t *testing.T) {
	t.Parallel()
	options := cluster.Options{Nodes: 1, DataDir: t.TempDir()}
	w := world{testkit.Start(t, options)}
	w.Apply(`{apiVersion: v1, kind: Node, metadata: {name: own}, spec: {podCIDR: 192.168.7.8/29}}`)
	for i := range 4 {
		equal(t, "address", w.run(fmt.Sprint("pod-", i), "", "nodeName: own").Status.PodIP, fmt.Sprint("192.168.7.", 10+i))
	}
	w.Cluster.Cluster.Stop()
	w = world{testkit.Start(t, options)}
	equal(t, "address after a restart", w.run("pod-4", "", "nodeName: own").Status.PodIP, "192.168.7.14")
	equal(t, "address once all are taken", w.run("pod-5", "", "nodeName: own").Status.PodIP, "")
	w.said("pod-5", "Warning FailedCreatePodSandBox: Failed to create pod sandbox: failed to allocate for range 0: no IP addresses available in range set: 192.168.7.9-192.168.7.14")
	remove(w, kube.Pods, ns, "pod-1")
	w.Skip(time.Minute)
	equal(t, "the freed address", w.pod("pod-5").Status.PodIP, "192.168.7.11")
	given := netip.MustParsePrefix(w.node("node-1").Spec.PodCIDR)
	equal(t, "another node's pod is in its range", given.Contains(netip.MustParseAddr(w.run("other", "", "nodeName: node-1").Status.PodIP)), true)
}

func TestNodesCarryTheOlderLabelsToo(t *testing.T) {
	t.Parallel()
	options := cluster.Options{Nodes: 1, DataDir: t.TempDir()}
	w := world{testkit.Start(t, options)}
	older := func(name string) string {
		var values []string
		for _, key := range []string{"beta.kubernetes.io/os", "beta.kubernetes.io/arch", corev1.LabelInstanceType, corev1.LabelFailureDomainBetaZone, corev1.LabelFailureDomainBetaRegion} {
			values = append(values, w.node(name).Labels[key])
		}
		return strings.TrimSpace(strings.Join(values, " "))
	}
	w.Apply(`{apiVersion: miniplane.dev/v1, kind: NodeGroup, metadata: {name: arm}, spec: {replicas: 1,
  template: {labels: {kubernetes.io/arch: arm64, failure-domain.beta.kubernetes.io/zone: far}}}}`)
	equal(t, "a group's node", older("node-1"), "linux amd64 node zone-a local")
	equal(t, "a control node", older("control-1"), "linux amd64")
	equal(t, "a template's node", older("arm-1"), "linux arm64 arm far local")
	equal(t, "its zone", w.node("arm-1").Labels[corev1.LabelTopologyZone], "far")
	equal(t, "the annotation", w.node("node-1").Annotations["volumes.kubernetes.io/controller-managed-attach-detach"], "true")
	w.editNode("control-1", func(n *corev1.Node) { n.Labels[corev1.LabelArchStable] = "s390x" })
	equal(t, "after a change", older("control-1"), "linux s390x")

	w.Apply(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk, labels: {failure-domain.beta.kubernetes.io/zone: far__farther}},
  spec: {storageClassName: old, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], nfs: {server: nas, path: /}}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: disk, annotations: {volume.beta.kubernetes.io/storage-class: old}},
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	const disk = "volumes: [{name: v, persistentVolumeClaim: {claimName: disk}}], nodeSelector: {beta.kubernetes.io/arch: "
	equal(t, "a pod in its volume's zone", w.run("near", "", disk+"arm64}").Spec.NodeName, "arm-1")
	mentions(t, condition(w.run("away", "", disk+"amd64}"), corev1.PodScheduled), "no available volume zone")

	w.editNode("node-1", func(n *corev1.Node) { delete(n.Labels, corev1.LabelFailureDomainBetaZone) })
	w.Cluster.Cluster.Stop()
	w = world{testkit.Start(t, options)}
	w.Settle()
	equal(t, "a node that was stored without", older("node-1"), "linux amd64 node zone-a local")
}
