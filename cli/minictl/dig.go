package minictl

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/miekg/dns"
	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/miniplane/miniplane/internal/model/clusterdns"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

func (p *program) dig() *cobra.Command {
	short := false
	cmd := &cobra.Command{
		Use: "dig NAME [TYPE]", Short: "Ask the cluster's DNS", Args: cobra.RangeArgs(1, 2),
		Long: "Asks the cluster's DNS server, for A records unless TYPE says otherwise. A short name is\nsearched for as a pod of the namespace would, and an address is looked up in reverse.",
		Example: `  minictl dig web-0.nginx
  minictl dig nginx.default.svc.cluster.local SRV
  minictl dig 10.96.0.1`,
		RunE: p.run(func(ctx context.Context, client *kube.Client, args []string) error {
			recordType, known := dns.StringToType[strings.ToUpper(append(args, "A")[1])]
			if !known {
				return fmt.Errorf("there is no record type %q: try A, SRV, PTR, CNAME or TXT", args[1])
			}
			namespace, _, err := p.factory.ToRawKubeConfigLoader().Namespace()
			if err != nil {
				return err
			}
			server, err := dnsAddress(ctx, client)
			if err != nil {
				return err
			}
			records, err := resolve(ctx, server, namespace, args[0], recordType)
			for _, record := range records {
				if short {
					fmt.Fprintln(p.Out, strings.TrimPrefix(record.String(), record.Header().String()))
				} else {
					fmt.Fprintln(p.Out, record)
				}
			}
			return err
		}),
	}
	cmd.Flags().BoolVar(&short, "short", false, "print only each record's data")
	return cmd
}

func dnsAddress(ctx context.Context, client *kube.Client) (string, error) {
	published, err := kube.For(client, kube.ConfigMaps).Get(ctx, kube.Key{Namespace: metav1.NamespaceSystem, Name: clusterdns.ConfigMap})
	if apierrors.IsNotFound(err) {
		return "", errors.New("this cluster has no DNS server: it starts with the controller named dns")
	} else if err != nil {
		return "", err
	}
	address := published.Data[clusterdns.AddressKey]
	if parsed, err := netip.ParseAddrPort(address); err == nil && parsed.Addr().IsUnspecified() {
		address = fmt.Sprint("127.0.0.1:", parsed.Port())
	}
	return address, nil
}

func resolve(ctx context.Context, server, namespace, name string, recordType uint16) ([]dns.RR, error) {
	search := dns.ClientConfig{Search: []string{namespace + ".svc." + clusterdns.Domain, "svc." + clusterdns.Domain, clusterdns.Domain}, Ndots: 5}
	candidates := search.NameList(name)
	if reverse, err := dns.ReverseAddr(name); err == nil {
		candidates, recordType = []string{reverse}, dns.TypePTR
	} else if _, valid := dns.IsDomainName(name); !valid {
		return nil, fmt.Errorf("%q is no domain name", name)
	}
	for _, candidate := range candidates {
		// Over TCP an answer is never cut short.
		reply, _, err := (&dns.Client{Net: "tcp"}).ExchangeContext(ctx, new(dns.Msg).SetQuestion(candidate, recordType), server)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the DNS server at %s does not answer: %w", server, err)
		case len(reply.Answer) > 0:
			return reply.Answer, nil
		case reply.Rcode == dns.RcodeSuccess:
			return nil, fmt.Errorf("%s has no %s record", candidate, dns.TypeToString[recordType])
		}
	}
	return nil, fmt.Errorf("NXDOMAIN: the cluster has no name %s", name)
}
