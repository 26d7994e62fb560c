package elide

import (
	"context"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// Debtor is a loop that leaves out updates of one resource.
type Debtor struct {
	// Resource is empty for work that would write nothing.
	Resource    schema.GroupResource
	Subresource string
	// Pay brings an object to the state that it would have by now. It may be called at any time, on any goroutine.
	Pay func(context.Context, kube.Key) error
	// PayFirst, if set, makes only the oldest write that is owed, and reports whether there was one.
	PayFirst func(context.Context, kube.Key) (paid bool, _ error)
	// Resume has the loop look at an object soon, and find that it can no longer owe. It must not block.
	Resume func(kube.Key)
}

// Account is one debtor's debts.
type Account struct {
	Debtor
	ledger *Ledger
	owed   sets.Set[kube.Key]
}

// Open adds an account, until its Close.
func (l *Ledger) Open(debtor Debtor) *Account {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &Account{Debtor: debtor, ledger: l, owed: sets.New[kube.Key]()}
	l.accounts = append(l.accounts, a)
	return a
}

// Close forgets the account.
func (a *Account) Close() {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.ledger.accounts = slices.DeleteFunc(a.ledger.accounts, func(other *Account) bool { return other == a })
}

// Owe reports whether an object's updates may be left out from now on, and if so notes that they are.
func (a *Account) Owe(key kube.Key) bool {
	l := a.ledger
	l.mu.Lock()
	defer l.mu.Unlock()
	watchers := l.watchers[Scope{}] + l.watchers[Scope{Resource: a.Resource}] + l.watchers[Scope{a.Resource, key}] +
		l.watchers[Scope{a.Resource, kube.Key{Namespace: key.Namespace}}] + l.watchers[Scope{a.Resource, kube.Key{Name: key.Name}}]
	// A debt that stands may go on between two skips.
	inTime := !l.skipEnd.IsZero() || a.owed.Has(key) && l.clock.Paused()
	if watchers > 0 || l.auditor == nil || !inTime || !a.Resource.Empty() && l.auditor.Sees(a.Resource, a.Subresource) {
		return false
	}
	a.owed.Insert(key)
	return true
}

// Owes reports whether an object's updates are being left out.
func (a *Account) Owes(key kube.Key) bool {
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	return a.owed.Has(key)
}

// NoteGap tells of an object as it was written in the place of several versions.
func (a *Account) NoteGap(written metav1.Object) {
	revision, _ := strconv.ParseInt(written.GetResourceVersion(), 10, 64) // it is our own apiserver's
	a.ledger.mu.Lock()
	defer a.ledger.mu.Unlock()
	a.ledger.gaps[a.Resource] = max(a.ledger.gaps[a.Resource], revision)
}

// Clear ends an object's debt, if it has one.
func (a *Account) Clear(key kube.Key) {
	a.ledger.mu.Lock()
	owed, listeners := a.owed.Has(key), a.ledger.listeners[a.Resource]
	a.owed.Delete(key)
	a.ledger.mu.Unlock()
	if owed {
		for _, cleared := range listeners {
			(*cleared)(key)
		}
	}
}
