package behaviour

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
)

// builtIn returns what a well-known image does. One that is set up in a way that we can't follow is
// given no ports, so that no probe fails for what we don't know.
func builtIn(pod *corev1.Pod, container *corev1.Container) Container {
	image := ParseImage(container.Image)
	run := invocation{pod, container}
	switch name := image.Base(); {
	case name == "nginx" && image.official():
		c := logging("/docker-entrypoint.sh: Configuration complete; ready for start up", run.nginx(80))
		c.PullFails = unreleasedNginx(image.Tag)
		return c
	case name == "nginx-slim":
		return run.nginx(80)
	case name == "nginx-unprivileged":
		return run.nginx(8080)
	case name == "httpd" && image.official():
		return run.webServer(miniplanev1.Serve{Port: 80, Root: "/usr/local/apache2/htdocs", Like: miniplanev1.LikeHTTPD}, "httpd-foreground", nil, "/usr/local/apache2/conf")
	case name == "redis" && image.official():
		return logging("Ready to accept connections tcp", run.database("redis-server", 6379))
	case name == "postgres" && image.official():
		return logging("database system is ready to accept connections", run.database("postgres", 5432))
	case name == "hpa-example":
		return run.fixed(miniplanev1.Serve{Port: 80, Body: "OK!", CPUPerRequest: metav1.Duration{Duration: 25 * time.Millisecond}, Like: miniplanev1.LikeHTTPD})
	case name == "kubernetes-bootcamp":
		return run.bootcamp(image.Tag)
	case name == "hello-app":
		body := "Hello, world!\nVersion: " + cmp.Or(strings.TrimPrefix(image.Tag+".0", "latest.0"), "1.0.0") + "\nHostname: $HOSTNAME\n"
		return run.fixed(miniplanev1.Serve{Port: 8080, Body: body}, "PORT")
	case name == "serve_hostname" || name == "serve-hostname":
		return run.fixed(miniplanev1.Serve{Port: 9376, Body: "$HOSTNAME\n"})
	case name == "echoserver" && (image.Path == name || strings.HasPrefix(image.Path, "google")):
		body := "Hostname: $HOSTNAME\n\nCLIENT VALUES:\nclient_address=$REMOTE_ADDR\ncommand=$REQUEST_METHOD\nreal path=$REQUEST_URI\n"
		return run.fixed(miniplanev1.Serve{Port: 8080, Body: body})
	case name == "http-echo":
		return run.httpEcho()
	case name == "agnhost":
		return run.agnhost()
	case name == "liveness" && run.plain("/server"):
		return server(failingAfterTenSeconds())
	case name == "goproxy" && image.Path == name, name == "pause" && len(container.Command) == 0:
		return Container{Server: run.plain("")}
	}
	return Container{}
}

func server(ports ...miniplanev1.Serve) Container {
	return Container{Server: true, BuiltIn: len(ports) > 0, Serve: ports}
}

// logging gives a server the line by which people know that it has started.
func logging(line string, c Container) Container {
	if c.Server {
		c.Log = line
	}
	return c
}

// unreleasedNginx reports whether a tag is a slip of the kind that lessons on rollbacks make on purpose,
// such as 1.161. nginx gains two minor versions a year, and had 1.29 in 2025.
func unreleasedNginx(tag string) bool {
	rest, ok := strings.CutPrefix(tag, "1.")
	minor, err := strconv.Atoi(rest)
	return ok && err == nil && minor >= 90
}

func failingAfterTenSeconds() miniplanev1.Serve {
	return miniplanev1.Serve{Port: 8080, Paths: map[string]string{"/healthz": "ok"}, FailAfter: &metav1.Duration{Duration: 10 * time.Second}}
}

func (run invocation) nginx(port int32) Container {
	serve := miniplanev1.Serve{Port: port, Root: "/usr/share/nginx/html", Like: miniplanev1.LikeNginx}
	return run.webServer(serve, "nginx", []string{"-g", "daemon off;"}, "/etc/nginx", "/docker-entrypoint.d")
}

// webServer is a program that serves a folder, unless other arguments or files in its configuration say otherwise.
func (run invocation) webServer(serve miniplanev1.Serve, program string, usual []string, configuration ...string) Container {
	args, ok := run.arguments(program)
	if !ok || len(args) > 0 && !slices.Equal(args, usual) {
		// With other arguments it may only check its files. It stays if it is told to stay in the foreground.
		return Container{Server: ok && slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "daemon off") })}
	}
	if slices.ContainsFunc(configuration, run.mounts) || run.hookMentions(configuration) || run.probedOverHTTP() && run.filledUnseen(serve.Root) {
		return server()
	}
	return server(serve)
}

