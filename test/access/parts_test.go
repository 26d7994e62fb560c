package access

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestAPartIsKnownByItsIdentityAndNotByItsName(t *testing.T) {
	s := start(t)
	watch := func(client *kube.Client) {
		request := kube.Request{Path: "/api/v1/pods", Query: map[string][]string{"watch": {"true"}}}
		response := testkit.Must(client.Stream(t.Context(), request))(t)
		t.Cleanup(func() { response.Body.Close() })
	}
	namesake := s.client(func(c *rest.Config) { c.BearerToken, c.UserAgent = s.Config.BearerToken, "miniplane-scheduler/v1" })
	watch(namesake)
	s.Skip(time.Second)
	made := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "a"}, Data: map[string]string{"a": "b"}}
	made = testkit.Must(kube.For(namesake, kube.ConfigMaps).Create(t.Context(), made))(t)
	if got := made.ManagedFields[0].Manager; got != "miniplane-scheduler" {
		t.Errorf("its write is put down to %s", got)
	}

	watch(s.withCertificate(s.authority, identity.Scheduler, identity.Parts))
	if err := s.Cluster.Cluster.Skip(t.Context(), time.Second); err == nil || !strings.Contains(err.Error(), "single process") {
		t.Errorf("a skip beside a scheduler in another process gives %v", err)
	}
}
