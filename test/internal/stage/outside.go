package stage

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// Shell runs a script in a pod, and returns what it prints.
func (s Stage) Shell(pod, script string) (string, error) {
	query := url.Values{"command": {"sh", "-c", script}, "stdout": {"true"}, "stderr": {"true"}}
	path := kube.Pods.Path(kube.Key{Namespace: metav1.NamespaceDefault, Name: pod}, "exec")
	executor, err := remotecommand.NewWebSocketExecutor(s.Config, http.MethodGet, s.Config.Host+path+"?"+query.Encode())
	if err != nil {
		return "", err
	}
	var output, complaints strings.Builder
	if err := executor.StreamWithContext(s.T.Context(), remotecommand.StreamOptions{Stdout: &output, Stderr: &complaints}); err != nil {
		return "", fmt.Errorf("%s in %s: %w: %s", script, pod, err, &complaints)
	}
	return strings.TrimSpace(output.String()), nil
}

// Run is Shell for a script that must succeed.
func (s Stage) Run(pod, script string) string {
	s.T.Helper()
	return testkit.Must(s.Shell(pod, script))(s.T)
}

// BorrowController runs one of upstream's controllers against this cluster, or skips the test.
func (s Stage) BorrowController(name string, flags ...string) {
	s.T.Helper()
	flags = append(flags, "--kubeconfig="+s.Kubeconfig(), "--controllers="+name)
	testkit.StartUpstream(s.T, []string{"UPSTREAM_CONTROLLER_FLAGS=" + strings.Join(flags, " ")}, "controller-manager")
}
