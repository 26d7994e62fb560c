package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// requestTimeout is how long etcd may take where the network is between us and its leader.
const requestTimeout = 4 * time.Second

// ExternalOptions says where an existing etcd cluster is.
type ExternalOptions struct {
	Servers                   []string
	CAFile, CertFile, KeyFile string
}

// External is an etcd cluster that someone else runs.
type External struct{ client *clientv3.Client }

// Connect reaches an existing etcd cluster.
func Connect(ctx context.Context, o ExternalOptions) (*External, error) {
	config := clientv3.Config{
		Endpoints: o.Servers, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: requestTimeout,
	}
	if o.CAFile != "" || o.CertFile != "" || o.KeyFile != "" {
		var err error
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile}).ClientConfig(); err != nil {
			return nil, fmt.Errorf("reading the certificates for etcd: %w", err)
		}
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	e := &External{client: client}
	if _, err := e.current(ctx); err != nil {
		e.Close()
		return nil, fmt.Errorf("no answer from etcd at %s: check --etcd-servers and its certificates: %w", strings.Join(o.Servers, ","), err)
	}
	return e, nil
}

// Client implements Etcd.
func (e *External) Client() *clientv3.Client { return e.client }

// Close ends the connections.
func (e *External) Close() { _ = e.client.Close() }

func (e *External) current(ctx context.Context) (int64, error) { return linearizableRevision(ctx, e) }

func (e *External) attempt(ctx context.Context, request func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return unavailable(ctx, request(limited))
}

func (*External) room(int) error { return nil }

func linearizableRevision(ctx context.Context, etcd Etcd) (revision int64, err error) {
	err = etcd.attempt(ctx, func(ctx context.Context) error {
		response, err := etcd.Client().Get(ctx, deletionKey, clientv3.WithCountOnly())
		if err == nil {
			revision = response.Header.Revision
		}
		return err
	})
	return revision, err
}
