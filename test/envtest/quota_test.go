package envtest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestWithoutItsControllerAQuotaIsJudgedByItsStatus(t *testing.T) {
	t.Parallel()
	onBoth(t, func(t *testing.T, folder string) map[string]string {
		const quotas = "/api/v1/namespaces/default/resourcequotas"
		s, said := start(t, environment(folder)), map[string]string{}
		pod := func(name, query string) reply {
			return s.post(pods+query, "{metadata: {name: "+name+"}, spec: {containers: [{name: a, image: a}]}}")
		}
		// Upstream reads quotas from a cache.
		await := func(code int, text string) {
			t.Helper()
			testkit.Eventually(t, func() error {
				answer := pod("probe", "?dryRun=All")
				if answer.code != code || !strings.Contains(answer.body, text) {
					return fmt.Errorf("got %v, want %d %s", answer, code, text)
				}
				if code == http.StatusForbidden {
					said[text] = decode[struct{ Message string }](t, answer).Message
				}
				return nil
			})
		}
		s.want(s.post(quotas, "{metadata: {name: a}, spec: {hard: {pods: 0}}}"), http.StatusCreated)
		s.want(pod("free", ""), http.StatusCreated)

		s.want(s.do(http.MethodPatch, quotas+"/a/status", "status: {hard: {pods: 1, requests.ephemeral-storage: 1Gi, secrets: 1}}"), http.StatusOK)
		await(http.StatusForbidden, "status unknown")
		s.want(s.do(http.MethodPatch, quotas+"/a/status", "status: {used: {pods: 0, requests.ephemeral-storage: 0}}"), http.StatusOK)
		await(http.StatusCreated, "")
		s.want(pod("charged", ""), http.StatusCreated)
		s.want(s.get(quotas+"/a"), http.StatusOK, `"used":{"pods":"1"`)
		s.want(s.do(http.MethodDelete, pods+"/charged", ""), http.StatusOK)
		await(http.StatusForbidden, "exceeded quota")
		return said
	})
}
