package envtest

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

// suiteVariable makes this program a suite, on the folder that it names, with its arguments as flags.
const suiteVariable = "MINIPLANE_TEST_SUITE_ON"

// beASuite starts an environment, prints its addresses, and waits to be killed.
func beASuite() {
	env := environment(os.Getenv(suiteVariable), os.Args[1:]...)
	if _, err := env.Start(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	fmt.Println(env.ControlPlane.Etcd.URL.Host, env.ControlPlane.APIServer.SecureServing.HostPort())
	_, _ = os.Stdin.Read(make([]byte, 1))
}

func suite(t *testing.T, temp string, flags ...string) *exec.Cmd {
	command := exec.Command(testkit.Must(os.Executable())(t), flags...)
	command.Env = append(os.Environ(), suiteVariable+"="+ours(t), "TMPDIR="+temp)
	return command
}

func TestAKilledSuiteLeavesNothingButTheFoldersThatItChose(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		controllers string
		flags       []string
		chosen      bool
	}{
		"as envtest starts it": {},
		"with a kubelet":       {controllers: "kubelet"},
		"with a real etcd":     {flags: []string{"etcd:quota-backend-bytes=1000000000"}},
		"with its own folder":  {chosen: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			temp, want := t.TempDir(), "[]"
			if c.chosen {
				c.flags, want = []string{"etcd:data-dir=" + filepath.Join(temp, "mine")}, "[mine]"
			}
			command := suite(t, temp, c.flags...)
			command.Env = append(command.Env, "MINIPLANE_ENVTEST_CONTROLLERS="+c.controllers)
			testkit.Must(command.StdinPipe())(t)
			out := testkit.Must(command.StdoutPipe())(t)
			testkit.Check(t, command.Start())
			addresses, err := bufio.NewReader(out).ReadString('\n')
			testkit.Check(t, command.Process.Kill())
			_ = command.Wait()
			testkit.Check(t, err)
			testkit.Eventually(t, func() error {
				for address := range strings.FieldsSeq(addresses) {
					if connection, err := net.Dial("tcp", address); err == nil {
						return fmt.Errorf("%s still listens: %w", address, connection.Close())
					}
				}
				var left []string
				for _, entry := range testkit.Must(os.ReadDir(temp))(t) {
					// The programs never hear of the folder for the suite's webhooks, nor of one for data that a flag overrides.
					inside, _ := os.ReadDir(filepath.Join(temp, entry.Name()))
					if !strings.HasPrefix(entry.Name(), "envtest-serving-certs-") && (len(inside) > 0 || !c.chosen) {
						left = append(left, entry.Name())
					}
				}
				if fmt.Sprint(left) != want {
					return fmt.Errorf("%v are left", left)
				}
				return noProcessNames(temp)
			})
		})
	}
}

// noProcessNames fails while a process has a text in its arguments.
func noProcessNames(text string) error {
	all, err := exec.Command("ps", "-A", "-ww", "-o", "args").Output()
	for line := range strings.Lines(string(all)) {
		if strings.Contains(line, text) {
			return fmt.Errorf("this still runs: %s", line)
		}
	}
	return err
}

func TestARefusalReachesTheSuitesOutputOnce(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/proc/self/fd"); err != nil {
		t.Skip("on this system it goes to the terminal")
	}
	out, err := suite(t, t.TempDir(), "feature-gates=ImageVolume=true").CombinedOutput()
	lines := strings.Split(strings.TrimSpace(string(out)), "\n")
	if err == nil || len(lines) != 2 || !strings.HasPrefix(lines[0], "miniplane as kube-apiserver: cannot honour --feature-gates=ImageVolume=true") {
		t.Errorf("it ends with %v, and prints:\n%s", err, out)
	}
	out, err = suite(t, t.TempDir(), "etcd:no-such=flag").CombinedOutput()
	if err == nil || !bytes.HasPrefix(out, []byte("miniplane as etcd: flag provided but not defined: -no-such\n")) {
		t.Errorf("it ends with %v, and prints:\n%s", err, out)
	}
}

func TestObjectsOutliveRestarts(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	// An unusual flag makes etcd a process of its own, which must open the same folder.
	for i, flags := range [][]string{nil, {"etcd:max-txn-ops=1000"}, nil} {
		env := environment(ours(t), flags...)
		env.ControlPlane.Etcd.DataDir, env.ControlPlane.APIServer.CertDir = data, t.TempDir()
		s := start(t, env)
		s.want(s.post(configMaps, fmt.Sprintf("metadata: {name: a%d}", i)), http.StatusCreated)
		testkit.Check(t, env.ControlPlane.APIServer.Stop())
		testkit.Check(t, env.ControlPlane.APIServer.Start())
		if all := decode[listed](t, s.get(configMaps)).Items; len(all) != i+1 {
			t.Errorf("start %d has %d objects", i+1, len(all))
		}
		testkit.Check(t, env.Stop())
	}
}

