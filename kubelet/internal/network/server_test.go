package network

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
)

func get(port int, path string) *corev1.ProbeHandler {
	return &corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromInt(port), Path: path, Scheme: corev1.URISchemeHTTP}}
}

func socket(port int) *corev1.ProbeHandler {
	return &corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(port)}}
}

func TestProbes(t *testing.T) {
	r := newRig(t)
	r.add("cloned", "nginx", miniplanev1.Serve{Port: 80, Root: "/www", Like: miniplanev1.LikeNginx}).incomplete = true
	for _, tc := range []struct {
		pod     string
		handler *corev1.ProbeHandler
		want    string
	}{
		{"web", get(80, ""), ""},
		{"web", get(80, "docs?full=1"), ""},
		{"web", get(80, "/healthz"), "HTTP probe failed with statuscode: 404"},
		{"web", get(80, "/empty"), "HTTP probe failed with statuscode: 403"},
		{"web", get(81, "/"), `Get "http://10.128.0.3:81/": dial tcp 10.128.0.3:81: connect: connection refused`},
		{"web", socket(80), ""},
		{"web", socket(81), "dial tcp 10.128.0.3:81: connect: connection refused"},
		{"shop", get(6379, "/"), ""},
		{"legacy", get(9, "/"), ""},
		{"cloned", get(80, "/healthz"), ""},
		{"client", socket(80), "dial tcp 10.128.0.2:80: connect: connection refused"},
	} {
		if got, _ := r.Probe(r.pods[tc.pod], tc.handler, kerneltest.Epoch); got != tc.want {
			t.Errorf("%s, %s: got %q, want %q", tc.pod, tc.handler, got, tc.want)
		}
	}
}

func TestAServerThatFailsLaterHasItsProbeAskedThen(t *testing.T) {
	r := newRig(t)
	pod := r.add("tired", "a", miniplanev1.Serve{Port: 80, Body: "ok", FailAfter: &metav1.Duration{Duration: 10 * time.Second}})
	if failure, _ := r.Probe(pod, get(80, "/"), kerneltest.Epoch.Add(3*time.Second)); failure != "" || len(r.asked) != 1 || r.asked[0] != 7*time.Second {
		t.Errorf("at first: %q, and asked again after %v", failure, r.asked)
	}
	if failure, _ := r.Probe(pod, get(80, "/"), kerneltest.Epoch.Add(10*time.Second)); !strings.HasSuffix(failure, "500") {
		t.Errorf("then: %q", failure)
	}
}

func TestProbesOutlastTheGapBetweenTwoListeners(t *testing.T) {
	r := newRig(t)
	peer := r.add("peer", "busybox")
	r.Begin(r.job("peer", "", "nc -l -p 80"))
	r.Run(r.job("client", "", "nc -z peer 80"), time.Second)
	for _, open := range []bool{true, false} {
		again := r.expireBindings(peer.box.Pod)
		if failure, _ := r.Probe(peer, socket(80), r.Clock.Now()); (failure == "") != open {
			t.Fatalf("got %q, and open should be %t", failure, open)
		}
		r.Skip(again)
	}
	if len(r.bound) > 0 {
		t.Errorf("left: %v", r.bound)
	}
}

func TestARequestIsLoggedAndCostsTime(t *testing.T) {
	r := newRig(t)
	slow := r.add("slow", "nginx", miniplanev1.Serve{Port: 80, Body: "done", Like: miniplanev1.LikeNginx, CPUPerRequest: metav1.Duration{Duration: 3 * time.Second}})
	shows(t, "without a limit", r.Run(r.job("client", "", "wget -qO- slow/a?b"), time.Hour), "0 in 3: done |")
	if want := `10.128.0.2 - - [02/Jan/2030:03:04:05 +0000] "GET /a?b HTTP/1.1" 200 4 "-" "Wget" "-"`; len(slow.log) != 1 || slow.log[0] != want {
		t.Errorf("the log is %q", slow.log)
	}
	slow.Spec().Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("400m")}
	shows(t, "with one", r.Run(r.job("client", "", "wget -qO- slow"), time.Hour), "0 in 7: done |")
	shows(t, "in a hurry", r.Run(r.job("client", "", "curl -m 1 slow"), time.Hour), "28 in 1: | curl: (28) Operation timed out …")

	cut := r.Begin(r.job("client", "", "curl slow"))
	r.Skip(time.Second)
	delete(r.pods, "slow")
	r.Skip(time.Minute)
	shows(t, "while the server ends", cut, "56 in …: | curl: (56) Recv failure: Connection reset by peer")
}

func TestUsageFollowsTheRequestsUpToTheLimit(t *testing.T) {
	for _, tc := range []struct {
		pause       time.Duration
		limit, want int64
	}{{75 * time.Millisecond, 0, 250}, {75 * time.Millisecond, 500, 250}, {0, 0, 1000}, {0, 500, 500}} {
		var requests Requests
		now := kerneltest.Epoch
		for now.Sub(kerneltest.Epoch) < time.Minute {
			now = now.Add(requests.serve(now, 25*time.Millisecond, tc.limit) + tc.pause)
		}
		if got := requests.MilliCPU(now); got < tc.want*97/100 || got > tc.want*103/100 || len(requests.spans) > 40 {
			t.Errorf("%+v: got %dm from %d spans", tc, got, len(requests.spans))
		}
		if got := requests.MilliCPU(now.Add(window)); got != 0 {
			t.Errorf("%+v: %dm after a quiet time", tc, got)
		}
	}
}
