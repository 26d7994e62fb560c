package network

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// Some of curl's exit codes.
const (
	curlRefused   = 7
	curlHTTPError = 22
	curlTimeout   = 28
)

// A curlError is a failure, with curl's code for it.
type curlError struct {
	code int
	text string
}

func (e curlError) Error() string { return fmt.Sprintf("curl: (%d) %s", e.code, e.text) }

// curlFailure returns an error in curl's words, unless it is a lack.
func curlFailure(err error, code int, format string, args ...any) error {
	if _, lacking := errors.AsType[lack](err); lacking {
		return err
	}
	return curlError{code, fmt.Sprintf(format, args...)}
}

// A transfer is curl at work on one URL.
type transfer struct {
	*client
	*curlOptions
	// output is empty for Stdout.
	output string

	start time.Time
	left  func() time.Duration
	// These describe the last request, for --write-out.
	url       *url.URL
	remote    netip.AddrPort
	answer    *reply
	size      int64
	redirects int
}

func curl(c *client) (status int) {
	o, err := readCurlOptions(c)
	if err != nil {
		return c.fail(err, 2, "curl: %v", err)
	}
	for i, text := range o.urls {
		t := &transfer{client: c, curlOptions: o}
		if i < len(o.outputs) && o.outputs[i] != "-" {
			t.output = o.outputs[i]
		}
		err := t.retrying(text)
		failure, failed := errors.AsType[curlError](err)
		if err != nil && !failed {
			return c.fail(err, 1, "curl: %v", err)
		}
		status = failure.code
		if err := t.writeOut(failure); err != nil {
			return c.fail(err, 1, "curl: %v", err)
		}
	}
	return status
}

func (t *transfer) retrying(text string) error {
	const longestPause = 10 * time.Minute
	began := t.Now()
	for left, pause := t.retries, time.Second; ; left, pause = left-1, min(2*pause, longestPause) {
		err := t.follow(text)
		failure, failed := errors.AsType[curlError](err)
		if failed && (!t.silent || t.showError) {
			fmt.Fprintln(t.Stderr, failure)
		}
		transient := t.answer != nil && slices.Contains([]int{408, 429, 500, 502, 503, 504}, t.answer.status)
		again := transient || failed && (t.retryAll || failure.code == curlTimeout || failure.code == 6 || t.retryRefused && failure.code == curlRefused)
		if !again || left <= 0 || t.Now().Sub(began) >= *t.retryFor {
			return err
		}
		if *t.retryDelay != kernel.Forever {
			pause = *t.retryDelay
		}
		if !t.silent {
			fmt.Fprintf(t.Stderr, "Warning: Problem. Will retry in %d seconds. %d retries left.\n", int(pause.Seconds()), left)
		}
		t.Sleep(pause)
	}
}

func (t *transfer) follow(text string) error {
	const mostRedirects = 50
	t.start, t.left, t.answer, t.size = t.Now(), t.countdown(*t.maxTime), nil, 0
	for t.redirects = 0; t.redirects <= mostRedirects; t.redirects++ {
		u, err := t.parseURL(text)
		if err != nil {
			return curlFailure(err, 3, "URL rejected: Malformed input to a URL function")
		}
		t.url = u
		if t.remoteName && t.output == "" {
			t.output = fileOf(u, "curl_response")
		}
		next, err := t.once()
		if next == nil {
			return err
		}
		text = next.String()
	}
	return curlError{47, fmt.Sprintf("Maximum (%d) redirects followed", mostRedirects)}
}

func (t *transfer) elapsed() int64 { return t.Now().Sub(t.start).Milliseconds() }

func (t *transfer) trace(mark string, lines ...string) {
	if t.verbose {
		for _, line := range lines {
			fmt.Fprintln(t.Stderr, mark, line)
		}
	}
}

// connect tries each of the host's addresses, until one does not refuse.
func (t *transfer) connect() (connection conn, _ error) {
	host, port := t.url.Hostname(), portOf(t.url)
	left := t.countdown(min(t.left(), *t.connectTimeout))
	addresses, err := t.resolve(host, left())
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, curlFailure(err, curlTimeout, "Resolving timed out after %d milliseconds", t.elapsed())
	} else if err != nil {
		return nil, curlFailure(err, 6, "Could not resolve host: %s", host)
	}
	for _, address := range addresses {
		to := netip.AddrPortFrom(address, port)
		t.trace("*", "  Trying "+to.String()+"...")
		connection, err = t.dial(to, corev1.ProtocolTCP, left())
		if err == nil {
			t.remote = to
			t.trace("*", fmt.Sprintf("Connected to %s (%s) port %d", host, address, port))
			return connection, nil
		} else if !errors.Is(err, syscall.ECONNREFUSED) {
			break
		}
	}
	code := curlRefused
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return nil, curlFailure(err, curlTimeout, "Connection timed out after %d milliseconds", t.elapsed())
	} else if errors.Is(err, syscall.ETIMEDOUT) {
		code = curlTimeout
	}
	return nil, curlFailure(err, code, "Failed to connect to %s port %d after %d ms: %s", host, port, t.elapsed(), reason(err))
}