func TestOneEtcdServesOnePrefix(t *testing.T) {
	t.Parallel()
	env := environment(ours(t), "etcd-prefix=/a")
	env.ControlPlane.APIServer.CertDir = t.TempDir()
	start(t, env)
	testkit.Check(t, env.ControlPlane.APIServer.Stop())
	out, err := exec.Command(filepath.Join(ours(t), "kube-apiserver"), "--etcd-prefix=/b", "--etcd-servers="+env.ControlPlane.Etcd.URL.String(),
		"--secure-port="+env.ControlPlane.APIServer.SecureServing.Port).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "cannot honour --etcd-prefix=/b") {
		t.Errorf("it ends with %v, and prints %q", err, out)
	}
}

func TestTheAPIServerOutlivesItsEtcd(t *testing.T) {
	t.Parallel()
	env := environment(ours(t))
	env.ControlPlane.Etcd.DataDir = t.TempDir()
	s := start(t, env)
	s.want(s.post(configMaps, "metadata: {name: a}"), http.StatusCreated)
	testkit.Check(t, env.ControlPlane.Etcd.Stop())
	testkit.Check(t, env.ControlPlane.Etcd.Start())
	s.want(s.get(configMaps+"/a"), http.StatusOK)
}

func TestOthersCanUseEtcdToo(t *testing.T) {
	t.Parallel()
	t.Run("a client", func(t *testing.T) {
		s := start(t, environment(ours(t)))
		s.want(s.post(configMaps, "metadata: {name: a}"), http.StatusCreated)
		client := testkit.Must(clientv3.New(clientv3.Config{Endpoints: []string{s.ControlPlane.Etcd.URL.String()}}))(t)
		defer client.Close()
		testkit.Must(client.Put(t.Context(), "/mine", "a"))(t)
		if found := testkit.Must(client.Get(t.Context(), "/registry/core/configmaps/default/a"))(t); found.Count != 1 {
			t.Error("etcd lacks the object")
		}
		s.want(s.get(configMaps+"/a"), http.StatusOK)
	})
	t.Run("a second apiserver", func(t *testing.T) {
		s := start(t, environment(ours(t)))
		plane := &envtest.ControlPlane{APIServer: &envtest.APIServer{Path: filepath.Join(ours(t), "kube-apiserver"), EtcdURL: s.ControlPlane.Etcd.URL}}
		testkit.Check(t, plane.APIServer.Start())
		t.Cleanup(func() { testkit.Check(t, plane.APIServer.Stop()) })
		second := server{t: t, config: testkit.Must(plane.AddUser(envtest.User{Name: "a", Groups: []string{"system:masters"}}, nil))(t).Config()}
		s.want(second.post(configMaps, "metadata: {name: a}"), http.StatusCreated)
		s.want(s.get(configMaps+"/a"), http.StatusOK)
	})
}

// These are the flags of controller-runtime 0.5, which waits for a line from etcd and talks plain HTTP.
func TestOldVersionsOfEnvtestStart(t *testing.T) {
	t.Parallel()
	freePort := func() string {
		listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		defer listener.Close()
		return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	run := func(name string, args ...string) *bufio.Reader {
		command := exec.Command(filepath.Join(ours(t), name), args...)
		stderr := testkit.Must(command.StderrPipe())(t)
		testkit.Check(t, command.Start())
		t.Cleanup(func() {
			testkit.Check(t, command.Process.Signal(syscall.SIGTERM))
			testkit.Check(t, command.Wait())
		})
		return bufio.NewReader(stderr)
	}
	etcd, port, data, certs := "http://127.0.0.1:"+freePort(), freePort(), t.TempDir(), t.TempDir()
	said := run("etcd", "--listen-peer-urls=http://localhost:0", "--advertise-client-urls="+etcd, "--listen-client-urls="+etcd, "--data-dir="+data)
	if line, _ := said.ReadString('\n'); !strings.HasPrefix(line, "serving insecure client requests on ") {
		t.Fatalf("etcd says %q", line)
	}
	run("kube-apiserver", "--etcd-servers="+etcd, "--cert-dir="+certs, "--insecure-port="+port, "--insecure-bind-address=127.0.0.1",
		"--secure-port="+freePort(), "--admission-control=AlwaysAdmit", "--service-cluster-ip-range=10.0.0.0/24")
	testkit.Eventually(t, func() error {
		connection, err := net.Dial("tcp", "127.0.0.1:"+port)
		if err == nil {
			err = connection.Close()
		}
		return err
	})
	s := server{t: t, config: &rest.Config{Host: "http://127.0.0.1:" + port}}
	s.want(s.get("/healthz"), http.StatusOK)
	s.want(s.post("/api/v1/namespaces/none/pods", "{metadata: {name: a}, spec: {containers: [{name: a, image: a}]}}"), http.StatusCreated)
	testkit.Must(os.Stat(filepath.Join(certs, "apiserver.crt")))(t)
}
