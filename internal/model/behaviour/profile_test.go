package behaviour

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

func parsed[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func profile(t *testing.T, name, spec string) *miniplanev1.PodProfile {
	return parsed[miniplanev1.PodProfile](t, "{metadata: {name: "+name+"}, spec: {"+spec+"}}")
}

func TestAnnotationsWinAndThenTheLastProfileKeyByKey(t *testing.T) {
	profiles := []*miniplanev1.PodProfile{
		profile(t, "b", `behavior: {start-after: 2s, ready-after: 2s}, serve: [{port: 1, body: b}]`),
		profile(t, "a", `behavior: {start-after: 1s, ready-after: 1s, log: a, ready: "false"}, serve: [{port: 1, body: a}, {port: 2, body: a}]`),
		profile(t, "c", `match: {namespaces: [other]}, behavior: {log: c}`),
	}
	pod := podWith(map[string]string{"miniplane.dev/start-after": "3s", "miniplane.dev/ready": "true"})
	c := Resolve(profiles, pod, &pod.Spec.Containers[0])
	if c.StartAfter != 3*time.Second || c.ReadyAfter != 2*time.Second || c.Log != "a" || c.Unready || !c.Server ||
		len(c.Serve) != 2 || c.Serve[0].Body != "b" || c.Serve[1].Port != 2 {
		t.Errorf("got %+v", c)
	}
	if side := Resolve(profiles, pod, &pod.Spec.Containers[1]); side.StartAfter != 2*time.Second || !side.Unready {
		t.Errorf("the container without annotations got %+v", side)
	}
	pod.Spec.InitContainers = []corev1.Container{{Name: "init"}, {Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	if Resolve(profiles, pod, &pod.Spec.InitContainers[0]).Server || !Resolve(profiles, pod, &pod.Spec.InitContainers[1]).Server {
		t.Error("of the init containers, only the sidecar should serve")
	}
}

func TestEveryFieldOfAMatchMustHold(t *testing.T) {
	pod := parsed[corev1.Pod](t, `{metadata: {namespace: prod, labels: {app: shop}}, spec: {containers: [{name: web, image: "shop:1"}]}}`)
	for match, want := range map[string]bool{
		``: true, `namespaces: [dev, prod], containers: [web], images: [x, shop], selector: {matchLabels: {app: shop}}`: true,
		`namespaces: [dev]`: false, `containers: [db]`: false, `images: [shop], selector: {matchLabels: {app: db}}`: false, `images: [x], selector: {}`: false,
	} {
		if got := Matches(parsed[miniplanev1.ProfileMatch](t, "{"+match+"}"), pod, &pod.Spec.Containers[0]); got != want {
			t.Errorf("{%s}: got %v", match, got)
		}
	}
}

func TestAPatternMatchesAnyFormOfAnImagesName(t *testing.T) {
	for _, c := range []struct {
		pattern, image string
		want           bool
	}{
		{"*/shop:*", "shop", true}, {"*/shop:*", "r.example:5000/a/b/shop:1@sha256:00", true}, {"*/shop:*", "a/workshop:1", false},
		{"shop", "docker.io/library/shop:2", true}, {"shop", "r.example/shop", false}, {"shop", "shopping", false},
		{"shop:1", "shop:1@sha256:00", true}, {"shop:1", "shop:10", false}, {"shop:latest", "shop", true},
		{"a/shop", "docker.io/a/shop:1", true}, {"localhost/*", "localhost/shop", true}, {"*@sha256:00", "shop@sha256:00", true},
	} {
		if got := ParseImage(c.image).fits(c.pattern); got != c.want {
			t.Errorf("%s on %s: got %v", c.pattern, c.image, got)
		}
	}
}

func FuzzGlobAgreesWithARegularExpression(f *testing.F) {
	for _, seed := range [][2]string{{"a*a", "a"}, {"*ab*b", "abb"}, {"**", ""}, {"a*b*c", "a/c/b"}} {
		f.Add(seed[0], seed[1])
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		expression, err := regexp.Compile("(?s)^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$")
		if err == nil && utf8.ValidString(text) && glob(pattern, text) != expression.MatchString(text) {
			t.Errorf("%q on %q: got %v", pattern, text, glob(pattern, text))
		}
	})
}

func TestAWellKnownImageServesOnlyWhereWeKnowHow(t *testing.T) {
	const (
		probed = "readinessProbe: {httpGet: {port: 80}}, "
		html   = "volumeMounts: [{name: v, mountPath: /usr/share/nginx/html}]"
		writer = "volumes: [{name: v, emptyDir: {}}], initContainers: [{name: i, volumeMounts: [{name: v, mountPath: /v}], image: "
	)
	for _, c := range [][3]string{
		{"image: nginx", "", "server 80"},
		{`image: "mirror.example/docker/library/nginx:1", command: [nginx, -g, "daemon off;"]`, "", "server 80"},
		{"image: nginxinc/nginx-unprivileged", "", "server 8080"},
		{"image: bitnami/nginx", "", ""},
		{"image: registry.k8s.io/ingress-nginx/controller", "", ""},
		{"image: nginx, args: [sh, -c, date]", "", ""},
		{"image: nginx, args: [nginx, -t]", "", ""},
		{`image: nginx, args: [nginx, -c, /c, -g, "daemon off;"]`, "", "server"},
		{"image: nginx, volumeMounts: [{name: v, mountPath: /etc/nginx/conf.d/a.conf}]", "", "server"},
		{"image: nginx, volumeMounts: [{name: v, mountPath: /etc/nginx-notes}]", "", "server 80"},
		{"image: nginx, " + probed + html, writer + "busybox}]", "server 80"},
		{"image: nginx, " + probed + html, writer + "alpine/git}]", "server"},
		{"image: nginx, " + html, writer + "alpine/git}]", "server 80"},
		{"image: nginx, " + probed + html, "volumes: [{name: v, hostPath: {path: /www}}]", "server"},
		{`image: "nginx:1.161"`, "", "unpullable server 80"},
		{"image: httpd", "", "server 80"},
		{"image: redis", "", "server 6379"},
		{`image: redis, args: [--port, "1"]`, "", "server"},
		{"image: postgres, command: [pg_dump]", "", ""},
		{`image: postgres, env: [{name: PGPORT, value: "1"}]`, "", "server"},
		{`image: "a.example/kubernetes-bootcamp:v2"`, "", `server 8080"Hello Kubernetes bootcamp! | Running on: $HOSTNAME | v=2\n"`},
		{`image: "a.example/kubernetes-bootcamp:v10"`, "", "unpullable"},
		{`image: "a.example/hello-app:2.0"`, "", `server 8080"Hello, world!\nVersion: 2.0.0\nHostname: $HOSTNAME\n"`},
		{`image: hashicorp/http-echo, args: [-text=hi $(A), -listen, ":80"]`, "", `server 80"hi ${A}\n"`},
		{`image: a.example/agnhost, args: [serve-hostname, --port=80]`, "", `server 80"$HOSTNAME"`},
		{"image: a.example/agnhost, args: [connect, a]", "", ""},
		{"image: registry.k8s.io/pause", "", "server"},
	} {
		pod := parsed[corev1.Pod](t, "{spec: {containers: [{name: c, "+c[0]+"}], "+c[1]+"}}")
		got, words := Resolve(nil, pod, &pod.Spec.Containers[0]), ""
		if got.PullFails {
			words = "unpullable"
		}
		if got.Server {
			words += " server"
		}
		for _, serve := range got.Serve {
			words += fmt.Sprint(" ", serve.Port)
			if serve.Body != "" {
				words += fmt.Sprintf("%q", serve.Body)
			}
		}
		if strings.TrimSpace(words) != c[2] {
			t.Errorf("{%s} with {%s}: got %q, want %q", c[0], c[1], words, c[2])
		}
	}
}

func TestAProfileReplacesOrSilencesTheBuiltInOne(t *testing.T) {
	pod := parsed[corev1.Pod](t, "{spec: {containers: [{name: c, image: nginx}]}}")
	under := func(spec string) Container {
		return Resolve([]*miniplanev1.PodProfile{profile(t, "a", spec)}, pod, &pod.Spec.Containers[0])
	}
	if c := under("serve: [{port: 8080}]"); c.BuiltIn || len(c.Serve) != 1 || c.Serve[0].Port != 8080 {
		t.Errorf("with its own port: %+v", c)
	}
	if c := under("behavior: {command: ignore}"); c.Server || c.Serve != nil || !c.IgnoreCommand {
		t.Errorf("ignored: %+v", c)
	}
	pod.Annotations = map[string]string{miniplanev1.AnnotationCommand: "run"}
	if c := under("behavior: {command: ignore}"); !c.BuiltIn || c.IgnoreCommand {
		t.Errorf("ignored, but for this pod: %+v", c)
	}
}

func TestANameTakesArgumentsAndLabels(t *testing.T) {
	pod := parsed[corev1.Pod](t, "{metadata: {labels: {a/b: shop}}, spec: {containers: [{name: c, args: [--one=x, -two, z]}]}}")
	for name, want := range map[string]string{
		"${label:a/b}-${arg:one}${arg:two}": "shop-xz", "${arg:three}": "no argument --three", "${label:c}": "no label c", "${env:A}": "neither",
	} {
		o, err := Created(runtime.RawExtension{Raw: []byte(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "` + name + `"}}`)}, pod, &pod.Spec.Containers[0])
		if err == nil && o.GetName() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, %v", name, o, err)
		}
	}
}
