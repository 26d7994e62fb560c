package server

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/websocket"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// maxUnpaired is how many connections of a port-forward may wait for their second stream.
const maxUnpaired = 256

// forward speaks the three protocols of a port-forward: SPDY, SPDY within a WebSocket, and channels of a WebSocket.
func (p ports) forward(w http.ResponseWriter, r *http.Request) error {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	f := &forwarding{ports: p, ctx: ctx, pod: podOf(r), unpaired: map[string]opened{}}
	switch {
	case !httpstream.IsUpgradeRequest(r):
		return apierrors.NewBadRequest("Upgrade request required")
	case wsstream.IsWebSocketRequestWithTunnelingProtocol(r):
		f.overTunnel(w, r)
	case wsstream.IsWebSocketRequest(r):
		return f.overChannels(w, r)
	default:
		if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardV1Name}); err == nil { // or else it has answered
			f.await(spdy.NewResponseUpgrader().UpgradeResponse(w, r, f.open))
		}
	}
	return nil
}

// A forwarding is one port-forward, with all its connections.
type forwarding struct {
	ports
	ctx context.Context
	pod kube.Key

	mu sync.Mutex
	// session is nil for a moment after the upgrade.
	session  httpstream.Connection
	unpaired map[string]opened
}

// opened is a stream, which may be written to once its opening has been replied to.
type opened struct {
	httpstream.Stream
	replied <-chan struct{}
}

func (f *forwarding) overTunnel(w http.ResponseWriter, r *http.Request) {
	websocket.Server{
		Handshake: func(config *websocket.Config, _ *http.Request) error {
			if !slices.Contains(config.Protocol, portforward.WebsocketsSPDYTunnelingPortForwardV1) {
				return errors.New("no protocol in common")
			}
			config.Protocol = []string{portforward.WebsocketsSPDYTunnelingPortForwardV1}
			return nil
		},
		Handler: func(socket *websocket.Conn) {
			socket.PayloadType = websocket.BinaryFrame
			if session, err := spdy.NewServerConnection(socket, f.open); err == nil {
				f.await(session)
			}
		},
	}.ServeHTTP(w, r)
}

// await returns when a session, which may be nil, has ended.
func (f *forwarding) await(session httpstream.Connection) {
	if session == nil {
		return
	}
	defer session.Close()
	f.mu.Lock()
	f.session = session
	f.mu.Unlock()
	select {
	case <-session.CloseChan():
	case <-f.ctx.Done():
	}
}

// open takes a new stream. A connection has two, for its data and for its failure.
func (f *forwarding) open(stream httpstream.Stream, replied <-chan struct{}) error {
	port, err := parsePort(stream.Headers().Get(corev1.PortHeader))
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	id := stream.Headers().Get(corev1.PortForwardRequestIDHeader)
	data := opened{stream, replied}
	failure, paired := f.unpaired[id]
	if !paired {
		if len(f.unpaired) >= maxUnpaired {
			return errors.New("too many streams")
		}
		f.unpaired[id] = data
		return nil
	}
	delete(f.unpaired, id)
	if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
		data, failure = failure, data
	}
	go func() {
		<-data.replied
		<-failure.replied
		f.serve(port, halfClosing{data}, failure)
		data.Close()
		failure.Close()
		// What the client still sends would block the other connections.
		_, _ = io.Copy(io.Discard, data)
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.session != nil {
			f.session.RemoveStreams(data.Stream, failure.Stream)
		}
	}()
	return nil
}

// halfClosing is a SPDY stream, whose Close ends only what is sent.
type halfClosing struct{ io.ReadWriteCloser }

func (h halfClosing) CloseWrite() error { return h.Close() }

func (f *forwarding) serve(port int32, data io.ReadWriter, failure io.Writer) {
	if err := f.network.Serve(f.ctx, f.pod, port, netip.Addr{}, data); err != nil {
		fmt.Fprintf(failure, "error forwarding port %d to pod %s: %v", port, f.pod.Name, err)
	}
}

// overChannels serves one connection to each port of the query, as the Python and JavaScript clients ask.
func (f *forwarding) overChannels(w http.ResponseWriter, r *http.Request) error {
	const mostPorts = 127 // a channel's number is a byte
	var numbers []int32
	var channels []wsstream.ChannelType
	for text := range strings.SplitSeq(strings.Join(r.URL.Query()["ports"], ","), ",") {
		port, err := parsePort(text)
		if err != nil || len(numbers) == mostPorts {
			return apierrors.NewBadRequest(fmt.Sprintf("the query needs from 1 to %d ports, and %q is none of those", mostPorts, text))
		}
		numbers, channels = append(numbers, port), append(channels, wsstream.ReadWriteChannel, wsstream.WriteChannel)
	}
	socket := wsstream.NewConn(map[string]wsstream.ChannelProtocolConfig{
		"": {Binary: true, Channels: channels}, remotecommand.StreamProtocolV4Name: {Binary: true, Channels: channels}, base64V4: {Channels: channels},
	})
	// The library logs each closed socket as an error.
	_, streams, err := socket.Open(w, r.WithContext(klog.NewContext(r.Context(), klog.Logger{})))
	if err != nil {
		return nil // the handshake has answered
	}
	defer socket.Close()
	defer context.AfterFunc(f.ctx, func() { socket.Close() })()
	var serving sync.WaitGroup
	for i, port := range numbers {
		data, failure := streams[2*i], streams[2*i+1]
		// Each channel begins with its port. If the client has gone, serving ends at once.
		_ = binary.Write(data, binary.LittleEndian, uint16(port))
		_ = binary.Write(failure, binary.LittleEndian, uint16(port))
		serving.Go(func() {
			f.serve(port, data, failure)
			go func() { _, _ = io.Copy(io.Discard, data) }()
		})
	}
	serving.Wait()
	return nil
}
