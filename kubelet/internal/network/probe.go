package network

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// maxRedirects is how many a probe follows.
const maxRedirects = 10

// Probe runs an httpGet, tcpSocket or grpc handler, and returns why it fails, or "". usesFiles says that
// a change to the container's files may change that. Where the answer can't be known, the probe passes.
// It is for any goroutine, and does not take the kernel's lock.
func (n *Network) Probe(c Container, h *corev1.ProbeHandler, now time.Time) (failure string, usesFiles bool) {
	port, host := probedPort(c.Spec(), h), probedHost(h)
	if c.Opaque() || port == 0 || !slices.Contains([]string{"", "localhost", localhost.String(), c.IP()}, host) {
		return "", false
	}
	pod := kube.KeyOf(c.Pod())
	address := net.JoinHostPort(c.IP(), strconv.Itoa(int(port)))
	l, open := n.listenerFor(arrival{pod: pod, port: tcp(port), probe: true, targeted: true, loopback: host != "" && host != c.IP()})
	refused := "dial tcp " + address + ": connect: connection refused"
	switch {
	case !open && h.GRPC != nil:
		return fmt.Sprintf("timeout: failed to connect service %q within 1s: context deadline exceeded", address), false
	case !open && h.HTTPGet == nil:
		return refused, false
	case h.HTTPGet == nil:
		return "", false
	}
	target, err := url.Parse(h.HTTPGet.Path)
	if err != nil {
		target = &url.URL{Path: h.HTTPGet.Path}
	}
	target.Scheme, target.Host, target.Path = strings.ToLower(string(h.HTTPGet.Scheme)), address, "/"+strings.TrimPrefix(target.Path, "/")
	switch {
	case !open:
		return fmt.Sprintf("Get %q: %s", target, refused), false
	case l.serve == nil:
		return "", false
	case target.Scheme == "https" && l.serve.Like != "":
		return fmt.Sprintf("Get %q: http: server gave HTTP response to HTTPS client", target), false
	}
	if after := l.serve.FailAfter; after != nil {
		if left := l.container.Started().Add(after.Duration).Sub(now); left > 0 {
			n.changed(pod, left)
		}
	}
	if status := l.statusOf(target, now); status >= http.StatusBadRequest {
		failure = fmt.Sprintf("HTTP probe failed with statuscode: %d", status)
	}
	return failure, l.serve.Root != ""
}

func (l listener) statusOf(target *url.URL, now time.Time) (status int) {
	for range maxRedirects {
		r := l.content(&http.Request{Method: http.MethodGet, URL: target}, now)
		r.close()
		next, err := target.Parse(r.location)
		status = r.status
		if r.location == "" || err != nil {
			break
		}
		target = next
	}
	return status
}

func probedHost(h *corev1.ProbeHandler) string {
	switch {
	case h.HTTPGet != nil:
		return h.HTTPGet.Host
	case h.TCPSocket != nil:
		return h.TCPSocket.Host
	}
	return ""
}

// probedPort returns 0 for a handler that asks no port, or one that the container does not have by that name.
func probedPort(c *corev1.Container, h *corev1.ProbeHandler) int32 {
	var port intstr.IntOrString
	switch {
	case h.HTTPGet != nil:
		port = h.HTTPGet.Port
	case h.TCPSocket != nil:
		port = h.TCPSocket.Port
	case h.GRPC != nil:
		return h.GRPC.Port
	}
	for _, declared := range c.Ports {
		if port.Type == intstr.String && declared.Name == port.StrVal {
			return declared.ContainerPort
		}
	}
	return int32(port.IntValue())
}
