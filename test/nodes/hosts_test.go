package nodes

import (
	"archive/tar"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestTwoKubeletsShareUpstreamsAPIServer(t *testing.T) {
	t.Parallel()
	api := testkit.StartUpstream(t, []string{"UPSTREAM_APISERVER_FLAGS=--disable-admission-plugins=ServiceAccount"})
	run := func(host string) *testkit.Process {
		return api.RunPart("kubelet", "--hostname-override", host, "--register-nodes", host+"-node", "--data-dir", t.TempDir())
	}
	first := run("a")
	run("b")
	testkit.Create(api, kube.Nodes, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "stray"}})
	place := func(name, node string) {
		testkit.Create(api, kube.Pods, newPod(t, name, "", "nodeName: "+node))
		testkit.Eventually(t, func() error {
			if got := summary(testkit.Get(api, kube.Pods, ns, name)); got != healthy {
				return fmt.Errorf("pod %s is %s", name, got)
			}
			return nil
		})
	}
	for _, node := range []string{"a-node", "b-node", "stray"} {
		place("on-"+node, node)
	}
	equal(t, "who has adopted the stray", testkit.Get(api, kube.Nodes, "", "stray").Labels[miniplanev1.LabelHost], "a")

	before := testkit.Get(api, kube.Pods, ns, "on-a-node").ResourceVersion
	first.End(syscall.SIGKILL)
	run("a")
	place("later", "a-node")
	equal(t, "a pod's version after the restart", testkit.Get(api, kube.Pods, ns, "on-a-node").ResourceVersion, before)
	equal(t, "addresses", addresses(api, t), 3+4)
}

func TestKubeletAnswersOnlyTheAPIServer(t *testing.T) {
	dir := t.TempDir()
	w := start(t, cluster.Options{Nodes: 1, DataDir: dir})
	w.run("p", "", "")
	w.sh("p", "touch /tmp/mine")
	endpoint, _ := kubeletapi.EndpointOf(w.node("node-1"))
	saved := func(name string) []byte { return testkit.Must(os.ReadFile(filepath.Join(dir, name)))(t) }
	ours := testkit.Must(pki.Open(pki.Secrets{CACert: w.Config.CAData, CAKey: saved("pki/ca.key"), TokenKey: saved("pki/tokens.key")}))(t)
	other := testkit.Must(pki.New())(t)
	issue := func(by *pki.Authority, name string) tls.Certificate {
		return testkit.Must(by.IssueTLS(pki.Subject{Name: name}))(t)
	}
	files := func(e kubeletapi.Endpoint, certificate tls.Certificate) (names string, _ error) {
		client := http.Client{Transport: &http.Transport{TLSClientConfig: e.TLS(certificate), DisableKeepAlives: true}}
		response, err := client.Get("https://" + e.Address + kubeletapi.PathVolumes)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		for archive := tar.NewReader(response.Body); ; {
			header, err := archive.Next()
			if errors.Is(err, io.EOF) {
				return names, nil
			} else if err != nil {
				return "", err
			}
			names += header.Name + " "
		}
	}
	mentions(t, testkit.Must(files(endpoint, issue(ours, identity.APIServer)))(t), "/tmp/mine ")
	for who, certificate := range map[string]tls.Certificate{"nobody": {}, "another user": issue(ours, identity.Admin), "another cluster": issue(other, identity.APIServer)} {
		_, err := files(endpoint, certificate)
		equal(t, who+" is refused", err != nil, true)
	}
	endpoint.Fingerprint = kubeletapi.Fingerprint(nil)
	_, err := files(endpoint, issue(ours, identity.APIServer))
	mentions(t, err, "not the one that the kubelet registered")
}
