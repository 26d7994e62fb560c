package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/remotecommand"
	"k8s.io/klog/v2"
	"k8s.io/streaming/pkg/httpstream"
	"k8s.io/streaming/pkg/httpstream/spdy"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"github.com/miniplane/miniplane/kubelet/internal/containers"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// streamTypes names the streams of an exec, in the order of their WebSocket channels.
var streamTypes = [...]string{corev1.StreamTypeStdin, corev1.StreamTypeStdout, corev1.StreamTypeStderr, corev1.StreamTypeError, corev1.StreamTypeResize}

// A connection is an upgraded request. It has the streams that the client asked for, by type.
type connection struct {
	io.Closer
	protocol string
	streams  map[string]io.ReadWriteCloser
	// awaitClose returns when either side has hung up.
	awaitClose func()
}

// base64V4 is version 4 for clients that can send only text.
const base64V4 = "v4." + wsstream.Base64ChannelWebSocketProtocol

// finish tells the client how the command ended. Before version 4 that is a text, and only for a failure.
func (c *connection) finish(status metav1.Status) {
	report := []byte(status.Message)
	if slices.Contains([]string{remotecommand.StreamProtocolV5Name, remotecommand.StreamProtocolV4Name, base64V4}, c.protocol) {
		report, _ = json.Marshal(status) // a Status always encodes
	}
	if len(report) > 0 {
		_, _ = c.streams[corev1.StreamTypeError].Write(report) // the client may have gone
	}
}

func (s *Server) exec(w http.ResponseWriter, r *http.Request) error {
	command := r.URL.Query()["command"]
	if len(command) == 0 {
		return apierrors.NewBadRequest("you must specify a command")
	}
	return s.connect(w, r, false, func(ctx context.Context, c *containers.Container, streams kernel.Streams) int {
		return c.Exec(ctx, command, streams)
	})
}

func (s *Server) attach(w http.ResponseWriter, r *http.Request) error {
	return s.connect(w, r, true, func(ctx context.Context, c *containers.Container, streams kernel.Streams) int {
		c.Attach(ctx, streams)
		return 0
	})
}

// connect upgrades a request, and gives its streams to a session with the container that it names.
func (s *Server) connect(w http.ResponseWriter, r *http.Request, attaching bool, session func(context.Context, *containers.Container, kernel.Streams) int) error {
	query := r.URL.Query()
	tty := flag(query, "tty")
	wanted := map[string]bool{
		corev1.StreamTypeStdin: flag(query, "stdin"), corev1.StreamTypeStdout: flag(query, "stdout"),
		corev1.StreamTypeStderr: flag(query, "stderr") && !tty, corev1.StreamTypeError: true, corev1.StreamTypeResize: tty,
	}
	switch {
	case !wanted[corev1.StreamTypeStdin] && !wanted[corev1.StreamTypeStdout] && !wanted[corev1.StreamTypeStderr]:
		return apierrors.NewBadRequest("you must specify at least 1 of stdin, stdout, stderr")
	case !httpstream.IsUpgradeRequest(r):
		return apierrors.NewBadRequest("Upgrade request required")
	}
	container, err := s.pods.Container(podOf(r), r.PathValue("container"), attaching)
	if err != nil {
		return err
	}
	upgrade := upgradeSPDY
	if wsstream.IsWebSocketRequest(r) {
		upgrade = upgradeWebSocket
	}
	conn := upgrade(lingering{w}, r, wanted)
	if conn == nil {
		return nil // the handshake has answered
	}
	defer conn.Close()
	ctx, hangUp := context.WithCancel(r.Context())
	defer hangUp()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	go func() {
		conn.awaitClose()
		hangUp()
	}()

	streams := kernel.Streams{Out: io.Discard, TTY: tty}
	awaitSizes, sizes := func() {}, 1
	if attaching {
		sizes = 2 // kubectl sends a wrong one first, so that the screen is redrawn
	}
	for kind, stream := range conn.streams {
		switch kind {
		case corev1.StreamTypeStdin:
			streams.In = stream
		case corev1.StreamTypeStdout:
			streams.Out = stream
		case corev1.StreamTypeStderr:
			streams.Err = stream
		case corev1.StreamTypeResize:
			awaitSizes = readSizes(stream, sizes)
		}
	}
	status := session(ctx, container, streams)
	awaitSizes()
	conn.finish(exitStatus(status))
	return nil
}

