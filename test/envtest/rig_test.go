// Package envtest tests the folder that `miniplane envtest` makes, through controller-runtime's envtest.
package envtest

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestMain(m *testing.M) {
	log.SetLogger(logr.Discard())
	if os.Getenv(suiteVariable) != "" {
		beASuite()
		return
	}
	for _, name := range []string{"KUBEBUILDER_ASSETS", "USE_EXISTING_CLUSTER", "MINIPLANE_ENVTEST_CONTROLLERS", "MINIPLANE_ENVTEST_IGNORE"} {
		os.Unsetenv(name)
	}
	os.Exit(m.Run())
}

var made struct {
	sync.Once
	path string
	err  error
}

// ours returns the folder, which lies beside the programs.
func ours(t *testing.T) string {
	bin := testkit.Bin(t)
	made.Do(func() {
		made.path, made.err = makeFolder(filepath.Join(bin, "miniplane"), filepath.Join(bin, "envtest"))
	})
	testkit.Check(t, made.err)
	return made.path
}

func makeFolder(miniplane, dir string) (string, error) {
	out, err := exec.Command(miniplane, "envtest", "--dir", dir).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return strings.TrimSuffix(string(out), "\n"), nil
}

func upstream(t *testing.T) string { return filepath.Dir(testkit.UpstreamProgram(t, "etcd")) }

// environment returns one on a folder, with flags such as "event-ttl=1m". Those of etcd start with "etcd:".
func environment(folder string, flags ...string) *envtest.Environment {
	env := &envtest.Environment{BinaryAssetsDirectory: folder, ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: 2 * time.Minute}
	env.ControlPlane.Etcd = &envtest.Etcd{}
	env.ControlPlane.GetAPIServer().Configure().Set("advertise-address", "192.0.2.1") // upstream needs a route otherwise
	given := map[string]bool{}
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag, "=")
		switch etcd, isEtcd := strings.CutPrefix(name, "etcd:"); {
		case isEtcd:
			env.ControlPlane.Etcd.Configure().Set(etcd, value)
		case given[name]:
			env.ControlPlane.APIServer.Configure().Append(name, value)
		default:
			env.ControlPlane.APIServer.Configure().Set(name, value)
		}
		given[name] = true
	}
	return env
}

// server is a running environment, and one user's way to it.
type server struct {
	*envtest.Environment
	t      *testing.T
	config *rest.Config
	header http.Header
}

func start(t *testing.T, env *envtest.Environment) server {
	t.Helper()
	config := testkit.Must(env.Start())(t)
	t.Cleanup(func() { testkit.Check(t, env.Stop()) })
	return server{Environment: env, t: t, config: config}
}

// with returns the server for one who has no certificate but these headers, given as names and values.
func (s server) with(headers ...string) server {
	s.config, s.header = rest.AnonymousClientConfig(s.config), http.Header{}
	for i := 0; i < len(headers); i += 2 {
		s.header.Add(headers[i], headers[i+1])
	}
	return s
}

func (s server) withToken(token string) server { return s.with("Authorization", "Bearer "+token) }

type reply struct {
	code int
	body string
}

func (r reply) String() string { return fmt.Sprint(r.code, " ", r.body) }

// do makes a request with a body in YAML, which for a PATCH is a merge patch.
func (s server) do(method, path, body string) reply {
	s.t.Helper()
	if body != "" {
		body = string(testkit.Must(yaml.YAMLToJSON([]byte(body)))(s.t))
	}
	request := testkit.Must(http.NewRequestWithContext(s.t.Context(), method, strings.TrimSuffix(s.config.Host, "/")+path, strings.NewReader(body)))(s.t)
	request.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"suite"}}
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	for name, values := range s.header {
		request.Header[name] = values
	}
	response := testkit.Must(testkit.Must(rest.HTTPClientFor(s.config))(s.t).Do(request))(s.t)
	defer response.Body.Close()
	return reply{response.StatusCode, string(testkit.Must(io.ReadAll(response.Body))(s.t))}
}

func (s server) get(path string) reply        { return s.do(http.MethodGet, path, "") }
func (s server) post(path, body string) reply { return s.do(http.MethodPost, path, body) }

// want checks a reply's code, and that its body has each of some texts.
func (s server) want(r reply, code int, texts ...string) reply {
	s.t.Helper()
	for _, text := range append(texts, "") {
		if r.code != code || !strings.Contains(r.body, text) {
			s.t.Errorf("want %d with %q, got %.900s", code, text, r)
			break
		}
	}
	return r
}

// await waits for the answer at a path to have a text.
func (s server) await(path, text string) {
	s.t.Helper()
	testkit.Eventually(s.t, func() error {
		if r := s.get(path); !strings.Contains(r.body, text) {
			return fmt.Errorf("%s has no %s: %s", path, text, r)
		}
		return nil
	})
}

func decode[T any](t *testing.T, r reply) (value T) {
	t.Helper()
	testkit.Check(t, yaml.Unmarshal([]byte(r.body), &value))
	return value
}

// onBoth holds our folder and upstream's to the same checks, and then compares what each run returns.
func onBoth(t *testing.T, run func(t *testing.T, folder string) map[string]string) {
	var got, want map[string]string
	t.Run("ours", func(t *testing.T) { got = run(t, ours(t)) })
	t.Run("upstream", func(t *testing.T) {
		want = run(t, upstream(t))
		for name := range got {
			if _, both := want[name]; !both {
				t.Errorf("only we have %s", name)
			}
		}
		for name := range want {
			if got[name] != want[name] {
				t.Errorf("%s:\n    ours %s\nupstream %s", name, got[name], want[name])
			}
		}
	})
}

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	services   = "/api/v1/namespaces/default/services"
	pods       = "/api/v1/namespaces/default/pods"
	accounts   = "/api/v1/namespaces/default/serviceaccounts"
	whoAmI     = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
)
