package admission

import (
	"context"

	"github.com/miniplane/miniplane/apiserver/internal/access/hosts"
	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/admission/policy"
	"github.com/miniplane/miniplane/apiserver/internal/admission/webhook"
	"github.com/miniplane/miniplane/apiserver/internal/extension/aggregate"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

// plugin is what one plugin does. Either step may be nil. An error refuses the write.
type plugin struct {
	// mutate sees the object with its defaults, before it is validated, and may change it. It must be
	// safe to repeat.
	mutate registry.Step
	// validate sees the object as it will be stored, and must not change it.
	validate registry.Step
}

// Cluster is what plugins may ask.
type Cluster struct {
	*registry.Registry
	Catalog    *rest.Catalog
	Roles      *rbac.Authorizer
	Hosts      *hosts.Guard
	Webhooks   *webhook.Webhooks
	Policies   *policy.Policies
	Aggregator *aggregate.Aggregator
	// ToleratedSeconds is how long a pod stays on a node with a taint, by its key, unless that is five minutes.
	ToleratedSeconds map[string]int64
	// QuotaByStatus has a ResourceQuota judged by its status, and not by the objects that there are.
	QuotaByStatus bool
	// Audit records an audit annotation of a write.
	Audit func(a *registry.Admission, key, value string)
}

// Chain is the enabled plugins of one apiserver.
type Chain struct{ mutate, validate registry.Step }

// NewChain builds the plugins that are selected.
func NewChain(c Cluster, selection Selection) *Chain {
	var built []plugin
	for _, e := range plugins {
		if selection.includes(e) {
			built = append(built, e.build(c))
		}
	}
	return chainOf(built)
}

func chainOf(built []plugin) *Chain {
	var mutating, validating []registry.Step
	for _, p := range built {
		if p.mutate != nil {
			mutating = append(mutating, p.mutate)
		}
		if p.validate != nil {
			validating = append(validating, p.validate)
		}
	}
	return &Chain{mutate: registry.InTurn(mutating...), validate: registry.InTurn(validating...)}
}

// Mutate runs the mutating plugins, and all of them once more if one asks for that. So a container
// that a webhook adds still gets its limits and its token.
func (c *Chain) Mutate(ctx context.Context, a *registry.Admission) error {
	if err := c.mutate(ctx, a); err != nil || !a.Reinvocation.Wanted {
		return err
	}
	a.Reinvocation.Begun = true
	return c.mutate(ctx, a)
}

// Validate runs the validating plugins.
func (c *Chain) Validate(ctx context.Context, a *registry.Admission) error { return c.validate(ctx, a) }
