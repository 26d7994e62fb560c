package network

import (
	"bytes"
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
	"github.com/miniplane/miniplane/kubelet/internal/kernel/kerneltest"
)

// shows checks "STATUS in SECONDS: STDOUT|STDERR", in which … is any text, and all spaces are alike.
func shows(t *testing.T, what string, result *kerneltest.Result, want string) {
	t.Helper()
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	got := squeeze(fmt.Sprintf("%d in %d: %s | %s", result.Status, int(result.Took.Seconds()), &result.Stdout, &result.Stderr))
	if !result.Exited || !regexp.MustCompile("^"+strings.ReplaceAll(regexp.QuoteMeta(squeeze(want)), "…", ".*")+"$").MatchString(got) {
		t.Errorf("%s (exited: %t):\n got %s\nwant %s", what, result.Exited, got, want)
	}
}

var commands = [][2]string{
	{"wget -qO- web", "0 in 0: home |"},
	{"wget -O - http://web:80/docs", "0 in 0: docs | Connecting to web:80 (10.128.0.3:80) Connecting to web:80 (10.128.0.3:80) writing to stdout - 100% |…| 5 0:00:00 ETA written to stdout"},
	{"wget -qO- alias shop", "0 in 0: home shop sells hats for $5 |"},
	{"wget web web", "1 in 0: | Connecting … 'index.html' saved Connecting … wget: can't open 'index.html': File exists"},
	{"wget --spider --timeout=1 web", "0 in 0: | Connecting to web (10.128.0.3:80) remote file exists"},
	{"wget -qS -O /dev/null web", "0 in 0: | HTTP/1.1 200 OK Server: nginx/1.27.3 Date: Wed, 02 Jan 2030 03:04:05 GMT Content-Type: text/html Content-Length: 5 …"},
	{"wget -q web/nothing", "1 in 0: | wget: server returned error: HTTP/1.1 404 Not Found"},
	{"wget -q web/../secret", "1 in 0: | wget: server returned error: HTTP/1.1 404 Not Found"},
	{"wget -q web/%2e%2e/secret", "1 in 0: | wget: server returned error: HTTP/1.1 404 Not Found"},
	{"wget -q web/empty/", "1 in 0: | wget: server returned error: HTTP/1.1 403 Forbidden"},
	{"wget -q --post-data a=b web", "1 in 0: | wget: server returned error: HTTP/1.1 405 Method Not Allowed"},
	{"wget -q web:81", "1 in 0: | wget: can't connect to remote host (10.128.0.3): Connection refused"},
	{"wget -q localhost", "1 in 0: | wget: can't connect to remote host (127.0.0.1): Connection refused"},
	{"wget -q -T 2 10.128.0.99", "1 in 2: | wget: download timed out"},
	{"wget -q 10.128.0.99", "1 in 127: | wget: can't connect to remote host (10.128.0.99): Connection timed out"},
	{"wget nobody:80", "1 in 0: | wget: bad address 'nobody:80'"},
	{"wget db.prod", "1 in 0: | wget: bad address 'db.prod'"},
	{"wget -qO- legacy", "0 in 0: This answer stands in for that of legacy, … |"},
	{"wget -qO- legacy:81", "1 in 0: | … Connection refused"},
	{"wget -q example.com", "127 in 0: | wget: not simulated: example.com, which is outside the cluster"},
	{"wget -q shop:6379", "127 in 0: | wget: not simulated: what port 6379 of container main in pod shop says"},
	{"wget -q https://legacy:80", "127 in 0: | wget: not simulated: TLS…"},
	{"wget --mirror web", "127 in 0: | wget: not simulated: wget's unknown flag: --mirror"},

	{"curl -s web", "0 in 0: home |"},
	{"curl web", "0 in 0: home | % Total % Received …"},
	{"curl -sI web", "0 in 0: HTTP/1.1 200 OK … Connection: keep-alive |"},
	{"curl -s web/docs", "0 in 0: <html> <head><title>301 Moved Permanently… |"},
	{"curl -sL -w %{num_redirects},%{url_effective} web/docs", "0 in 0: docs 1,http://web/docs/ |"},
	{"curl -s -o /dev/null -w %{http_code} web/nothing", "0 in 0: 404 |"},
	{"curl -fsS web/nothing", "22 in 0: | curl: (22) The requested URL returned error: 404"},
	{"curl -sv -X PUT -H Host:x -d a=b shop", "0 in 0: shop sells … | … > PUT / HTTP/1.1 > Content-Length: 3 … > Host:x > < HTTP/1.1 200 OK …"},
	{"curl -s -w %{http_code} web:81", "7 in 0: 000 |"},
	{"curl -s --retry 2 web:81", "7 in 0: |"},
	{"curl -s --retry 2 --retry-connrefused web:81", "7 in 3: |"},
	{"curl nobody", "6 in 0: | curl: (6) Could not resolve host: nobody"},
	{"curl -m 3 10.128.0.99", "28 in 3: | curl: (28) Connection timed out after 3001 milliseconds"},
	{"curl --connect-timeout 1.5 -s 10.128.0.99", "28 in 1: |"},
	{"curl -k https://web:80", "35 in 0: | curl: (35) …"},
	{"curl -s -w %{certs} web", "127 in 0: home | curl: not simulated: …"},

	{"nc -z shop 6379", "0 in 0: |"},
	{"nc -zv shop 79-80", "0 in 0: | nc: shop (10.128.0.4:79): Connection refused shop (10.128.0.4:80) open"},
	{"nc -z -w 2 10.128.0.99 80", "1 in 2: |"},
	{"nc -z nobody 80", "1 in 0: | nc: bad address 'nobody'"},
	{"nc -w1 shop 6379", "0 in 0: |"},
	{"nc -l -p 80 -w 4", "1 in 4: | nc: timeout"},
	{"telnet shop 1", "1 in 0: | telnet: can't connect to remote host (10.128.0.4): Connection refused"},

	{"ping -c 2 web", "0 in 1: PING web (10.128.0.3): 56 data bytes 64 bytes from 10.128.0.3: seq=0 … seq=1 … 2 packets transmitted, 2 packets received, 0% packet loss … |"},
	{"ping -c1 -W 2 10.128.0.99", "1 in 2: PING … 1 packets transmitted, 0 packets received, 100% packet loss |"},
	{"ping -q -w 3 web", "0 in 3: PING … 3 packets transmitted, 3 packets received… |"},
	{"ping 203.0.113.1", "127 in 0: PING … | ping: not simulated: 203.0.113.1, which is outside the cluster"},

	{"nslookup web", "0 in 0: Server: 10.96.0.10 Address: 10.96.0.10:53 Name: web.default.svc.cluster.local Address: 10.128.0.3 |"},
	{"nslookup nobody", "1 in 0: Server: … ** server can't find nobody: NXDOMAIN |"},
	{"nslookup web 10.128.0.99", "1 in 5: | ;; connection timed out; no servers could be reached"},
	{"nslookup kubernetes.io", "127 in 0: | nslookup: not simulated: kubernetes.io, which is outside the cluster"},
	{"dig +short web", "0 in 0: |"},
	{"dig +short +search web A", "0 in 0: 10.128.0.3 |"},
	{"dig web.default.svc.cluster.local", "0 in 0: … status: NOERROR… ANSWER SECTION: web.default.svc.cluster.local. 30 IN A 10.128.0.3 … |"},
	{"host web.default", "0 in 0: web.default.svc.cluster.local has address 10.128.0.3 |"},
	{"getent hosts web", "0 in 0: 10.128.0.3 web.default.svc.cluster.local |"},
	{"getent hosts nobody", "2 in 0: |"},
	{"dig +time=2 web @10.128.0.99", "9 in 2: | ;; no servers could be reached"},
	{"wget -c -o /dev/null web web", "0 in 0: |"},
	{"getent passwd 0", "0 in 0: root:x:0:0::/root:/bin/sh |"},
	{"getent passwd nobody", "2 in 0: |"},
	{"netstat -t", "127 in 0: | netstat: not simulated: sockets that do not listen"},
	{"ip a show eth0", "0 in 0: 2: eth0: … inet 10.128.0.2/24 scope global eth0 |"},
	{"ifconfig", "0 in 0: eth0 … inet addr:10.128.0.2 … lo … |"},
}

