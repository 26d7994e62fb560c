package network

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"os"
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
	r := l.respond(request, now)
	return &answer{Reader: r.reader(), Closer: r.body, takes: l.count(request, r, source, now), invented: r.invented}
}

// respond returns the answer of a listener that speaks HTTP. The request is nil if it could not be read.
func (l listener) respond(request *http.Request, now time.Time) *response {
	r := l.content(request, now)
	if l.serve != nil && l.serve.Like != "" {
		r.server = l.software()
	}
	r.date = now
	r.headOnly = request != nil && request.Method == http.MethodHead
	r.last = request == nil || request.Close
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
		return l.text(body)
	}
	switch {
	case s.Root != "":
		r := l.file(request)
		if (r.status == http.StatusNotFound || r.status == http.StatusForbidden) && l.container.Incomplete() {
			return l.standIn()
		}
		return r
	case s.Body != "":
		return l.text(s.Body)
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
func (l listener) text(body string) *response {
	var out strings.Builder
	for {
		before, after, found := strings.Cut(body, "$")
		out.WriteString(before)
		if !found {
			break
		}
		name, rest := variableAt(after)
		value, ok := kernel.Lookup(l.container.Env(), name)
		if !ok && name == "HOSTNAME" {
			value, ok = l.container.Box().Hostname, true
		}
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

func (l listener) file(request *http.Request) *response {
	files, name := l.container.Box().Files, path.Join("/", l.serve.Root, path.Clean("/"+request.URL.Path))
	info, err := files.Stat(name)
	wantsFolder := strings.HasSuffix(request.URL.Path, "/") || request.URL.Path == ""
	switch {
	case err != nil:
	case info.IsDir() && !wantsFolder:
		r := l.errorPage(http.StatusMovedPermanently)
		r.location = (&url.URL{Path: path.Clean("/"+request.URL.Path) + "/", RawQuery: request.URL.RawQuery}).String()
		return r
	case info.IsDir():
		name = path.Join(name, "index.html")
		info, err = files.Stat(name)
		if err != nil && l.serve.Like != "" {
			err = fs.ErrPermission // it would list the folder, and may not
		}
	case wantsFolder:
		err = fs.ErrNotExist
	}
	var body kernel.File
	if err == nil && info.Mode().IsRegular() {
		body, err = files.OpenFile(name, os.O_RDONLY, 0)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return l.errorPage(http.StatusForbidden)
	case err != nil || body == nil:
		return l.errorPage(http.StatusNotFound)
	case request.Method != http.MethodGet && request.Method != http.MethodHead && l.serve.Like == miniplanev1.LikeNginx:
		body.Close()
		return l.errorPage(http.StatusMethodNotAllowed)
	}
	return &response{status: http.StatusOK, kind: kindOf(name), size: info.Size(), modified: info.ModTime(), body: body}
}

// kindOf has its own table, since package mime reads the host's.
func kindOf(name string) string {
	switch extension := strings.TrimPrefix(path.Ext(name), "."); extension {
	case "html", "htm":
		return "text/html"
	case "txt":
		return "text/plain"
	case "css", "xml":
		return "text/" + extension
	case "js":
		return "application/javascript"
	case "json", "pdf", "wasm":
		return "application/" + extension
	case "png", "gif", "jpeg", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "svg":
		return "image/svg+xml"
	}
	return "application/octet-stream"
}

// software returns the server's name, with the version that its image's tag begins with.
func (l listener) software() string {
	name := "nginx"
	if l.serve.Like == miniplanev1.LikeHTTPD {
		name = "Apache"
	}
	if version := versionOf(l.container.Spec().Image); version != "" && strings.HasPrefix(path.Base(l.container.Spec().Image), string(l.serve.Like)) {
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

// count charges a request to the server and logs it, and returns how long it takes.
func (l listener) count(request *http.Request, r *response, source netip.Addr, now time.Time) time.Duration {
	if l.serve == nil {
		return 0
	}
	if l.serve.Like != "" && request != nil {
		size := r.size
		if r.headOnly {
			size = 0
		}
		line := fmt.Sprintf("%s - - [%s] %q %d %d", source, now.UTC().Format("02/Jan/2006:15:04:05 -0700"),
			request.Method+" "+request.RequestURI+" "+request.Proto, r.status, size)
		if l.serve.Like == miniplanev1.LikeNginx {
			line += fmt.Sprintf(" %q %q %q", cmp.Or(request.Referer(), "-"), cmp.Or(request.UserAgent(), "-"), cmp.Or(request.Header.Get("X-Forwarded-For"), "-"))
		}
		l.container.Log(now, line)
	}
	return l.container.Requests().serve(now, l.serve.CPUPerRequest.Duration, cpuLimit(l.container))
}

// cpuLimit reads the pod, which has the limit after a resize.
func cpuLimit(c Container) int64 {
	spec, pod := c.Spec(), c.Pod()
	if at := slices.IndexFunc(pod.Spec.Containers, func(other corev1.Container) bool { return other.Name == spec.Name }); at >= 0 {
		spec = &pod.Spec.Containers[at]
	}
	return spec.Resources.Limits.Cpu().MilliValue()
}
