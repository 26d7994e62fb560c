package stored

import (
	"errors"
	"strings"
	"testing"

	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestWhatALaxerReleaseStoredIsServedUpdatedAndDeleted(t *testing.T) {
	t.Parallel()
	const objects = "testdata/lax.yaml"
	_, api := testkit.Up(t, t.TempDir(), "--from-snapshot", "testdata/lax.snapshot")
	names := strings.Fields(api.Minictl("get", "-f", objects, "-o", "name"))
	if len(names) != 15 {
		t.Fatalf("it serves %q", names)
	}
	api.Minictl("label", "-f", objects, "touched=yes")
	api.Minictl("scale", "deployment/lax", "--replicas", "2")
	api.Minictl("set", "image", "pod/lax", "web=nginx:1.27")
	for name, patch := range map[string]string{
		"deployment/lax": `{"spec": {"template": {"spec": {"hostname": "Not a name"}}}}`,
		"ingress/lax":    `{"spec": {"ingressClassName": "Not a name either"}}`,
	} {
		if out, err := api.TryMinictl("", "patch", name, "--type", "merge", "-p", patch); err == nil || strings.Count(out, "Invalid value") != 1 {
			t.Errorf("a new fault in %s, and no other, should be refused: %s", name, out)
		}
	}

	api.Minictl("delete", "-f", objects, "--wait=false")
	api.Minictl("patch", "-f", objects, "--type", "merge", "-p", `{"metadata": {"finalizers": null}}`)
	testkit.Eventually(t, func() error {
		if left := api.Minictl("get", "-f", objects, "-o", "name", "--ignore-not-found"); left != "" {
			return errors.New(left)
		}
		return nil
	})
	out, _ := api.TryMinictl("", "create", "-f", objects)
	if refused := strings.Count(out, " is invalid") + strings.Count(out, "unknown field"); refused != len(names) {
		t.Errorf("%d of the objects are refused as new ones:\n%s", refused, out)
	}
}
