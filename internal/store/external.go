package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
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

func (e *External) txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	response, err := clientv3.RetryKVClient(e.client).Txn(ctx, request, grpc.WaitForReady(true))
	return response, clientv3.ContextError(ctx, err)
}

func (e *External) watch(ctx context.Context, from int64, deliver func([]*mvccpb.Event, int64)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx)) // so that we leave a member that is cut off
	defer cancel()
	for response := range e.client.Watch(ctx, keyPrefix, clientv3.WithPrefix(), clientv3.WithRev(from)) {
		switch events := response.Events; {
		case response.CompactRevision != 0:
			return ErrExpired
		case response.Err() != nil:
			return response.Err()
		case response.IsProgressNotify():
			deliver(nil, response.Header.Revision)
		case len(events) > 0:
			deliver(events, events[len(events)-1].Kv.ModRevision)
		}
	}
	return nil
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
