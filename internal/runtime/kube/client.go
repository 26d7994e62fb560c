package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/loopback"
)

// Client sends requests to one cluster. It retries nothing.
type Client struct {
	server    url.URL
	transport http.RoundTripper
	agent     string
	// authorization is set for a token that never changes. The transport would copy each request to add it.
	authorization string
	// writes, unless it is nil, has room for each write that may be in flight.
	writes chan struct{}
}

// maxWrites is enough writes in flight to fill etcd's commits. More from one loop would only make
// every other loop's wait longer, the nodes' heartbeats among them.
const maxWrites = 128

// NewClient returns a client for the cluster and the user in config.
func NewClient(config *rest.Config) (*Client, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	c := &Client{server: *server, transport: transport, agent: config.UserAgent}
	if config.BearerToken != "" && config.BearerTokenFile == "" && config.AuthProvider == nil {
		c.authorization = "Bearer " + config.BearerToken
	}
	return c, nil
}

// As returns a client with the same credentials, whose writes the trace puts down to the named part,
// and which has a share of its own of the writes in flight.
func (c *Client) As(part string) *Client {
	named := *c
	named.agent, named.writes = identity.AgentPrefix+part, make(chan struct{}, maxWrites)
	return &named
}

// Request is one call to the API.
type Request struct {
	Method string // GET if empty
	Path   string
	Query  url.Values
	Accept string
	// The body is Object, or else Body with its ContentType.
	Object      runtime.Object
	Body        []byte
	ContentType string
	// Warn, if set, is given the server's warnings.
	Warn func(text string)
}

// Do sends a request and decodes the reply into an object, unless that is nil.
func (c *Client) Do(ctx context.Context, r Request, into runtime.Object) error {
	if r.Accept == "" && into != nil {
		r.Accept = acceptFor(into, false)
	}
	data, err := c.Bytes(ctx, r)
	if err != nil || into == nil {
		return err
	}
	if err := decode(data, into); err != nil {
		return fmt.Errorf("reading the reply from %s: %w", r.Path, err)
	}
	return nil
}

// JSON sends a request and returns the JSON reply as a T, which need not be an API object.
func JSON[T any](ctx context.Context, c *Client, r Request) (T, error) {
	var value T
	if r.Accept == "" {
		r.Accept = runtime.ContentTypeJSON
	}
	data, err := c.Bytes(ctx, r)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("reading the reply from %s: %w", r.Path, err)
	}
	return value, nil
}

// Bytes sends a request and returns the whole reply.
func (c *Client) Bytes(ctx context.Context, r Request) ([]byte, error) {
	if c.writes != nil && r.Method != "" && r.Method != http.MethodGet {
		select {
		case c.writes <- struct{}{}:
			defer func() { <-c.writes }()
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	response, err := c.Stream(ctx, r)
	if err != nil {
		return nil, err
	}
	return readBody(response)
}

// Stream sends a request and returns the open reply. A failure comes as an API status error.
func (c *Client) Stream(ctx context.Context, r Request) (*http.Response, error) {
	if r.Object != nil {
		var err error
		if r.Body, r.ContentType, err = encode(r.Object); err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, "", nil)
	if err != nil {
		return nil, err
	}
	if body := r.Body; len(body) > 0 {
		request.Body, request.ContentLength = loopback.NewBody(body), int64(len(body))
		request.GetBody = func() (io.ReadCloser, error) { return loopback.NewBody(body), nil }
	}
	*request.URL = c.server
	request.URL.Path = strings.TrimSuffix(c.server.Path, "/") + r.Path
	request.URL.RawQuery = r.Query.Encode()
	request.Host = c.server.Host
	values := []string{r.Accept, r.ContentType, c.agent, c.authorization}
	for i, name := range [...]string{"Accept", "Content-Type", "User-Agent", "Authorization"} {
		if values[i] != "" {
			request.Header[name] = values[i : i+1 : i+1]
		}
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", request.Method, r.Path, err)
	}
	if r.Warn != nil {
		warnings, _ := utilnet.ParseWarningHeaders(response.Header["Warning"]) // malformed ones are dropped
		for _, warning := range warnings {
			r.Warn(warning.Text)
		}
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, failure(request.Method, response)
	}
	return response, nil
}

func readBody(response *http.Response) ([]byte, error) {
	defer response.Body.Close()
	if whole, ok := response.Body.(*loopback.Body); ok {
		return whole.Take(), nil
	}
	if response.ContentLength < 0 {
		return io.ReadAll(response.Body)
	}
	data := make([]byte, response.ContentLength)
	_, err := io.ReadFull(response.Body, data)
	return data, err
}

func failure(method string, response *http.Response) error {
	data, err := readBody(response)
	if err != nil {
		return err
	}
	var status metav1.Status
	if decode(data, &status) == nil && status.Status == metav1.StatusFailure {
		return &apierrors.StatusError{ErrStatus: status}
	}
	return apierrors.NewGenericServerResponse(response.StatusCode, method, schema.GroupResource{}, "", string(data), 0, true)
}

// IgnoreNotFound returns nil for an error that says that the object is gone.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
