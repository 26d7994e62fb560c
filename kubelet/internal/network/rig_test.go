package network

import (
	"bytes"
	"io/fs"
	"net/netip"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
)

// A rig is a network whose pods are named in DNS. Whole clusters are in test/network.
type rig struct {
	*kerneltest.Machine
	*Network
	pods map[string]*testPod
	// dropped holds the addresses to which nothing gets through.
	dropped map[string]bool
	// asked holds the times at which probes are to be asked again.
	asked []time.Duration
}

func newRig(t testing.TB) *rig {
	r := &rig{Machine: kerneltest.New(t), pods: map[string]*testPod{}, dropped: map[string]bool{"10.128.0.99": true}}
	r.Network = &Network{
		kernel: r.Kernel, now: r.Clock.Now, cluster: r, bound: map[kube.Key][]*binding{},
		running: func(key kube.Key) []Container {
			if pod := r.pods[key.Name]; pod != nil {
				return []Container{pod}
			}
			return nil
		},
		changed: func(_ kube.Key, after time.Duration) { r.asked = append(r.asked, after) },
	}
	r.add("client", "busybox")
	web := r.add("web", "nginx:1.27.3", miniplanev1.Serve{Port: 80, Root: "/www", Like: miniplanev1.LikeNginx})
	web.write("www/index.html", "home\n")
	web.write("www/docs/index.html", "docs\n")
	web.write("www/empty/a.txt", "")
	web.write("secret", "secret\n")
	r.add("shop", "shop", miniplanev1.Serve{Port: 80, Body: "$HOSTNAME sells ${GOODS} for $5\n"}, miniplanev1.Serve{Port: 6379})
	legacy := r.add("legacy", "legacy")
	legacy.opaque, legacy.Spec().Ports = true, []corev1.ContainerPort{{ContainerPort: 80, Protocol: corev1.ProtocolTCP}}
	return r
}

// add makes a pod. They have the addresses from 10.128.0.2 on, and one that is named far is on another kubelet.
func (r *rig) add(name, image string, serves ...miniplanev1.Serve) *testPod {
	p := &testPod{serves: serves, files: fstest.MapFS{}, ip: netip.AddrFrom4([4]byte{10, 128, 0, byte(2 + len(r.pods))}).String()}
	p.pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}}}
	p.box = &kernel.Box{Pod: kube.KeyOf(p.pod), Name: "main", Hostname: name, Files: testFiles{pod: p}, Image: testImage(strings.Split(image, ":")[0])}
	p.box.Launch = func(proc *kernel.Proc) int {
		if program := r.Program(proc.Args[0]); program != nil {
			return program(proc)
		}
		_, _ = pour(proc.Stdout, strings.NewReader(strings.Join(proc.Args[1:], " ")+"\n")) // all else is echo
		return 0
	}
	p.write("etc/resolv.conf", "search default.svc.cluster.local svc.cluster.local\nnameserver 10.96.0.10\noptions ndots:5\n")
	p.write("etc/hosts", "::1 localhost\n127.0.0.1 localhost\n10.128.0.3 alias # of web\n")
	p.write("etc/passwd", "root:x:0:0::/root:/bin/sh\n")
	r.pods[name] = p
	return p
}

func (r *rig) job(pod, input, line string) *kernel.Job {
	return &kernel.Job{Box: r.pods[pod].box, Args: strings.Fields(line), Stdin: strings.NewReader(input)}
}

func (r *rig) prepare(*kernel.Proc) error { return nil }

func (r *rig) services(string) []*corev1.Service { return nil }

func (r *rig) runs(node string) bool { return node != "far" }

func (r *rig) call(_ *kernel.Proc, call controlapi.PodCall) (kubeletapi.Answer, error) {
	return r.Call(call.To, call.Call), nil
}