func TestPrograms(t *testing.T) {
	for _, tc := range commands {
		r := newRig(t)
		shows(t, tc[0], r.Run(r.job("client", "", tc[0]), time.Hour), tc[1])
	}
}

func TestOldBusyboxHasItsOwnNslookup(t *testing.T) {
	r := newRig(t)
	r.add("old", "busybox:1.28")
	const server = "Server: 10.96.0.10 Address 1: 10.96.0.10 kube-dns.kube-system.svc.cluster.local"
	shows(t, "a name", r.Run(r.job("old", "", "nslookup web"), time.Hour), "0 in 0: "+server+" Name: web Address 1: 10.128.0.3 |")
	shows(t, "none", r.Run(r.job("old", "", "nslookup db"), time.Hour), "1 in 0: "+server+" | nslookup: can't resolve 'db'")
}

func TestAPolicyComesBeforeWhatIsNotSimulated(t *testing.T) {
	r := newRig(t)
	r.dropped[netpath.Internet.String()] = true
	shows(t, "without egress", r.Run(r.job("client", "", "wget -qT1 example.com"), time.Hour), "1 in 1: | wget: download timed out")
	r.dropped[netpath.DNS.Addr().String()] = true
	shows(t, "without DNS", r.Run(r.job("client", "", "wget example.com"), time.Hour), "1 in 5: | wget: bad address 'example.com'")
	shows(t, "with a limit", r.Run(r.job("client", "", "curl -m2 web"), time.Hour), "28 in 2: | curl: (28) Resolving timed out …")
}