// database has an open port, unless its arguments or variables may have moved that.
func (run invocation) database(program string, port int32) Container {
	args, ok := run.arguments(program)
	switch {
	case !ok || slices.Contains(args, "--version") || slices.Contains(args, "--help"):
		return Container{}
	case len(args) > 0 || run.maySet("PGPORT") || run.mounts("/docker-entrypoint-initdb.d"):
		return server()
	}
	return server(miniplanev1.Serve{Port: port})
}

// fixed is a server that takes no arguments, and whose port only the named variables change.
func (run invocation) fixed(serve miniplanev1.Serve, variables ...string) Container {
	switch {
	case len(run.container.Command) > 0:
		return Container{}
	case len(run.container.Args) > 0 || slices.ContainsFunc(variables, run.maySet):
		return server()
	}
	return server(serve)
}

func (run invocation) bootcamp(tag string) Container {
	if tag != "v1" && tag != "v2" && tag != "latest" {
		return Container{PullFails: true}
	}
	version := cmp.Or(strings.TrimPrefix(strings.TrimPrefix(tag, "latest"), "v"), "1")
	c := run.fixed(miniplanev1.Serve{Port: 8080, Body: "Hello Kubernetes bootcamp! | Running on: $HOSTNAME | v=" + version + "\n"})
	return logging("Kubernetes Bootcamp App Started | Running On:  "+run.pod.Name, c)
}

func (run invocation) httpEcho() Container {
	args, ok := run.arguments("http-echo")
	if !ok {
		return Container{}
	}
	text, said := Flag(args, "text")
	if !said {
		text = "hello-world"
	}
	address, _ := Flag(args, "listen")
	port, ok := portOr(address[strings.LastIndex(address, ":")+1:], 5678)
	if !ok || !said && run.maySet("ECHO_TEXT") {
		return server()
	}
	// The kubelet expands $(NAME) in arguments, and a body has its variables as ${NAME}.
	if strings.Contains(text, "$(") {
		text = strings.NewReplacer("$(", "${", ")", "}").Replace(text)
	}
	return server(miniplanev1.Serve{Port: port, Body: text + "\n", Paths: map[string]string{"/health": `{"status":"ok"}` + "\n"}})
}

// OnLoopback reports whether a well-known server is told to listen on a port for its own pod alone.
func OnLoopback(container *corev1.Container, port int32) bool {
	address, ok := Flag(slices.Concat(container.Command, container.Args), "listen")
	host, named := strings.CutSuffix(address, ":"+strconv.Itoa(int(port)))
	return ok && named && (host == "localhost" || host == "[::1]" || strings.HasPrefix(host, "127.")) && ParseImage(container.Image).Base() == "http-echo"
}

func (run invocation) agnhost() Container {
	args := slices.Concat(run.container.Command, run.container.Args)
	if len(args) > 0 && path.Base(args[0]) == "agnhost" {
		args = args[1:]
	}
	if len(args) == 0 {
		return server()
	}
	flag := func(name string) string {
		value, _ := Flag(args, name)
		return value
	}
	switch args[0] {
	case "liveness":
		return server(failingAfterTenSeconds())
	case "serve-hostname":
		if port, ok := portOr(flag("port"), 9376); ok && !slices.Contains(args, "--tcp") && !slices.Contains(args, "--udp") {
			return server(miniplanev1.Serve{Port: port, Body: "$HOSTNAME"})
		}
		return server()
	case "netexec":
		if port, ok := portOr(flag("http-port"), 8080); ok && flag("tls-cert-file") == "" {
			return server(miniplanev1.Serve{Port: port, Body: "served by $HOSTNAME", Paths: map[string]string{"/hostname": "$HOSTNAME", "/clientip": "$REMOTE_ADDR"}})
		}
		return server()
	case "pause", "grpc-health-checking", "porter", "test-webserver":
		return server()
	}
	return Container{}
}

func portOr(text string, otherwise int32) (int32, bool) {
	if text == "" {
		return otherwise, true
	}
	port, err := strconv.ParseUint(text, 10, 16)
	return int32(port), err == nil && port > 0
}
