package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/client/pkg/v3/types"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.etcd.io/etcd/server/v3/etcdserver/version"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/wal"
	"go.etcd.io/raft/v3/raftpb"
	"go.uber.org/zap"
)

type memberLister interface{ MemberIDs() []types.ID }

// noPeerURL stands for the address of a member that has never had a peer, and so listens nowhere.
const noPeerURL = "https://127.0.0.1:0"

// MemberOptions configures the etcd member in this process.
type MemberOptions struct {
	Name string
	Dir  string
	Log  *slog.Logger
	// NoSync gives up durability for speed.
	NoSync bool
	// Quota is the most bytes that objects and their history may take. The default is 8 GiB.
	Quota int64
	// CAFile, CertFile and KeyFile are what the member shows its peers, and checks them by.
	CAFile, CertFile, KeyFile string
	// Join holds the peer URL of every member by name, this one included, the first time that a
	// member which was added to a cluster starts.
	Join map[string]string
}

// Member is an etcd member in this process. It has no client listener: its apiserver calls it directly.
type Member struct {
	options MemberOptions
	etcd    *embed.Etcd
	server  *etcdserver.EtcdServer
	client  *clientv3.Client
	space   spaceGuard
	memory  *footprint
	// proposer is nil unless the member is being watched.
	proposer atomic.Pointer[proposer]
	// direct is read-locked by a write that passes the proposer by, which a new one must not take for its own.
	direct sync.RWMutex
	// cutOff says that its disk is too full for it to hear from its peers.
	cutOff atomic.Bool
	// life ends, with the cause, when the member stops.
	life context.Context
}

// StartMember starts the member. It serves once Ready has returned.
func StartMember(ctx context.Context, o MemberOptions) (m *Member, err error) {
	life, end := context.WithCancelCause(context.Background())
	defer func() {
		if err != nil {
			end(err)
		}
	}()
	config, err := o.config(panicHook{onLostEntries: func() { end(o.lostEntries()) }})
	if err != nil {
		return nil, err
	}
	if err := o.checkFolder(); err != nil {
		return nil, err
	}
	if err := checkRoomToStart(o.Dir); err != nil {
		return nil, err
	}
	defer func() {
		// etcd panics on some damage that checkFolder can't see.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("etcd cannot open %s, which may be damaged: %v", o.Dir, cause)
		}
	}()
	etcd, err := embed.StartEtcd(config)
	if err != nil && len(o.Join) > 0 && !wal.Exist(datadir.ToWALDir(o.Dir)) {
		etcd, err = o.retryJoin(ctx, config, err)
	}
	if err != nil {
		return nil, fmt.Errorf("starting etcd in %s: %w", o.Dir, err)
	}
	client := v3client.New(etcd.Server)
	client.KV = rereader{client.KV}
	m = &Member{
		options: o, etcd: etcd, server: etcd.Server, client: client, life: life,
		space: spaceGuard{dir: o.Dir, quota: cmp.Or(o.Quota, 8<<30), database: etcd.Server.Backend, applied: etcd.Server.AppliedIndex},
	}
	m.space.peers, m.space.onDanger = m.countPeers, m.cutOffPeers
	m.memory = newFootprint(etcd.Server, o.Dir, m.Alone)
	go func() {
		select {
		case <-etcd.Server.StopNotify():
			end(ErrRemoved)
		case <-life.Done():
		}
	}()
	return m, nil
}

func (o MemberOptions) config(onPanic panicHook) (*embed.Config, error) {
	own, err := url.Parse(cmp.Or(o.Join[o.Name], noPeerURL))
	if err != nil {
		return nil, err
	}
	c := embed.NewConfig()
	c.Name, c.Dir, c.UnsafeNoFsync = o.Name, o.Dir, o.NoSync
	c.ListenClientUrls, c.ListenPeerUrls, c.AdvertiseClientUrls = nil, nil, nil
	c.AdvertisePeerUrls = []url.URL{*own}
	c.InitialCluster = o.Name + "=" + own.String()
	for name, peer := range o.Join {
		c.ClusterState = embed.ClusterStateFlagExisting
		if name != o.Name {
			c.InitialCluster += "," + name + "=" + peer
		}
	}
	c.PeerTLSInfo = transport.TLSInfo{TrustedCAFile: o.CAFile, CertFile: o.CertFile, KeyFile: o.KeyFile}
	// Over its own quota etcd refuses even the put that stamps a delete, so spaceGuard keeps the quota.
	c.QuotaBackendBytes = -1
	c.MaxWalFiles = 0 // purgeLog does that, and sooner on a full disk
	c.MaxRequestBytes = 2 * MaxObjectSize
	c.MaxTxnOps = 4096
	c.TickMs = c.ElectionMs / 5 // as rarely as etcd allows, since each tick wakes an idle cluster
	// A write is durable once it is in the log, so the database can follow in few large commits. At
	// etcd's ten a second they are much of what an idle cluster does, and writes queue behind their fsyncs.
	c.BackendBatchInterval, c.BackendBatchLimit = 5*time.Second, 2000
	c.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.New(logBridge{log: o.Log}, zap.WithPanicHook(onPanic)))
	return c, nil
}

// Ready waits until the member's cluster has a leader and the member has caught up.
func (m *Member) Ready(ctx context.Context) error {
	id := uint64(m.server.MemberID())
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for {
		// A lone member would sit out an election timeout before voting for itself. Told to stand
		// at once, it can keep the slow tick that peers need, and that lets an idle cluster sleep.
		if m.server.Leader() == 0 && m.Alone() {
			_ = m.server.Process(ctx, &raftpb.Message{Type: raftpb.MsgTimeoutNow.Enum(), From: &id, To: &id}) // sent again below
		}
		select {
		case <-m.server.ReadyNotify():
			return m.decideVersion(ctx)
		case <-m.Stopped():
			return m.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-poll.C:
		}
	}
}

// decideVersion sees to it that a new cluster has a version, without which no member can join. etcd
// decides it at the first commit, but an election as prompt as ours can be over before it listens for that.
func (m *Member) decideVersion(ctx context.Context) error {
	if m.server.ClusterVersion() != nil {
		return nil
	}
	err := version.NewMonitor(m.server.Logger(), etcdserver.NewServerVersionAdapter(m.server)).UpdateClusterVersionIfNeeded()
	for err == nil && m.server.ClusterVersion() == nil {
		select {
		case <-m.Stopped():
			return m.Err()
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(100 * time.Microsecond):
		}
	}
	return err
}

// ErrRemoved means that the member is no longer one of its cluster.
var ErrRemoved = errors.New("this node has been removed from its cluster")

// Stopped closes when the member has stopped, as it does by itself when it is removed.
func (m *Member) Stopped() <-chan struct{} { return m.life.Done() }

// Err says why the member has stopped.
func (m *Member) Err() error { return context.Cause(m.life) }

// Alone reports whether this is the only member.
func (m *Member) Alone() bool { return m.size() == 1 }

func (m *Member) size() int64 { return int64(len(m.server.Cluster().(memberLister).MemberIDs())) }

func (m *Member) countPeers() int64 { return max(0, m.size()-1) }

// Client implements Etcd.
func (m *Member) Client() *clientv3.Client { return m.client }

// Close stops the member.
func (m *Member) Close() {
	_ = m.client.Close() // it reports only that it was cancelled
	if errors.Is(m.Err(), errLostEntries) {
		// etcd waits forever for raft, which has gone. But it ends its chores first, one of which would
		// end the process if the folder were removed.
		go m.server.HardStop()
		return
	}
	m.etcd.Close()
}
