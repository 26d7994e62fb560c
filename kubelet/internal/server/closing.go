package server

import (
	"bufio"
	"crypto/tls"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// A command here may end within a millisecond, while its client is still sending. These are wall time.
const (
	// lingerTime bounds the wait for a client to hang up.
	lingerTime = 10 * time.Second
	// sizeTime bounds the wait for a client to give its terminal's size.
	sizeTime = 250 * time.Millisecond
)

// lingering is a response whose connection, once upgraded, is closed only after the client has. To close
// with input unread resets it, and the apiserver then drops the output that it has yet to pass on.
type lingering struct{ http.ResponseWriter }

func (w lingering) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if secured, ok := conn.(*tls.Conn); ok {
		conn = &lingeringConn{Conn: secured}
	}
	return conn, buffered, err
}

type lingeringConn struct {
	*tls.Conn
	once sync.Once
}

func (c *lingeringConn) Close() error {
	c.once.Do(func() {
		go func() {
			defer time.AfterFunc(lingerTime, func() { c.Conn.Close() }).Stop()
			defer c.Conn.Close()
			if c.CloseWrite() == nil {
				_, _ = io.Copy(io.Discard, c.Conn) // it ends with the connection, however that does
			}
		}()
	})
	return nil
}

// readSizes discards a terminal's sizes. The function that it returns waits for the first few: kubectl
// prints an error for each that it sends after the session has ended.
func readSizes(stream io.Reader, first int) (await func()) {
	arrived, deadline := make(chan struct{}), time.Now().Add(sizeTime)
	go func() {
		decoder := json.NewDecoder(io.LimitReader(stream, 1<<10))
		for range first {
			if decoder.Decode(new(struct{})) != nil {
				break
			}
		}
		close(arrived)
		_, _ = io.Copy(io.Discard, stream)
	}()
	return func() {
		select {
		case <-arrived:
		case <-time.After(time.Until(deadline)):
		}
	}
}