func TestAConnectionGetsThroughOnceTheWayIsClear(t *testing.T) {
	r := newRig(t)
	r.dropped["10.128.0.3"] = true
	result := r.Begin(r.job("client", "", "wget -qO- web"))
	r.Skip(5 * time.Second)
	r.dropped["10.128.0.3"] = false
	r.Skip(5 * time.Second)
	shows(t, "wget", result, "0 in 7: home |")
}

func TestNetcatSpeaksToServers(t *testing.T) {
	r := newRig(t)
	r.add("far", "shop", miniplanev1.Serve{Port: 80, Body: "from afar"})
	const get = "GET / HTTP/1.0\n\n"
	for _, tc := range [][3]string{
		{get, "nc web 80", "0 in 0: HTTP/1.1 200 OK … home |"},
		{get, "nc far 80", "0 in 0: HTTP/1.1 200 OK … from afar |"},
		{"hello\n", "nc web 80", "0 in 0: HTTP/1.1 400 Bad Request … |"},
		{"ruok", "nc legacy 80", "127 in 0: | nc: not simulated: what port 80 of container main in pod legacy says"},
	} {
		shows(t, tc[1], r.Run(r.job("client", tc[0], tc[1]), time.Hour), tc[2])
	}
}

func TestScriptsListen(t *testing.T) {
	r := newRig(t)
	r.add("peer", "busybox").write("site/index.html", "by httpd\n")
	ask := func(input, line, want string) {
		t.Helper()
		shows(t, line, r.Run(r.job("client", input, line), time.Hour), want)
	}
	once := r.Begin(r.job("peer", "pong\n", "nc -l -p 9000"))
	ask("ping\n", "nc peer 9000", "0 in 0: pong |")
	shows(t, "the listener", once, "0 in 0: ping |")
	ask("", "nc -z peer 9000", "1 in 0: |")

	r.Begin(r.job("peer", "HTTP/1.1 503 Busy\n\nlater", "nc -l 9001"))
	ask("", "curl -s -w ,%{http_code} peer:9001", "0 in 0: later,503 |")

	r.Begin(r.job("peer", "", "nc -lk -p 9002 -e echo again"))
	ask("", "nc peer 9002", "0 in 0: again |")
	ask("", "curl peer:9002", "1 in 0: | curl: (1) Received HTTP/0.9 when not allowed")
	shows(t, "a second listener", r.Run(r.job("peer", "", "nc -l -p 9002"), time.Hour), "1 in 0: | nc: bind: Address already in use")

	shows(t, "a daemon", r.Run(r.job("peer", "", "httpd -p 8080 -h /site"), time.Hour), "0 in 0: |")
	ask("", "wget -qO- peer:8080", "0 in 0: by httpd |")
	r.Begin(r.job("peer", "", "httpd -f -p 127.0.0.1:8081 -h /site"))
	ask("", "nc -z peer 8081", "1 in 0: |")
	shows(t, "netstat", r.Run(r.job("peer", "", "netstat -tln"), time.Hour), "0 in 0: Active … tcp 0 0 0.0.0.0:8080 0.0.0.0:* LISTEN tcp 0 0 127.0.0.1:8081 … 0.0.0.0:9002 0.0.0.0:* LISTEN |")
	shows(t, "from within", r.Run(r.job("peer", "", "wget -qO- localhost:8081"), time.Hour), "0 in 0: by httpd |")
}