func (r *rig) answer(_ *kernel.Proc, question *dns.Msg) (*dns.Msg, error) {
	q, reply := question.Question[0], &dns.Msg{}
	pod := r.pods[strings.TrimSuffix(q.Name, ".default.svc.cluster.local.")]
	switch {
	case pod != nil:
		reply.Answer = []dns.RR{&dns.A{Hdr: dns.RR_Header{Name: q.Name, Rrtype: dns.TypeA, Class: dns.ClassINET, Ttl: 30}, A: netip.MustParseAddr(pod.ip).AsSlice()}}
	case q.Name == "prod.svc.cluster.local.":
	case strings.HasSuffix(q.Name, ".cluster.local."):
		reply.Rcode = dns.RcodeNameError
	default:
		reply.Rcode = dns.RcodeRefused
	}
	return reply, nil
}

func (r *rig) walk(_ *kernel.Proc, from *corev1.Pod, a netpath.Attempt) (netpath.Outcome, error) {
	o := netpath.Outcome{Result: netpath.Outside, To: a.To, Source: netip.MustParseAddr(from.Status.PodIP)}
	for name, pod := range r.pods {
		if pod.ip == a.To.Addr().String() {
			o.Result, o.Pods, o.Node = netpath.Arrives, []kube.Key{pod.box.Pod}, name
		}
	}
	if r.dropped[a.To.Addr().String()] {
		o.Result = netpath.Dropped
	} else if a.To == netpath.DNS {
		o.Result = netpath.Answered
	}
	return o, nil
}

type testPod struct {
	pod                *corev1.Pod
	ip                 string
	serves             []miniplanev1.Serve
	opaque, incomplete bool
	box                *kernel.Box
	files              fstest.MapFS
	requests           Requests
	log                []string
}

func (p *testPod) Pod() *corev1.Pod            { return p.pod }
func (p *testPod) Spec() *corev1.Container     { return &p.pod.Spec.Containers[0] }
func (p *testPod) Env() []string               { return []string{"GOODS=hats"} }
func (p *testPod) IP() string                  { return p.ip }
func (p *testPod) Started() time.Time          { return kerneltest.Epoch }
func (p *testPod) Serves() []miniplanev1.Serve { return p.serves }
func (p *testPod) Opaque() bool                { return p.opaque }
func (p *testPod) Incomplete() bool            { return p.incomplete }
func (p *testPod) Box() *kernel.Box            { return p.box }
func (p *testPod) Requests() *Requests         { return &p.requests }

func (p *testPod) Log(_ time.Time, text string) { p.log = append(p.log, text) }

func (p *testPod) write(name, content string) { p.files[name] = &fstest.MapFile{Data: []byte(content)} }

type testImage string

func (i testImage) Name() string  { return string(i) }
func (i testImage) Busybox() bool { return true }

// testFiles has only what the network uses.
type testFiles struct {
	kernel.Files
	pod *testPod
}

func (f testFiles) Lacks(string) bool { return false }

func (f testFiles) Stat(name string) (fs.FileInfo, error) { return f.pod.files.Stat(relative(name)) }

func (f testFiles) ReadDir(name string) ([]fs.DirEntry, error) {
	return f.pod.files.ReadDir(relative(name))
}

func relative(name string) string { return strings.TrimPrefix(strings.TrimSuffix("."+name, "/"), "./") }

func (f testFiles) OpenFile(name string, flag int, _ fs.FileMode) (kernel.File, error) {
	file := f.pod.files[relative(name)]
	switch {
	case file != nil && flag&os.O_EXCL != 0:
		return nil, syscall.EEXIST
	case file == nil && flag&os.O_CREATE == 0:
		return nil, syscall.ENOENT
	case file == nil || flag&os.O_TRUNC != 0:
		file = &fstest.MapFile{}
		f.pod.files[relative(name)] = file
	}
	return testFile{bytes.NewReader(file.Data), file}, nil
}

type testFile struct {
	*bytes.Reader
	file *fstest.MapFile
}

func (f testFile) Close() error { return nil }

func (f testFile) Write(data []byte) (int, error) {
	f.file.Data = append(f.file.Data, data...)
	return len(data), nil
}