func (t *transfer) once() (next *url.URL, _ error) {
	connection, err := t.connect()
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	r := request{method: t.method, url: t.url, headers: t.headers, body: t.body}
	t.trace(">", append(r.head(), "")...)
	t.answer, err = roundTrip(connection, r, t.left)
	if err != nil {
		return nil, t.receiveError(err)
	}
	t.trace("<", append(slices.Clip(t.answer.head), "")...)
	if t.location {
		next = t.answer.redirect(t.url)
	}
	var failure error
	if t.answer.status >= http.StatusBadRequest && (t.failSilently || t.failWithBody) {
		failure = curlError{curlHTTPError, fmt.Sprintf("The requested URL returned error: %d", t.answer.status)}
	}
	if strings.Contains(t.format, "_code}") {
		if err := t.standInStatus(connection); err != nil {
			return nil, err
		}
	}
	if err := t.keep(connection, next == nil && (failure == nil || t.failWithBody)); err != nil {
		return nil, err
	}
	return next, failure
}

func (t *transfer) receiveError(err error) error {
	_, writing := errors.AsType[writeError](err)
	switch {
	case writing:
		return curlError{23, "Failure writing output to destination"}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return curlError{curlTimeout, fmt.Sprintf("Operation timed out after %d milliseconds with %d bytes received", t.maxTime.Milliseconds(), t.size)}
	case errors.Is(err, errEmptyReply):
		return curlError{52, "Empty reply from server"}
	case errors.Is(err, errNotHTTP):
		return curlError{1, "Received HTTP/0.9 when not allowed"}
	case errors.Is(err, errNotTLS):
		return curlError{35, "TLS connect error: wrong version number"}
	case errors.Is(err, io.ErrUnexpectedEOF):
		return curlError{18, "transfer closed with bytes remaining to read"}
	}
	return curlFailure(err, 56, "Recv failure: %s", reason(err))
}

// keep writes the headers and the body to where they are wanted.
func (t *transfer) keep(from conn, withBody bool) error {
	head := strings.Join(t.answer.head, "\r\n") + "\r\n\r\n"
	if t.dumpHeader != "" {
		if err := t.writeTo(from, t.dumpHeader, func(out io.Writer) error { return write(out, head) }); err != nil {
			return err
		}
	}
	if !t.silent && !t.noMeter && t.redirects == 0 && (t.output != "" || !t.Terminal()) {
		fmt.Fprintf(t.Stderr, "  %% Total    %% Received %% Xferd  Average Speed   Time    Time     Time  Current\n%33sDload  Upload   Total   Spent    Left  Speed\n", "")
		fmt.Fprintf(t.Stderr, "100 %5d  100 %5[1]d    0     0  %5[1]d      0 --:--:-- --:--:-- --:--:-- %5[1]d\n", max(t.answer.size, 0))
	}
	if !withBody && !t.include {
		return nil
	}
	return t.writeTo(from, cmp.Or(t.output, "-"), func(out io.Writer) (err error) {
		if t.include {
			err = write(out, head)
		}
		if withBody && err == nil {
			t.size, err = t.answer.save(out)
		}
		return err
	})
}

func write(to io.Writer, text string) error {
	if _, err := io.WriteString(to, text); err != nil {
		return writeError{err}
	}
	return nil
}

func (t *transfer) writeTo(from conn, name string, produce func(io.Writer) error) error {
	out := t.Stdout
	if name != "-" {
		file, err := t.Open(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err != nil {
			return t.receiveError(writeError{err})
		}
		defer file.Close()
		out = file
	}
	if err := t.standIn(from, out); err != nil {
		return err
	}
	if err := produce(out); err != nil {
		return t.receiveError(err)
	}
	return nil
}

// writeOut prints the format of -w.
func (t *transfer) writeOut(failure curlError) error {
	var out strings.Builder
	for rest := strings.NewReplacer(`\n`, "\n", `\t`, "\t", `\r`, "\r").Replace(t.format); rest != ""; {
		before, after, found := strings.Cut(rest, "%{")
		name, after, closed := strings.Cut(after, "}")
		if !found || !closed {
			out.WriteString(rest)
			break
		}
		value, known := t.variable(name, failure)
		if !known {
			return lackf("curl's variable %%{%s}", name)
		}
		out.WriteString(before + value)
		rest = after
	}
	if out.Len() > 0 {
		fmt.Fprint(t.Stdout, out.String())
	}
	return nil
}

func (t *transfer) variable(name string, failure curlError) (value string, known bool) {
	answer := cmp.Or(t.answer, &reply{head: []string{""}})
	switch name {
	case "http_code", "response_code":
		return fmt.Sprintf("%03d", answer.status), true
	case "content_type":
		return answer.header("Content-Type"), true
	case "size_download":
		return fmt.Sprint(t.size), true
	case "num_redirects":
		return fmt.Sprint(t.redirects), true
	case "exitcode":
		return fmt.Sprint(failure.code), true
	case "errormsg":
		return failure.text, true
	case "time_total", "time_starttransfer":
		return fmt.Sprintf("%.6f", t.Now().Sub(t.start).Seconds()), true
	case "time_connect", "time_namelookup":
		return fmt.Sprintf("%.6f", hop.Seconds()), true
	case "remote_port":
		return fmt.Sprint(t.remote.Port()), true
	case "remote_ip":
		if t.remote.IsValid() {
			value = t.remote.Addr().String()
		}
		return value, true
	case "url", "url_effective":
		return cmp.Or(t.url, &url.URL{}).String(), true
	}
	return "", false
}
