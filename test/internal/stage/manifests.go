package stage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// App is the makings of a manifest. Its pods carry the label app=Name. The fields that hold YAML
// hold entries of a flow mapping, such as "replicas: 3, paused: true".
type App struct {
	Name  string
	Image string // "a" if empty
	// Simulate holds miniplane.dev annotations for the pods, such as "ready=false stop-after=5s".
	Simulate string
	// YAML for the workload's spec, the pod's spec and the container.
	Spec, PodSpec, Container string
}

func entries(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

func (a App) podBody(metadata string) string {
	var annotations []string
	for entry := range strings.FieldsSeq(a.Simulate) {
		key, value, _ := strings.Cut(entry, "=")
		annotations = append(annotations, fmt.Sprintf("%s/%s: %q", miniplanev1.GroupName, key, value))
	}
	container := entries("name: main", fmt.Sprintf("image: %q", cmp.Or(a.Image, "a")), a.Container)
	return fmt.Sprintf("metadata: {%s}, spec: {%s}",
		entries(metadata, "labels: {app: "+a.Name+"}", "annotations: {"+entries(annotations...)+"}"), entries("containers: [{"+container+"}]", a.PodSpec))
}

// Object returns one document of a manifest.
func Object(apiVersion, kind, name, body string) string {
	return fmt.Sprintf("---\n# %s\n{%s}\n", name, entries("apiVersion: "+apiVersion, "kind: "+kind, "metadata: {name: "+name+"}", body))
}

// Template returns the entry for the pod template.
func (a App) Template() string { return "template: {" + a.podBody("") + "}" }

// As returns the app as a workload of the group apps.
func (a App) As(kind string) string {
	return Object("apps/v1", kind, a.Name, "spec: {"+entries("selector: {matchLabels: {app: "+a.Name+"}}", a.Template(), a.Spec)+"}")
}

// Pod returns one bare pod of the app.
func (a App) Pod(name string) string {
	return "---\n# " + name + "\n{apiVersion: v1, kind: Pod, " + a.podBody("name: "+name) + "}\n"
}

func (a App) jobSpec() string {
	if !strings.Contains(a.PodSpec, "restartPolicy") {
		a.PodSpec = entries("restartPolicy: Never", a.PodSpec)
	}
	return "spec: {" + entries(a.Template(), a.Spec) + "}"
}

// Job returns the app as a Job.
func (a App) Job() string { return Object("batch/v1", "Job", a.Name, a.jobSpec()) }

// CronJob returns the app as a CronJob with the given YAML in its spec.
func (a App) CronJob(spec string) string {
	return Object("batch/v1", "CronJob", a.Name, "spec: {"+spec+", jobTemplate: {"+a.jobSpec()+"}}")
}

// Service returns a Service that selects the app, with the given YAML in its spec.
func (a App) Service(spec string) string {
	return Object("v1", "Service", a.Name, "spec: {"+entries("selector: {app: "+a.Name+"}", spec)+"}")
}

// Budget returns a PodDisruptionBudget for the app, with the given YAML in its spec.
func (a App) Budget(spec string) string {
	return Object("policy/v1", "PodDisruptionBudget", a.Name, "spec: {selector: {matchLabels: {app: "+a.Name+"}}, "+spec+"}")
}

// Load returns a Load on the app, with the given points.
func (a App) Load(points string) string {
	return Object("miniplane.dev/v1", "Load", a.Name, "spec: {selector: {matchLabels: {app: "+a.Name+"}}, points: ["+points+"]}")
}

// ControllersFault returns the APIFault "outage", which fails those of the controllers' requests that the YAML selects.
func ControllersFault(spec string) string {
	return Object("miniplane.dev/v1", "APIFault", "outage", `spec: {users: ["system:miniplane:controllers"], status: 500, `+spec+"}")
}

// InNamespace moves the objects of a manifest to a namespace.
func InNamespace(namespace, manifest string) string {
	return regexp.MustCompile(`kind: \w+, metadata: \{`).ReplaceAllString(manifest, "${0}namespace: "+namespace+", ")
}

// Profile returns a PodProfile with the given YAML in its spec.
func Profile(name, spec string) string {
	return Object("miniplane.dev/v1", "PodProfile", name, "spec: {"+spec+"}")
}

// MayCreate returns the Role and the binding that let a service account create a resource of the core group.
func MayCreate(account, resource string) string {
	const rbac = "rbac.authorization.k8s.io"
	return Object(rbac+"/v1", "Role", account, "rules: [{apiGroups: [''], resources: ["+resource+"], verbs: [create]}]") +
		Object(rbac+"/v1", "RoleBinding", account, "roleRef: {apiGroup: "+rbac+", kind: Role, name: "+account+"}, subjects: [{kind: ServiceAccount, name: "+account+"}]")
}
