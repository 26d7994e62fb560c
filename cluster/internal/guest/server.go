package guest

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// ExpectServer has the start of an operator's first controller count as work until its webhooks are served at
// that address, since a manager starts the two side by side. An operator need not serve them, so that is brief.
func (g *Guests) ExpectServer(address string, authority *x509.CertPool) {
	const patience = 2 * time.Second
	dialer := &tls.Dialer{Config: &tls.Config{RootCAs: authority}}
	defer g.lock()()
	g.server = func() {
		t := g.begin("the webhook server does not answer")
		go func() {
			defer g.end(t)
			_ = wait.PollUntilContextTimeout(context.Background(), 5*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
				connection, err := dialer.DialContext(ctx, "tcp", address)
				if err != nil {
					return false, nil
				}
				return true, connection.Close()
			})
		}()
	}
}
