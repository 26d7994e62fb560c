package network

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

func (l listener) manner() kubeletapi.Manner {
	switch {
	case l.binding != nil:
		return kubeletapi.Script
	case l.serve == nil:
		return kubeletapi.Opaque
	case !l.serve.SpeaksHTTP():
		return kubeletapi.Mute
	case l.serve.Like != "":
		return kubeletapi.PlainHTTP
	}
	return kubeletapi.HTTP
}

// answer returns the answer to the head of a request, or nil if the listener does not speak that.
func (l listener) answer(head []byte, source netip.Addr, now time.Time) *answer {
	request, err := http.ReadRequest(bufio.NewReaderSize(io.MultiReader(bytes.NewReader(head), strings.NewReader("\r\n\r\n")), 512))
	if manner := l.manner(); manner == kubeletapi.Mute || manner == kubeletapi.Opaque && err != nil {
		return nil
	}
	r := l.respond(request, source, now)
	takes := l.container.Requests().serve(now, l.cost(), cpuLimit(l.container))
	return &answer{Reader: r.reader(), Closer: r.body, takes: takes, invented: r.invented}
}

// respond returns the answer of a listener that speaks HTTP, and logs it. The request is nil if it could not be read.
func (l listener) respond(request *http.Request, source netip.Addr, now time.Time) *response {
	if request != nil {
		request.RemoteAddr = source.String()
	}
	r := l.content(request, now)
	if l.serve != nil && l.serve.Like != "" {
		r.server = l.software()
	}
	r.date = now
	r.headOnly = request != nil && request.Method == http.MethodHead
	r.last = request == nil || request.Close
	l.log(request, r)
	return r
}

func (l listener) content(request *http.Request, now time.Time) *response {
	s := l.serve
	switch {
	case request == nil:
		return l.errorPage(http.StatusBadRequest)
	case s == nil || !s.SpeaksHTTP():
		return l.standIn()
	case s.FailAfter != nil && now.Sub(l.container.Started()) >= s.FailAfter.Duration:
		return l.errorPage(http.StatusInternalServerError)
	}
	if body, ok := s.Paths[request.URL.Path]; ok {
		return l.text(body, request)
	}
	switch {
	case s.Root != "":
		r := l.file(request)
		if (r.status == http.StatusNotFound || r.status == http.StatusForbidden) && l.container.Incomplete() {
			return l.standIn()
		}
		return r
	case s.Body != "":
		return l.text(s.Body, request)
	}
	return l.errorPage(http.StatusNotFound)
}

func (l listener) standIn() *response {
	c := l.container
	r := page(http.StatusOK, plainText, fmt.Sprintf("This answer stands in for that of %s, in container %s of pod %s. A PodProfile can give it another.\n",
		c.Spec().Image, c.Spec().Name, c.Pod().Name))
	r.invented = true
	return r
}

// text returns a profile's body, in which a $NAME that is no variable stays as it is.
func (l listener) text(body string, request *http.Request) *response {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(body, "$")
		out.WriteString(before)
		if !found {
			break
		}
		name, rest := variableAt(after)
		value, ok := l.variable(name, request)
		if !ok || out.Len() > maxBody {
			value, rest = "$", after
		}
		out.WriteString(value)
		body = rest
	}
	kind := plainText
	if start := strings.TrimSpace(out.String()); strings.HasPrefix(start, "<") {
		kind = "text/html; charset=utf-8"
	} else if strings.HasPrefix(start, "{") {
		kind = "application/json"
	}
	return page(http.StatusOK, kind, out.String())
}

// variable returns one of the container's or, by the names that CGI has for them, a part of the request.
func (l listener) variable(name string, request *http.Request) (value string, ok bool) {
	if value, ok = kernel.Lookup(l.container.Env(), name); ok {
		return value, true
	}
	switch name {
	case "HOSTNAME":
		return l.container.Box().Hostname, true
	case "REMOTE_ADDR":
		return request.RemoteAddr, true
	case "REQUEST_METHOD":
		return request.Method, true
	case "REQUEST_URI":
		return request.URL.RequestURI(), true
	}
	return "", false
}

// maxBody is the size of a body beyond which no more variables are put in.
const maxBody = 1 << 20

// variableAt reads NAME or {NAME}.
func variableAt(text string) (name, rest string) {
	if inner, braced := strings.CutPrefix(text, "{"); braced {
		if name, rest, closed := strings.Cut(inner, "}"); closed {
			return name, rest
		}
	}
	rest = strings.TrimLeftFunc(text, func(r rune) bool { return r == '_' || '0' <= r && r <= '9' || 'a' <= r|' ' && r|' ' <= 'z' })
	return text[:len(text)-len(rest)], rest
}

// software returns the server's name, with the version that its image's tag begins with, or else its variables give.
func (l listener) software() string {
	name := "nginx"
	if l.serve.Like == miniplanev1.LikeHTTPD {
		name = "Apache"
	}
	if version := versionOf(l.container.Spec().Image); version != "" && strings.HasPrefix(path.Base(l.container.Spec().Image), string(l.serve.Like)) {
		return name + "/" + version
	}
	if version, ok := kernel.Lookup(l.container.Env(), strings.ToUpper(string(l.serve.Like))+"_VERSION"); ok {
		return name + "/" + version
	}
	return name
}

// versionOf returns the digits and dots with which an image's tag begins.
func versionOf(image string) string {
	image, _, _ = strings.Cut(image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	return strings.TrimSuffix(tag, strings.TrimLeft(tag, "0123456789."))
}

func (l listener) errorPage(status int) *response {
	title := fmt.Sprint(status, " ", http.StatusText(status))
	if l.serve == nil || l.serve.Like == "" {
		return page(status, plainText, title+"\n")
	}
	return page(status, "text/html", fmt.Sprintf(
		"<html>\r\n<head><title>%s</title></head>\r\n<body>\r\n<center><h1>%[1]s</h1></center>\r\n<hr><center>%s</center>\r\n</body>\r\n</html>\r\n", title, l.software()))
}

// log adds a request to the log of a server that keeps one.
func (l listener) log(request *http.Request, r *response) {
	if l.serve == nil || l.serve.Like == "" || request == nil {
		return
	}
	size := r.size
	if r.headOnly {
		size = 0
	}
	line := fmt.Sprintf("%s - - [%s] %q %d %d", request.RemoteAddr, r.date.UTC().Format("02/Jan/2006:15:04:05 -0700"),
		request.Method+" "+request.RequestURI+" "+request.Proto, r.status, size)
	if l.serve.Like == miniplanev1.LikeNginx {
		line += fmt.Sprintf(" %q %q %q", cmp.Or(request.Referer(), "-"), cmp.Or(request.UserAgent(), "-"), cmp.Or(request.Header.Get("X-Forwarded-For"), "-"))
	}
	l.container.Log(r.date, line)
}

// cost returns the CPU time of a request.
func (l listener) cost() time.Duration {
	if l.serve == nil {
		return usualCost
	}
	return cmp.Or(l.serve.CPUPerRequest.Duration, usualCost)
}

// cpuLimit reads the pod, which has the limit after a resize.
func cpuLimit(c Container) int64 {
	spec, pod := c.Spec(), c.Pod()
	if at := slices.IndexFunc(pod.Spec.Containers, func(other corev1.Container) bool { return other.Name == spec.Name }); at >= 0 {
		spec = &pod.Spec.Containers[at]
	}
	return spec.Resources.Limits.Cpu().MilliValue()
}
