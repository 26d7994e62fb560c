package plane

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/controllers"
	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/identity"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
	"github.com/miniplane/miniplane/kubelet"
	"github.com/miniplane/miniplane/scheduler"
)

// The parts that are clients of the API.
const (
	Scheduler   = "scheduler"
	Controllers = "controllers"
	Kubelet     = "kubelet"
)

// userOf returns whom a part acts as.
func userOf(part string) string {
	return map[string]string{Scheduler: identity.Scheduler, Controllers: identity.Controllers, Kubelet: identity.Kubelet}[part]
}

// supervisor runs the parts of one process. Those that can start at once share one set of caches;
// one that has to wait for its turn to lead gets its own when the time comes.
type supervisor struct {
	env     runner.Env
	options PartOptions
	// node tells this process's candidates from others in the same process.
	node string
	// kubelets are those that the part "kubelet" stands for.
	kubelets []kubelet.Options
	config   func(user string) (*rest.Config, error)
	fail     context.CancelCauseFunc
	running  sync.WaitGroup
	nearby   *kubeletapi.Nearby
	// first are the caches of the parts that started at once.
	first *kube.Caches
}

// start returns once each part runs or stands by. They go on until ctx ends.
func (s *supervisor) start(ctx context.Context, parts []string) error {
	elections := map[string]*election{}
	for _, part := range parts {
		if part == Kubelet || s.options.Election.Disabled {
			continue
		}
		config, err := s.config(userOf(part))
		if err != nil {
			return err
		}
		e, err := newElection(config, part, s.node, s.options.Election)
		if err != nil {
			return err
		}
		elections[part] = e
		s.running.Go(func() { e.run(ctx) })
		defer s.running.Go(func() { s.standBy(ctx, part, e) })
	}
	var first []term
	for _, part := range parts {
		if part == Kubelet {
			for _, host := range s.kubelets {
				first = append(first, term{part: part, host: host, ctx: ctx, over: func() {}})
			}
		} else if e := elections[part]; e == nil {
			first = append(first, term{part: part, ctx: ctx, over: func() {}})
		} else if t, won := e.firstRound(ctx); won {
			first = append(first, t)
		}
	}
	var err error
	s.first, err = s.run(ctx, first...)
	return err
}

// standBy runs a part whenever it comes to lead.
func (s *supervisor) standBy(ctx context.Context, part string, e *election) {
	for {
		select {
		case <-ctx.Done():
			return
		case t := <-e.terms:
			s.env.Log.Info("now leading", "part", part)
			if _, err := s.run(t.ctx, t); err != nil {
				s.fail(err)
			}
		}
	}
}

// run starts parts on a new set of caches, which lasts as long as ctx.
func (s *supervisor) run(ctx context.Context, terms ...term) (_ *kube.Caches, err error) {
	defer func() {
		if err != nil {
			for _, t := range terms {
				t.over()
			}
		}
	}()
	reader, err := s.config(identity.Caches)
	if err != nil {
		return nil, err
	}
	client, err := kube.NewClient(reader)
	if err != nil {
		return nil, err
	}
	env := s.env
	env.Caches = kube.NewCaches(client.As("caches"), env.Log)
	runners := make([]*runner.Runner, len(terms))
	for i, t := range terms {
		if runners[i], err = s.register(env, t); err != nil {
			return nil, fmt.Errorf("starting the %s: %w", t.part, err)
		}
	}

	env.Caches.Start(ctx)
	exclude := env.Idle.Include(env.Caches)
	s.running.Go(func() {
		<-ctx.Done()
		exclude()
		env.Caches.Wait()
	})
	for i, t := range terms {
		s.running.Go(func() {
			defer t.over()
			if err := runners[i].Run(t.ctx); err != nil {
				s.fail(fmt.Errorf("%s: %w", t.part, err))
			}
		})
	}
	return env.Caches, nil
}

func (s *supervisor) register(env runner.Env, t term) (*runner.Runner, error) {
	part := t.part
	config, err := s.config(userOf(part))
	if err != nil {
		return nil, err
	}
	r, err := runner.New(env, part, config)
	if err != nil {
		return nil, err
	}
	switch part {
	case Scheduler:
		return r, scheduler.Register(r, s.options.Scheduler)
	case Kubelet:
		return r, kubelet.Register(r, t.host, s.nearby)
	}
	selection, err := ParseSelection(s.options.Enabled)
	if err != nil {
		return nil, err
	}
	return r, controllers.Register(r, s.options.Controllers, s.nearby, func(name string) bool { return selection[name] })
}
