package trace

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// object reads the entries of a YAML flow mapping as a custom object, which may have any field.
func object(t *testing.T, entries string) *unstructured.Unstructured {
	t.Helper()
	o := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte("{"+entries+"}"), &o.Object); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestASummarySaysWhatChanged(t *testing.T) {
	long := strings.Repeat("é", 150)
	// Each case has the frame of an object, what stands for its @ before and after, and the summary.
	for name, tc := range map[string][4]string{
		"a taint with another's key": {"spec: {taints: [@]}", "{key: a, effect: NoExecute}", "{key: a, effect: NoExecute}, {key: a, effect: NoSchedule, value: b}",
			"taint a:NoSchedule added (value b)"},
		"a toleration with another's key": {"spec: {tolerations: [@]}", "{key: a, value: b}, {key: a, value: c}", "{key: a, value: c}", "toleration a=b removed"},
		"a port with another's number": {"spec: {ports: [@]}", "{port: 53, protocol: TCP}", "{port: 53, protocol: UDP}, {port: 53, protocol: TCP}",
			"spec.ports[53/UDP] added"},
		"a named port":             {"spec: {ports: [{name: web, port: @}]}", "80", "81", "spec.ports[web].port 80 → 81"},
		"a variable named twice":   {"env: [{name: A, value: one}@]", "", ", {name: A, value: two}", "env[A#2] added (value two)"},
		"the first of two changed": {"env: [{name: A, value: @}, {name: A, value: z}]", "a", "b", "env[A].value a → b"},
		"an owner with another's name": {"metadata: {ownerReferences: [@]}", "{kind: Job, name: a}", "{kind: Job, name: a}, {kind: CronJob, name: a}",
			"owner cronjob/a added"},
		"an address of another's type": {"status: {addresses: [{type: InternalIP, address: 10.0.0.1}@]}", "", ", {type: InternalIP, address: 10.0.0.2}",
			"addresses[InternalIP:10.0.0.2] added"},
		"a second mount of a volume": {"volumeMounts: [{name: v, mountPath: /a}@]", "", ", {name: v, mountPath: /b}", "volumeMounts[/b] added (name v)"},
		"a metric of another's type": {"metrics: [{type: Resource, resource: {name: cpu}}@]", ", {type: Resource, resource: {name: memory}}", "", "metrics[memory] removed"},
		"unnamed items that shift":   {"rules: [@{verbs: [get]}, {verbs: [list]}]", "", "{verbs: [watch]}, ", "rules[0] added (verbs watch)"},
		"one goes and another comes": {"rules: [@]", "{a: 1}, {a: 2}", "{a: 2}, {a: 3}", "rules[0] removed (a 1), rules[1] added (a 3)"},
		"a changed item behind a new one": {"rules: [@]", "{a: 1, b: 1}", "{a: 5, b: 5}, {a: 1, b: 2}",
			"rules[0] added (a 5, b 5), rules[1].b 1 → 2"},
		"a finalizer":            {"metadata: {finalizers: [@]}", "a, b", "b", "finalizer a removed"},
		"an argument":            {"args: [@]", "a", "a, b", "args[b] added"},
		"a comma in an argument": {"args: [@]", `"a,b"`, "a, b", `args ["a,b"] → ["a","b"]`},
		"a reorder":              {"env: [@]", "{name: A}, {name: B}", "{name: B}, {name: A}", "env reordered: A,B → B,A"},
		"a condition's message":  {`status: {conditions: [{type: Ready, status: "False", message: @}]}`, "a", "b", "conditions[Ready].message a → b"},
		"a condition's time":     {`status: {conditions: [{type: Ready, status: "True", lastProbeTime: @}]}`, "t1", "t2", "conditions[Ready].lastProbeTime t1 → t2"},
		"a condition's status":   {`status: {conditions: [{type: Ready, @}]}`, `status: "False", message: a`, `status: "True", reason: Up`, "Ready=True (Up)"},
		"a heartbeat":            {`status: {conditions: [{type: A, status: "True", at: @}, {type: B, status: "True", at: @}]}`, "t1", "t2", "at of 2 conditions → t2"},
		"the last applied": {"metadata: {annotations: {kubectl.kubernetes.io/last-applied-configuration: @}}", "a", "b",
			"annotations.kubectl.kubernetes.io/last-applied-configuration a → b"},
		"a field's owner": {"metadata: {managedFields: [@]}", "", `{manager: m, operation: Apply, fieldsType: FieldsV1, fieldsV1: {"f:a": {}}}`,
			"field manager m (Apply) now owns a"},
		"an empty map":        {"spec: {@}", "", "selector: {}", "spec.selector {}"},
		"an empty list":       {"spec: {@}", "rules: []", "", "spec.rules removed"},
		"an empty text":       {"metadata: {labels: {@}}", "", `a: ""`, `labels.a ""`},
		"a null":              {"spec: {@}", "", "a: null", "spec.a null"},
		"a number as text":    {"port: @", "80", `"80"`, `port 80 → "80"`},
		"a last line break":   {"a: @", "b", `"b\n"`, `a "b" → "b\n"`},
		"past the cut":        {"a: " + long + "@", "1", "2", "a …éééééééé1 → …éééééééé2"},
		"more than are shown": {"a: @, b: @, c: @, d: @, e: @, f: @", "1", "2", "a 1 → 2, b 1 → 2, c 1 → 2, d 1 → 2, … 2 more"},
	} {
		t.Run(name, func(t *testing.T) {
			summary, changes := describe(object(t, strings.ReplaceAll(tc[0], "@", tc[1])), object(t, strings.ReplaceAll(tc[0], "@", tc[2])))
			if summary != tc[3] || len(changes) == 0 {
				t.Errorf("got %q with %+v, want %q", summary, changes, tc[3])
			}
			for _, change := range changes {
				if change.From == change.To {
					t.Errorf("%+v shows no change", change)
				}
			}
		})
	}
}
