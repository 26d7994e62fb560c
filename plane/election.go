package plane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/kubelet"
)

// ElectionOptions says how the scheduler and the controllers elect a leader. The times are wall time.
type ElectionOptions struct {
	Disabled                                  bool
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
}

// Upstream's defaults.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = 2 * time.Second
)

// AddFlags adds upstream's flags.
func (o *ElectionOptions) AddFlags(flags *pflag.FlagSet) {
	flags.VarPF((*negated)(&o.Disabled), "leader-elect", "", "run only while holding a Lease, so that others can stand by").NoOptDefVal = "true"
	flags.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", leaseDuration, "how long a standby waits for a silent leader")
	flags.DurationVar(&o.RenewDeadline, "leader-elect-renew-deadline", renewDeadline, "how long a leader goes on when it cannot renew its Lease")
	flags.DurationVar(&o.RetryPeriod, "leader-elect-retry-period", retryPeriod, "how often the Lease is renewed, or asked for")
}

// negated is a boolean flag that sets the opposite.
type negated bool

func (n *negated) String() string { return strconv.FormatBool(!bool(*n)) }
func (*negated) Type() string     { return "bool" }

func (n *negated) Set(text string) error {
	value, err := strconv.ParseBool(text)
	*n = negated(!value)
	return err
}

// term is one stretch during which a part runs.
type term struct {
	part string
	host kubelet.Options // for a kubelet
	ctx  context.Context
	// over is called once the part has stopped. Only then is the Lease given up.
	over func()
}

// election is one part's candidacy.
type election struct {
	part     string
	config   leaderelection.LeaderElectionConfig
	terms    chan term
	defeated chan struct{} // closes when another leader is first seen
}

func newElection(config *rest.Config, part, node string, o ElectionOptions) (*election, error) {
	config = rest.CopyConfig(config)
	config.UserAgent, config.Timeout = identity.AgentPrefix+part, cmp.Or(o.RenewDeadline, renewDeadline)/2
	client, err := coordinationv1.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	e := &election{part: part, terms: make(chan term), defeated: make(chan struct{})}
	self, defeat := candidate(node), sync.OnceFunc(func() { close(e.defeated) })
	e.config = leaderelection.LeaderElectionConfig{
		Lock: localLock{&resourcelock.LeaseLock{
			LeaseMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "miniplane-" + part},
			Client:    client, LockConfig: resourcelock.ResourceLockConfig{Identity: self},
		}},
		LeaseDuration:   cmp.Or(o.LeaseDuration, leaseDuration),
		RenewDeadline:   cmp.Or(o.RenewDeadline, renewDeadline),
		RetryPeriod:     cmp.Or(o.RetryPeriod, retryPeriod),
		ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) {},
			OnStoppedLeading: func() {},
			OnNewLeader: func(leader string) {
				if leader != self && leader != "" {
					defeat()
				}
			},
		},
	}
	if _, err := leaderelection.NewLeaderElector(e.config); err != nil {
		return nil, fmt.Errorf("the --leader-elect flags do not fit together: %w", err)
	}
	return e, nil
}

// firstRound waits for the first outcome, and returns the term if it is a win.
func (e *election) firstRound(ctx context.Context) (t term, won bool) {
	select {
	case t = <-e.terms:
		return t, true
	case <-e.defeated:
	case <-time.After(e.config.RetryPeriod):
	case <-ctx.Done():
	}
	return t, false
}

// run stands for election again and again, until ctx ends.
func (e *election) run(ctx context.Context) {
	for ctx.Err() == nil {
		e.campaign(ctx)
	}
}

func (e *election) campaign(ctx context.Context) {
	// The campaign outlives ctx until the part has stopped, so that two never run at once.
	campaign, resign := context.WithCancel(logr.NewContext(context.WithoutCancel(ctx), logr.Discard()))
	won, ended := make(chan context.Context, 1), make(chan struct{})
	config := e.config
	config.Callbacks.OnStartedLeading = func(leading context.Context) { won <- leading }
	go func() {
		defer close(ended)
		leaderelection.RunOrDie(campaign, config) // newElection has checked the settings
	}()
	defer func() {
		resign()
		<-ended
	}()

	select {
	case <-ctx.Done():
	case leading := <-won:
		running, stop := context.WithCancel(ctx)
		defer stop()
		defer context.AfterFunc(leading, stop)()
		over := make(chan struct{})
		select {
		case e.terms <- term{part: e.part, ctx: running, over: func() { close(over) }}:
			<-over
		case <-running.Done():
		}
	}
}

// candidate returns a name for this process: NODE_MACHINE_PID.
func candidate(node string) string { return fmt.Sprintf("%s_%s_%d", node, processSpace(), os.Getpid()) }

// processSpace names the set of processes within which a pid means one thing.
func processSpace() string {
	// Each of these may be missing, and then simply does not help to tell machines apart.
	host, _ := os.Hostname()
	namespace, _ := os.Readlink("/proc/self/ns/pid")
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return fmt.Sprintf("%08x", crc32.ChecksumIEEE([]byte(host+namespace+string(boot))))
}

// localLock counts a Lease as free if its holder was a process on this machine that has ended. So a
// part that was killed and started again does not wait for its own old Lease to run out.
type localLock struct{ resourcelock.Interface }

func (l localLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil || record.HolderIdentity == l.Identity() {
		return record, raw, err
	}
	if _, pidText, local := strings.Cut(record.HolderIdentity, "_"+processSpace()+"_"); local {
		if pid, err := strconv.Atoi(pidText); err == nil && pid > 0 && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			record.HolderIdentity, raw = "", append(raw, " ended"...)
		}
	}
	return record, raw, nil
}
