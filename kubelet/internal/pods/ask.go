package pods

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/miekg/dns"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// A host that joined sees neither the pods of others nor their endpoints, so it asks the apiserver.

// askSharers returns how many pods share a Load, or 0 if it is not told.
func (m *Manager) askSharers(load *miniplanev1.Load) int {
	const patience = 5 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	query := url.Values{"namespace": {load.Namespace}, "name": {load.Name}}
	sharers, err := kube.JSON[int](ctx, m.r.Client, kube.Request{Path: controlapi.PathSharers, Query: query})
	if err != nil {
		m.r.Log.Warn("a Load is left out of the usage", "load", kube.KeyOf(load), "error", err)
	}
	return sharers
}

func (m *Manager) askDNS(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	body, err := question.Pack()
	if err != nil {
		return nil, err
	}
	reply, err := m.r.Client.Bytes(ctx, kube.Request{Method: http.MethodPost, Path: controlapi.PathDNS, Body: body, ContentType: clusterdns.MediaType})
	if err != nil {
		return nil, err
	}
	answer := new(dns.Msg)
	return answer, answer.Unpack(reply)
}
