package network

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

const plainText = "text/plain; charset=utf-8"

// A response is a simulated server's answer to an HTTP request.
type response struct {
	status                 int
	server, kind, location string
	date, modified         time.Time
	size                   int64
	body                   io.ReadCloser
	// headOnly leaves the body out, and last closes the connection.
	headOnly, last bool
	// invented says that the real server would have said something else.
	invented bool
}

func page(status int, kind, body string) *response {
	return &response{status: status, kind: kind, size: int64(len(body)), body: io.NopCloser(strings.NewReader(body))}
}

// reader returns the response as it is sent.
func (r *response) reader() io.Reader {
	head := bytes.NewBuffer(make([]byte, 0, 256))
	fmt.Fprintf(head, "HTTP/1.1 %d %s\r\n", r.status, http.StatusText(r.status))
	header := func(name, value string) {
		if value != "" {
			head.WriteString(name + ": " + value + "\r\n")
		}
	}
	header("Server", r.server)
	header("Date", r.date.UTC().Format(http.TimeFormat))
	header("Content-Type", r.kind)
	header("Content-Length", fmt.Sprint(r.size))
	header("Location", r.location)
	if !r.modified.IsZero() {
		header("Last-Modified", r.modified.UTC().Format(http.TimeFormat))
		// A browser would keep a file for a tenth of its age, and not show a change.
		header("Cache-Control", "no-cache")
	}
	if r.last {
		header("Connection", "close")
	} else {
		header("Connection", "keep-alive")
	}
	head.WriteString("\r\n")
	if r.headOnly {
		return head
	}
	return io.MultiReader(head, io.LimitReader(r.body, r.size))
}

func (r *response) close() { _ = r.body.Close() } // it was only read
