// Package dns serves the cluster's zone over UDP and TCP, and tells clients where in a ConfigMap.
package dns

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/miekg/dns"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

const (
	defaultAddress = "127.0.0.1:1053"
	anyPort        = "127.0.0.1:0"
	// A port that is free for TCP may be taken for UDP.
	freePortAttempts = 10
	// maxDatagram is the largest reply that is safe from fragmentation.
	maxDatagram = 1232
)

type server struct {
	zone       *clusterdns.Zone
	configMaps kube.CachedClient[*corev1.ConfigMap]
	tcp        net.Listener
	udp        net.PacketConn
}

// Register adds the server. With no address it takes the usual one, or else any free port.
func Register(r *runner.Runner, address string) {
	s := &server{zone: clusterdns.New(r.Caches), configMaps: runner.CachedClient(r, kube.ConfigMaps)}
	announce := r.Task(func(ctx context.Context) (time.Duration, error) { return 0, s.publish(ctx) })
	r.OnStart(func(ctx context.Context) error {
		err := s.listen(cmp.Or(address, defaultAddress))
		if err != nil && address == "" {
			err = s.listen(anyPort)
		}
		if err != nil {
			return fmt.Errorf("the DNS server cannot start: %w: choose another address with --dns-listen", err)
		}
		context.AfterFunc(ctx, s.close)
		return nil
	})
	r.Serve(s.serve)

	// Only a deletion is undone: if two servers ran for a moment, they would overwrite each other for ever.
	s.configMaps.OnChange(func(old, current *corev1.ConfigMap) {
		if current == nil && old.Namespace == metav1.NamespaceSystem && old.Name == clusterdns.ConfigMap {
			announce.Wake()
		}
	})
}

func (s *server) listen(address string) (err error) {
	for range freePortAttempts {
		s.tcp, err = net.Listen("tcp", address)
		if err != nil {
			return err
		}
		s.udp, err = net.ListenPacket("udp", s.tcp.Addr().String())
		if err == nil {
			return nil
		}
		s.tcp.Close()
	}
	return err
}

func (s *server) close() {
	s.tcp.Close()
	s.udp.Close()
}

func (s *server) publish(ctx context.Context) (err error) {
	wanted := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: clusterdns.ConfigMap},
		Data:       map[string]string{clusterdns.AddressKey: s.tcp.Addr().String()},
	}
	if existing, ok := s.configMaps.Get(kube.KeyOf(wanted)); !ok {
		_, err = s.configMaps.Create(ctx, wanted)
	} else if existing.Data[clusterdns.AddressKey] != s.tcp.Addr().String() {
		_, err = s.configMaps.Update(ctx, wanted)
	}
	if err != nil {
		return fmt.Errorf("publishing the DNS server's address: %w", err)
	}
	return nil
}

// serve answers until the listeners are closed.
func (s *server) serve(ctx context.Context) error {
	if ctx.Err() != nil {
		return nil // the part was stopped before it could listen
	}
	return runner.Parallel([]*dns.Server{{Listener: s.tcp, Handler: s}, {PacketConn: s.udp, Handler: s}}, func(server *dns.Server) error {
		// Shutdown also ends the connections that clients keep open. It fails only if serving has not begun.
		defer context.AfterFunc(ctx, func() { _ = server.Shutdown() })()
		if err := server.ActivateAndServe(); !errors.Is(err, net.ErrClosed) {
			return err
		}
		return nil
	})
}

// ServeDNS implements dns.Handler.
func (s *server) ServeDNS(w dns.ResponseWriter, query *dns.Msg) {
	reply := s.zone.Answer(query)
	size := dns.MinMsgSize
	if options := query.IsEdns0(); options != nil {
		size = min(int(options.UDPSize()), maxDatagram)
		reply.SetEdns0(maxDatagram, false)
	}
	if w.LocalAddr().Network() == "tcp" {
		size = dns.MaxMsgSize
	}
	reply.Truncate(size)
	_ = w.WriteMsg(reply) // a client that has left needs no answer
}
