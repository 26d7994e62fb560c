package api

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/cluster"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

// ownAs has a user, who may create and patch ConfigMaps and has some more rules, give one an owner.
func (s server) ownAs(user, rules, method, owner string) reply {
	s.grant(user, "{apiGroups: [''], resources: [configmaps], verbs: [create, patch]}, "+rules)
	s.post(configMaps, "metadata: {name: owned}")
	body := fmt.Sprintf(`{"metadata":{"name":"owned","ownerReferences":[{"apiVersion":"v1","name":"o","uid":"u",%s}]}}`, owner)
	if method == http.MethodPost {
		return s.as(user, method, configMaps+dry, "application/json", strings.Replace(body, "owned", "other", 1))
	}
	return s.as(user, method, configMaps+"/owned"+dry, "application/merge-patch+json", body)
}

// checkOwnerRights has the rules of OwnerReferencesPermissionEnforcement.
func checkOwnerRights(t *testing.T, s server) {
	const (
		plain, blocking, unknown = `"kind":"Secret"`, `"kind":"Secret","blockOwnerDeletion":true`, `"kind":"Odd","blockOwnerDeletion":true`
		deleting                 = "{apiGroups: [''], resources: [configmaps], verbs: [delete]}"
		finalizing               = "{apiGroups: [''], resources: [secrets/finalizers], resourceNames: [o], verbs: [update]}"
		finalizingAll            = "{apiGroups: ['*'], resources: ['*/finalizers'], verbs: [update]}"
	)
	for i, c := range []struct {
		rules, method, owner string
		code                 int
		says                 string
	}{
		{"", http.MethodPost, plain, 201, ""},
		{"", http.MethodPatch, plain, 403, "cannot set an ownerRef on a resource you can't delete"},
		{deleting, http.MethodPatch, plain, 200, ""},
		{deleting, http.MethodPatch, blocking, 403, "a resource you can't set finalizers on"},
		{finalizing, http.MethodPost, blocking, 201, ""},
		{finalizing, http.MethodPost, unknown, 403, `cannot find RESTMapping for APIVersion v1 Kind Odd: no matches for kind "Odd" in version "v1"`},
		{finalizingAll, http.MethodPost, unknown, 201, ""},
	} {
		testkit.Eventually(t, func() error {
			if answer := s.ownAs(fmt.Sprint("owner", i), c.rules, c.method, c.owner); answer.code != c.code || !strings.Contains(answer.text, c.says) {
				return fmt.Errorf("case %d: got %d %.1000s, want %d %s", i, answer.code, answer.text, c.code, c.says)
			}
			return nil
		})
	}
}

func TestOwnersNeedRightsThatOurControllersHave(t *testing.T) {
	t.Parallel()
	options := apiserver.Options{EnableAdmissionPlugins: []string{"OwnerReferencesPermissionEnforcement"}}
	s := connect(t, testkit.Start(t, cluster.Options{APIServer: options}))
	checkOwnerRights(t, s)
	s.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}, spec: {selector: {matchLabels: {a: b}},
  template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}}`)
	s.Settle()
	s.get(pods).is(t, 200, `"phase":"Running"`)
}
