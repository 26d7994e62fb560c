package server

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"

	"golang.org/x/net/websocket"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream/wsstream"
)

// streamToSocket upgrades a request, and sends each text that stream gives it as a message.
// wsstream.Reader would never return from a handshake that fails, nor notice a client that leaves a quiet log.
func streamToSocket(w http.ResponseWriter, r *http.Request, stream func(ctx context.Context, send func(string) error)) {
	protocols := wsstream.NewDefaultReaderProtocols()
	binary := true
	websocket.Server{
		Handshake: func(config *websocket.Config, _ *http.Request) error {
			for _, name := range config.Protocol {
				if protocol, ok := protocols[name]; ok {
					config.Protocol, binary = []string{name}, protocol.Binary
					return nil
				}
			}
			if len(config.Protocol) > 0 {
				return errors.New("no subprotocol is supported")
			}
			return nil
		},
		Handler: func(conn *websocket.Conn) {
			ctx, hangUp := context.WithCancel(r.Context())
			go func() {
				defer hangUp()
				wsstream.IgnoreReceivesWithLogger(klog.Logger{}, conn, 0)
			}()
			message := func(text string) error {
				if binary {
					return websocket.Message.Send(conn, []byte(text))
				}
				return websocket.Message.Send(conn, base64.StdEncoding.EncodeToString([]byte(text)))
			}
			// The first message is empty, and says that the stream is open.
			if message("") != nil {
				return
			}
			stream(ctx, func(text string) error {
				if text == "" {
					return nil
				}
				return message(text)
			})
		},
	}.ServeHTTP(w, r)
}
