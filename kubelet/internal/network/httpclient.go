package network

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
)

// maxUpload bounds a file that is sent as a request's body. No server reads it but a script.
const maxUpload = 1 << 20

var (
	errEmptyReply = errors.New("empty reply")
	errNotHTTP    = errors.New("not HTTP")
	errNotTLS     = errors.New("not TLS")
)

// A request is what wget or curl sends.
type request struct {
	method string
	url    *url.URL
	// headers are "Name: value". The last of a name counts, and one without a value is left out.
	headers []string
	body    string
}

// A reply is a server's answer, whose body is still to be read.
type reply struct {
	// head has the status line and the headers, as they came.
	head   []string
	status int
	// size is -1 if it is not known.
	size int64
	body io.Reader
}

// parseURL reads an address as wget and curl do, for which the scheme is optional.
func (c *client) parseURL(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil:
		return nil, err
	case u.Scheme != "http" && u.Scheme != "https":
		return nil, lackf("the scheme %s", u.Scheme)
	case c.Getenv(u.Scheme+"_proxy") != "":
		return nil, lack("an HTTP proxy")
	case u.Hostname() == "" || portOf(u) == 0:
		return nil, errors.New("bad host or port")
	}
	return u, nil
}

func portOf(u *url.URL) uint16 {
	if port, ok := parsePort(cmp.Or(u.Port(), u.Scheme)); ok {
		return port
	}
	return 0
}

// head returns the lines that are sent before the body.
func (r request) head() []string {
	lines := []string{"Host: " + r.url.Host}
	if r.body != "" {
		lines = append(lines, "Content-Length: "+strconv.Itoa(len(r.body)), "Content-Type: application/x-www-form-urlencoded")
	}
	for _, header := range r.headers {
		name, value, _ := strings.Cut(header, ":")
		lines = slices.DeleteFunc(lines, func(line string) bool { return headerValue(line, name) != "" })
		if strings.TrimSpace(value) != "" {
			lines = append(lines, header)
		}
	}
	return append([]string{r.method + " " + r.url.RequestURI() + " HTTP/1.1"}, lines...)
}

func headerValue(line, name string) string {
	if has, value, _ := strings.Cut(line, ":"); strings.EqualFold(has, name) {
		return strings.TrimSpace(value)
	}
	return ""
}

func (r *reply) header(name string) (value string) {
	for _, line := range r.head[1:] {
		value = cmp.Or(value, headerValue(line, name))
	}
	return value
}

// redirect returns where a reply sends the client, or nil.
func (r *reply) redirect(from *url.URL) *url.URL {
	location := r.header("Location")
	if r.status/100 != 3 || location == "" {
		return nil
	}
	to, _ := from.Parse(location)
	return to
}

// roundTrip sends a request, and reads the head of the reply.
func roundTrip(over conn, r request, timeout func() time.Duration) (*reply, error) {
	if r.url.Scheme == "https" {
		if e, ok := over.(*exchange); ok && e.manner == kubeletapi.PlainHTTP {
			return nil, errNotTLS
		}
		return nil, lackf("TLS, as in %s", r.url.Redacted())
	}
	// A server may answer and close without reading, so a failure shows in what is read.
	_, _ = io.WriteString(over, strings.Join(r.head(), "\r\n")+"\r\n\r\n"+r.body)
	in := bufio.NewReader(reader{over, timeout})
	answer := &reply{size: -1, body: in}
	for length := 0; ; {
		line, err := in.ReadSlice('\n')
		length += len(line)
		text := strings.TrimRight(string(line), "\r\n")
		switch {
		case errors.Is(err, bufio.ErrBufferFull) || length > maxHead:
			return nil, errNotHTTP
		case err != nil && !errors.Is(err, io.EOF):
			return nil, err
		case length == 0:
			return nil, errEmptyReply
		case len(answer.head) == 0:
			fields := strings.Fields(text)
			if len(fields) < 2 || !strings.HasPrefix(text, "HTTP/") {
				return nil, errNotHTTP
			}
			answer.status, _ = strconv.Atoi(fields[1]) // 0 is an error to both programs
		case text == "":
			answer.frame(r.method)
			return answer, nil
		}
		answer.head = append(answer.head, text)
	}
}

// frame ends the body where the head says.
func (r *reply) frame(method string) {
	size, err := strconv.ParseInt(r.header("Content-Length"), 10, 64)
	switch {
	case method == http.MethodHead || r.status == http.StatusNoContent || r.status == http.StatusNotModified:
		r.size, r.body = 0, http.NoBody
	case strings.EqualFold(r.header("Transfer-Encoding"), "chunked"):
		r.body = httputil.NewChunkedReader(r.body)
	case err == nil && size >= 0:
		r.size, r.body = size, io.LimitReader(r.body, size)
	}
}

// save copies the body. It fails with io.ErrUnexpectedEOF if that is cut short.
func (r *reply) save(to io.Writer) (int64, error) {
	saved, err := pour(to, r.body)
	if err == nil && saved < r.size {
		err = io.ErrUnexpectedEOF
	}
	return saved, err
}
