// Package backend calls the servers that API objects name: webhooks and extension apiservers.
//
// A Service's address is simulated, so a Service is called only at the HOST:PORT in its annotation
// miniplane.dev/forward-to. Every address passes the egress policy, and no redirect is followed.
package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Target is a server, named by a URL or else by a Service, its port and a path.
type Target struct {
	URL     string
	Service kube.Key
	Port    int32
	Path    string
	// CABundle is what its certificate is checked by. Without it the host's authorities are.
	CABundle []byte
	Insecure bool
	// Identify shows it the apiserver's own certificate.
	Identify bool
}

// Caller keeps the connections to back ends.
type Caller struct {
	Registry    *registry.Registry
	Policy      EgressPolicy
	Certificate tls.Certificate

	mu         sync.Mutex
	transports map[transportKey]*http.Transport
}

// transportKey is what two calls must have in common to share a connection.
type transportKey struct {
	authorities, serverName string
	insecure, identify      bool
}

// Locate returns where a target is called.
func (c *Caller) Locate(t Target) (*url.URL, error) {
	if t.URL != "" {
		return url.Parse(t.URL)
	}
	address, err := c.forwardedTo(t)
	if err != nil {
		return nil, err
	}
	return &url.URL{Scheme: "https", Host: address, Path: t.Path}, nil
}

// Transport returns the transport for a target. A Service's certificate must be for NAME.NAMESPACE.svc.
func (c *Caller) Transport(t Target) (*http.Transport, error) {
	const mostTransports = 64
	key := transportKey{authorities: string(t.CABundle), insecure: t.Insecure, identify: t.Identify}
	if t.URL == "" {
		key.serverName = t.Service.Name + "." + t.Service.Namespace + ".svc"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if transport := c.transports[key]; transport != nil {
		return transport, nil
	}
	config := &tls.Config{ServerName: key.serverName, InsecureSkipVerify: t.Insecure, MinVersion: tls.VersionTLS12}
	if len(t.CABundle) > 0 {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(t.CABundle) {
			return nil, errors.New("its caBundle holds no PEM certificate")
		}
	}
	if t.Identify {
		config.Certificates = []tls.Certificate{c.Certificate}
	}
	if c.transports == nil || len(c.transports) >= mostTransports {
		c.reset()
	}
	c.transports[key] = &http.Transport{
		DialContext: c.Policy.Dial, TLSClientConfig: config, TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute,
	}
	return c.transports[key], nil
}

// Close ends the connections that are not in use.
func (c *Caller) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reset()
}

func (c *Caller) reset() {
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
	c.transports = map[transportKey]*http.Transport{}
}

// refusal words a server's failure as client-go does, by which upstream calls it.
func refusal(response *http.Response, body []byte) error {
	const mostShown = 2048
	var status metav1.Status
	if json.Unmarshal(body, &status) == nil && status.Kind == "Status" && status.Message != "" {
		return errors.New(status.Message)
	}
	text := "unknown"
	if media := response.Header.Get("Content-Type"); media == "" || strings.HasPrefix(media, "text/") {
		text = strings.TrimSpace(string(body[:min(len(body), mostShown)]))
	}
	// Only the words: the code is not for the apiserver's own client.
	return errors.New(apierrors.NewGenericServerResponse(response.StatusCode, response.Request.Method, schema.GroupResource{}, "", text, 0, true).Error())
}

// Exchange posts a value as JSON, or with nil sends a GET, and decodes the answer. The timeout is wall time.
func Exchange[T any](ctx context.Context, c *Caller, t Target, timeout time.Duration, question *T, header http.Header) (*T, error) {
	const longestAnswer = 8 << 20
	address, err := c.Locate(t)
	if err != nil {
		return nil, err
	}
	transport, err := c.Transport(t)
	if err != nil {
		return nil, err
	}
	method, body := http.MethodGet, []byte(nil)
	if question != nil {
		if body, err = json.Marshal(question); err != nil {
			return nil, err
		}
		method = http.MethodPost
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("%w: no answer within %s", context.DeadlineExceeded, timeout))
	defer cancel()
	address.Path, address.RawPath = path.Join("/", address.Path), "" // envtest puts two slashes before it
	address.RawQuery = "timeout=" + timeout.String()
	request, err := http.NewRequestWithContext(ctx, method, address.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// The empty key lets net/http try again on a connection that the server had just closed.
	request.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json"}, "Idempotency-Key": nil}
	maps.Copy(request.Header, header)
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, &url.Error{Op: method[:1] + strings.ToLower(method[1:]), URL: address.String(), Err: err}
	}
	defer response.Body.Close()
	data, err := io.ReadAll(io.LimitReader(response.Body, longestAnswer+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading the answer of %s: %w", address.Host, err)
	case len(data) > longestAnswer:
		return nil, fmt.Errorf("the answer of %s is over the limit of %d bytes", address.Host, longestAnswer)
	case response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusMultipleChoices:
		return nil, refusal(response, data)
	}
	answer := new(T)
	if err := kjson.Unmarshal(data, answer); err != nil {
		return nil, fmt.Errorf("the answer of %s is not the JSON that was expected: %w", address.Host, err)
	}
	return answer, nil
}
