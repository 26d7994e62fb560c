package loopback

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
)

// pipe hands each write to the reader whole, and lets the writer get one ahead.
type pipe struct {
	recorder
	request *http.Request
	ctx     context.Context
	cancel  context.CancelFunc
	begin   sync.Once
	begun   chan *http.Response
	chunks  chan []byte
	unread  []byte
}

func (t Transport) stream(r *http.Request) (*http.Response, error) {
	p := &pipe{recorder: recorder{header: http.Header{}}, request: r, begun: make(chan *http.Response, 1), chunks: make(chan []byte, 1)}
	p.ctx, p.cancel = context.WithCancel(r.Context())
	go func() {
		t.Handler.ServeHTTP(p, received(p.ctx, r))
		p.Flush()
		close(p.chunks)
	}()
	return <-p.begun, nil
}

func (p *pipe) Flush() {
	p.begin.Do(func() {
		response := p.response(p.request, p)
		response.Header = response.Header.Clone()
		p.begun <- response
	})
}

func (p *pipe) Write(data []byte) (int, error) {
	p.Flush()
	if len(data) == 0 {
		return 0, nil
	}
	select {
	case p.chunks <- bytes.Clone(data):
		return len(data), nil
	case <-p.ctx.Done():
		return 0, p.ctx.Err()
	}
}

func (p *pipe) Read(into []byte) (int, error) {
	if len(p.unread) == 0 {
		var open bool
		p.unread, open = <-p.chunks
		if !open {
			if err := p.ctx.Err(); err != nil {
				return 0, err
			}
			return 0, io.EOF
		}
	}
	n := copy(into, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

// Close ends the handler, and waits for it.
func (p *pipe) Close() error {
	p.cancel()
	for open := true; open; {
		_, open = <-p.chunks
	}
	return nil
}
