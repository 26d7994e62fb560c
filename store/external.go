package store

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// requestTimeout is how long etcd may take where the network is between us and its leader.
const requestTimeout = 4 * time.Second

// ExternalOptions says where an existing etcd cluster is.
type ExternalOptions struct {
	Servers                   []string
	CAFile, CertFile, KeyFile string
}

// External is an etcd cluster that someone else runs.
type External struct {
	client *clientv3.Client
	// progressWanted has the watch ask how far it has got.
	progressWanted chan struct{}
	// reclaimed is the revision up to which space has been won back.
	reclaimed int64
}

// Connect reaches an existing etcd cluster.
func Connect(ctx context.Context, o ExternalOptions) (*External, error) {
	config := clientv3.Config{
		Endpoints: o.Servers, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: requestTimeout,
		// Left to itself, gRPC would notice only minutes later that a long outage is over.
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 20 * time.Second,
		})},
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
	e := &External{client: client, progressWanted: make(chan struct{}, 1)}
	if _, err = e.current(ctx); errors.Is(err, ErrUnavailable) {
		err = fmt.Errorf("no answer from etcd at %s: check --etcd-servers and its certificates: %w", strings.Join(o.Servers, ","), err)
	} else if err == nil {
		err = e.checkVersions(ctx, 0)
	}
	if err != nil {
		e.Close()
		return nil, err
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
	return classify(ctx, request(limited))
}

func (e *External) txn(ctx context.Context, request *pb.TxnRequest) (*pb.TxnResponse, error) {
	response, err := clientv3.RetryKVClient(e.client).Txn(ctx, request, grpc.WaitForReady(true))
	return response, clientv3.ContextError(ctx, err)
}

func (*External) alone() bool { return false }

// watch has a stream of its own. The client's would go on in silence after a break, even with an etcd
// that has been restored or replaced meanwhile.
func (e *External) watch(ctx context.Context, from int64, deliver func([]*mvccpb.Event, int64)) error {
	ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(ctx)) // so that we leave a member that is cut off
	defer cancel()
	stream, err := pb.NewWatchClient(e.client.ActiveConnection()).Watch(ctx, grpc.MaxCallRecvMsgSize(math.MaxInt32))
	if err != nil {
		return err
	}
	// If sending fails, receiving says why.
	_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_CreateRequest{CreateRequest: &pb.WatchCreateRequest{
		Key: []byte(keyPrefix), RangeEnd: []byte(clientv3.GetPrefixRangeEnd(keyPrefix)), StartRevision: from,
	}}})
	for {
		response, err := stream.Recv()
		switch events := response.GetEvents(); {
		case err != nil:
			return clientv3.ContextError(ctx, err)
		case response.CompactRevision != 0:
			return ErrExpired
		case response.Canceled:
			return status.Error(codes.FailedPrecondition, "the watch was ended: "+response.CancelReason)
		case response.Created:
			if err := e.checkVersions(ctx, response.Header.MemberId); err != nil {
				return err
			}
			go e.sendProgressRequests(ctx, stream)
		case len(events) == 0:
			deliver(nil, response.Header.Revision)
		default:
			deliver(events, events[len(events)-1].Kv.ModRevision)
		}
	}
}

func (e *External) askProgress() {
	select {
	case e.progressWanted <- struct{}{}:
	default:
	}
}

func (e *External) sendProgressRequests(ctx context.Context, stream pb.Watch_WatchClient) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-e.progressWanted:
			// If sending fails, receiving says why.
			_ = stream.Send(&pb.WatchRequest{RequestUnion: &pb.WatchRequest_ProgressRequest{ProgressRequest: &pb.WatchProgressRequest{}}})
		}
	}
}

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