func exitStatus(code int) metav1.Status {
	if code == 0 {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason,
		Message: fmt.Sprintf("command terminated with non-zero exit code: %d", code),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(code)}}},
	}
}

func upgradeWebSocket(w http.ResponseWriter, r *http.Request, wanted map[string]bool) *connection {
	channels := make([]wsstream.ChannelType, len(streamTypes))
	for i, kind := range streamTypes {
		switch {
		case kind == corev1.StreamTypeError:
			channels[i] = wsstream.ReadWriteChannel // no client sends on it, so a read ends when the socket does
		case !wanted[kind]:
			channels[i] = wsstream.IgnoreChannel
		case kind == corev1.StreamTypeStdin || kind == corev1.StreamTypeResize:
			channels[i] = wsstream.ReadChannel
		default:
			channels[i] = wsstream.WriteChannel
		}
	}
	protocols := wsstream.NewDefaultChannelProtocols(channels)
	protocols[remotecommand.StreamProtocolV5Name] = wsstream.ChannelProtocolConfig{Binary: true, Channels: channels}
	protocols[remotecommand.StreamProtocolV4Name] = wsstream.ChannelProtocolConfig{Binary: true, Channels: channels}
	protocols[base64V4] = wsstream.ChannelProtocolConfig{Channels: channels}
	socket := wsstream.NewConn(protocols)
	// The library logs each closed socket as an error.
	protocol, streams, err := socket.Open(w, r.WithContext(klog.NewContext(r.Context(), klog.Logger{})))
	if err != nil {
		return nil
	}
	first := slices.IndexFunc(channels, func(c wsstream.ChannelType) bool { return c == wsstream.WriteChannel || c == wsstream.ReadWriteChannel })
	// An empty message on the first channel that leads to the client says that the command is under way.
	if _, err := streams[first].Write(nil); err != nil {
		socket.Close()
		return nil
	}
	conn := &connection{Closer: socket, protocol: protocol, streams: map[string]io.ReadWriteCloser{}}
	conn.awaitClose = func() { _, _ = io.Copy(io.Discard, conn.streams[corev1.StreamTypeError]) }
	for i, kind := range streamTypes {
		if wanted[kind] {
			conn.streams[kind] = streams[i]
		}
	}
	return conn
}

// upgradeSPDY serves the protocol that client-go's older executor speaks.
func upgradeSPDY(w http.ResponseWriter, r *http.Request, wanted map[string]bool) *connection {
	protocol, err := httpstream.Handshake(r, w, remotecommand.SupportedStreamingProtocols)
	if err != nil {
		return nil
	}
	if protocol != remotecommand.StreamProtocolV4Name && protocol != remotecommand.StreamProtocolV3Name {
		wanted[corev1.StreamTypeResize] = false // it came with version 3
	}
	type opening struct {
		httpstream.Stream
		replied <-chan struct{}
	}
	openings := make(chan opening, len(streamTypes))
	session := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		select {
		case openings <- opening{stream, replied}:
			return nil
		default:
			return errors.New("too many streams")
		}
	})
	if session == nil {
		return nil
	}
	maps.DeleteFunc(wanted, func(_ string, want bool) bool { return !want })
	conn, timeout := &connection{session, protocol, map[string]io.ReadWriteCloser{}, func() { <-session.CloseChan() }}, time.After(remotecommand.DefaultStreamCreationTimeout)
	for len(conn.streams) < len(wanted) {
		select {
		case o := <-openings:
			<-o.replied
			if kind := o.Headers().Get(corev1.StreamType); wanted[kind] {
				conn.streams[kind] = o.Stream
			}
		case <-timeout:
			session.Close()
			return nil
		}
	}
	return conn
}
