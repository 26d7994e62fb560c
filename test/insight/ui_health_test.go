package insight

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/test/internal/stage"
	"github.com/miniplane/miniplane/test/internal/testkit"
)

func TestWhatIsBrokenIsUnwellInTheListAndInWhy(t *testing.T) {
	named, cut, fine := stage.App{Name: "named"}, stage.App{Name: "cut", PodSpec: "nodeName: node-3"}, stage.App{Name: "fine", PodSpec: "nodeName: node-1"}
	named.PodSpec = fine.PodSpec
	widget := func(name, status string) string {
		return stage.Object("example.com/v1", "Widget", name, "status: "+status)
	}
	c := given(t, widgets,
		named.As("Deployment"), named.Service("ports: [{port: 80, targetPort: http}]"), cut.As("Deployment"), cut.Service("ports: [{port: 80}]"),
		fine.As("Deployment"), fine.Service("ports: [{port: 80}]"), stage.Object("v1", "Service", "bare", "spec: {ports: [{port: 80}]}"),
		stage.App{Name: "a", PodSpec: "nodeName: node-1, volumes: [{name: v, secret: {secretName: none}}]", Container: "volumeMounts: [{name: v, mountPath: /v}]"}.Pod("stuck"),
		stage.App{Name: "refused", PodSpec: "serviceAccountName: none"}.Job(),
		stage.App{Name: "failing", Simulate: "run-for=1s exit-code=1", Spec: "backoffLimit: 0"}.CronJob("schedule: '2 * * * *'"),
		stage.App{Name: "fine", Simulate: "run-for=1s"}.CronJob("schedule: '2 * * * *'"),
		stage.Object("v1", "PersistentVolumeClaim", "classless", "spec: {storageClassName: none, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}"),
		stage.Object("networking.k8s.io/v1", "Ingress", "astray", "spec: {defaultBackend: {service: {name: none, port: {number: 80}}}}"))
	c.Apply(manifest(widget("phase", "{phase: Degraded}"), widget("state", "{state: error}"), widget("negative", `{conditions: [{type: NotReady, status: "True"}]}`),
		widget("route", `{parents: [{conditions: [{type: Accepted, status: "False"}]}]}`), widget("fine", `{conditions: [{type: Ready, status: "True"}, {type: Progressing, status: "False"}]}`),
		widget("gateway", `{conditions: [{type: Accepted, status: "True"}], listeners: [{conditions: [{type: ResolvedRefs, status: "False"}]}]}`),
		widget("aborted", `{conditions: [{type: Available, status: "True"}, {type: Progressing, status: "False", reason: RolloutAborted}]}`)))
	c.Minictl("node", "fail", "node-3", "--as", "network-unavailable")
	c.Skip(6 * time.Minute)
	page := servePage(c)
	for kind, names := range map[string]string{
		"Service": "named cut bare fine", deployment: "cut fine", "Pod": "stuck", "Job.batch": "refused", "CronJob.batch": "failing fine",
		"PersistentVolumeClaim": "classless", "Ingress.networking.k8s.io": "astray", "Widget.example.com": "phase state negative route gateway aborted fine",
	} {
		for name := range strings.FieldsSeq(names) {
			testkit.Eventually(t, func() error {
				var status struct{ State, Health string }
				var finding struct {
					Text    string
					Healthy bool
				}
				object := "?kind=" + kind + "&namespace=default&name=" + name
				err := errors.Join(ask(page, "overview", new(any)), ask(page, "subject"+object, &status), ask(page, "why"+object, &finding))
				if well := name == "fine"; err != nil || finding.Healthy != well || (status.Health == "unwell") == well {
					return fmt.Errorf("%s %s: %+v, %+v (%w)", kind, name, status, finding, err)
				}
				return nil
			})
		}
	}
}
