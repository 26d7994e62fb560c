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

	"github.com/miniplane/miniplane/kubelet/internal/shell"
)

// streamTypes names the streams of an exec, in the order of their WebSocket channels.
var streamTypes = [...]string{corev1.StreamTypeStdin, corev1.StreamTypeStdout, corev1.StreamTypeStderr, corev1.StreamTypeError, corev1.StreamTypeResize}

// A connection is an upgraded request. It has the streams that the client asked for, by type.
type connection struct {
	io.Closer
	protocol string
	streams  map[string]io.ReadWriteCloser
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
	query := r.URL.Query()
	tty := flag(query, "tty")
	wanted := map[string]bool{
		corev1.StreamTypeStdin: flag(query, "stdin"), corev1.StreamTypeStdout: flag(query, "stdout"),
		corev1.StreamTypeStderr: flag(query, "stderr") && !tty, corev1.StreamTypeError: true, corev1.StreamTypeResize: tty,
	}
	switch {
	case len(query["command"]) == 0:
		return apierrors.NewBadRequest("you must specify a command")
	case !wanted[corev1.StreamTypeStdin] && !wanted[corev1.StreamTypeStdout] && !wanted[corev1.StreamTypeStderr]:
		return apierrors.NewBadRequest("you must specify at least 1 of stdin, stdout, stderr")
	case !httpstream.IsUpgradeRequest(r):
		return apierrors.NewBadRequest("Upgrade request required")
	}
	container, leave, err := s.pods.Enter(r.Context(), podOf(r), r.PathValue("container"))
	if err != nil {
		return err
	}
	defer leave()
	upgrade := upgradeSPDY
	if wsstream.IsWebSocketRequest(r) {
		upgrade = upgradeWebSocket
	}
	conn := upgrade(w, r, wanted)
	if conn == nil {
		return nil // the handshake has answered
	}
	defer conn.Close()
	defer context.AfterFunc(r.Context(), func() { conn.Close() })()

	streams := shell.Streams{Out: io.Discard, Err: io.Discard, TTY: tty}
	for kind, stream := range conn.streams {
		switch kind {
		case corev1.StreamTypeStdin:
			streams.In = stream
		case corev1.StreamTypeStdout:
			streams.Out = stream
		case corev1.StreamTypeStderr:
			streams.Err = stream
		case corev1.StreamTypeResize:
			go func() { _, _ = io.Copy(io.Discard, stream) }()
		}
	}
	code := shell.Run(r.Context(), container, query["command"], streams)
	conn.finish(exitStatus(code))
	return nil
}

func exitStatus(code uint8) metav1.Status {
	if code == 0 {
		return metav1.Status{Status: metav1.StatusSuccess}
	}
	return metav1.Status{
		Status: metav1.StatusFailure, Reason: remotecommand.NonZeroExitCodeReason,
		Message: fmt.Sprintf("command terminated with non-zero exit code: %d", code),
		Details: &metav1.StatusDetails{Causes: []metav1.StatusCause{{Type: remotecommand.ExitCodeCauseType, Message: strconv.Itoa(int(code))}}},
	}
}

func upgradeWebSocket(w http.ResponseWriter, r *http.Request, wanted map[string]bool) *connection {
	channels := make([]wsstream.ChannelType, len(streamTypes))
	for i, kind := range streamTypes {
		switch {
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
	// An empty message on the first channel that leads to the client says that the command is under way.
	if _, err := streams[slices.Index(channels, wsstream.WriteChannel)].Write(nil); err != nil {
		socket.Close()
		return nil
	}
	conn := &connection{socket, protocol, map[string]io.ReadWriteCloser{}}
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
	conn, timeout := &connection{session, protocol, map[string]io.ReadWriteCloser{}}, time.After(remotecommand.DefaultStreamCreationTimeout)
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