func TestNginxOfAScriptNeedsTheImagesSettings(t *testing.T) {
	r := newRig(t)
	own := r.add("own", "nginx")
	own.write("usr/share/nginx/html/index.html", "made by the script\n")
	job := &kernel.Job{Box: own.box, Args: []string{"nginx", "-g", "daemon off;"}}
	server := r.Begin(job)
	shows(t, "a request", r.Run(r.job("client", "", "wget -qO- own"), time.Hour), "0 in 0: made by the script |")
	r.Do(func() { job.Signal(kernel.SIGTERM) })
	shows(t, "the server", server, "0 in 0: |")

	own.Spec().VolumeMounts = []corev1.VolumeMount{{MountPath: "/etc/nginx/conf.d"}}
	shows(t, "with a volume", r.Run(r.job("own", "", "nginx"), time.Hour), "127 in 0: | nginx: not simulated: nginx with settings of its own")
}

func TestAScriptDoesNotGoOnWithAnInventedAnswer(t *testing.T) {
	for line, lacks := range map[string]bool{
		"curl -s legacy": true, "wget -qO- legacy": true, "curl -s web": false, "curl -so /dev/null legacy": false,
		"curl -sI legacy": true, "curl -so /o legacy": true, "wget -qO /o legacy": true, "wget -qO /o web": false, "wget -q legacy": false,
	} {
		r := newRig(t)
		job := r.job("client", "", "sh")
		job.Strict, job.Program = true, func(p *kernel.Proc) int {
			child := p.Command(strings.Fields(line)...)
			child.Stdout = p.Kernel().NewPipe()
			return child.Run()
		}
		if result := r.Run(job, time.Hour); (result.Lack != "") != lacks || !lacks && result.Status != 0 {
			t.Errorf("%s into a pipe: %+v", line, result.Exit)
		}
	}
}

func TestAPortThatOnlyAcceptsGivesNoPageToTheOutside(t *testing.T) {
	r := newRig(t)
	stream := bytes.NewBufferString("GET / HTTP/1.0\r\n\r\n")
	if err := r.Serve(t.Context(), r.pods["shop"].box.Pod, 6379, netip.Addr{}, stream); err == nil || stream.Len() > 0 {
		t.Errorf("got %v and %q", err, stream)
	}
}

func FuzzPrograms(f *testing.F) {
	for _, tc := range commands {
		f.Add(tc[0], "GET /docs HTTP/1.1\r\nHost: a\r\n\r\n")
	}
	f.Add("nc web 80", "HEAD /%zz HTTP/1.0\n\n")
	f.Add("curl -iL peer", "HTTP/1.1 302 Found\nLocation: //web/\nTransfer-Encoding: chunked\n\n2\r\nab\r\n0\r\n\r\n")
	f.Fuzz(func(t *testing.T, line, input string) {
		if len(strings.Fields(line)) == 0 {
			return
		}
		r := newRig(t)
		r.add("peer", "busybox")
		r.Begin(r.job("peer", input, "nc -l -p 80"))
		job := r.job("client", input, line)
		job.Strict = true
		if result := r.Run(job, 10*time.Second); strings.Contains(result.Lack, "cannot run that here:") {
			t.Error("it has panicked:", result.Lack)
		}
	})
}
