package pods

import (
	"context"
	"net/http"

	"github.com/miekg/dns"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// resolve answers from the records that the cluster's DNS server has too. Their caches are filled
// for the first question, since most kubelets are never asked one.
func (m *Manager) resolve(ctx context.Context, question *dns.Msg) (*dns.Msg, error) {
	if m.host.Joined {
		return m.askDNS(ctx, question)
	}
	zone := m.zone()
	if err := m.r.Caches.Reach(ctx, func(schema.GroupVersionResource) int64 { return 0 }); err != nil {
		return nil, err
	}
	return zone.Answer(question), nil
}

// askDNS is for a host that joined, which sees no endpoints and so asks the apiserver.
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
