package runner

import (
	"context"

	"github.com/miniplane/miniplane/internal/runtime/elide"
)

// Account opens one in the ledger, for as long as the part runs.
func (r *Runner) Account(debtor elide.Debtor) *elide.Account {
	account := r.Elide.Open(debtor)
	r.OnStop(account.Close)
	return account
}

// OnStop has f called when the part stops.
func (r *Runner) OnStop(f func()) {
	r.Serve(func(ctx context.Context) error {
		<-ctx.Done()
		f()
		return nil
	})
}
