package kube

import (
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

// PoolConnections returns a wrapper for config that sends short requests over a pool of HTTP/1.1
// connections, which takes both ends less work than HTTP/2 does. Watches stay on the one HTTP/2
// connection, whose pings notice a server that has gone silent.
func PoolConnections(config *rest.Config) transport.WrapperFunc {
	settings := rest.CopyConfig(config)
	settings.NextProtos = []string{"http/1.1"}
	pool := sync.OnceValues(func() (http.RoundTripper, error) {
		tlsConfig, err := rest.TLSConfigFor(settings)
		return &http.Transport{
			TLSClientConfig: tlsConfig, TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: 2 * time.Minute,
			Proxy: settings.Proxy, MaxIdleConnsPerHost: 512, IdleConnTimeout: time.Minute, DisableCompression: true,
			ReadBufferSize: 8 << 10, WriteBufferSize: 8 << 10,
		}, err
	})
	return func(streams http.RoundTripper) http.RoundTripper { return splitTransport{streams, pool} }
}

type splitTransport struct {
	streams http.RoundTripper
	pool    func() (http.RoundTripper, error)
}

func (t splitTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if strings.Contains(r.URL.RawQuery, "watch=") {
		return t.streams.RoundTrip(r)
	}
	pool, err := t.pool()
	if err != nil {
		return nil, err
	}
	return pool.RoundTrip(r)
}
