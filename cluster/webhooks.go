package cluster

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/miniplane/miniplane/internal/protocol/pki"
)

// WebhookServer is where the cluster calls the webhooks of Options.Webhooks and Options.CRDs, and
// what the caller's server must show there. The fields match controller-runtime's webhook.Options.
type WebhookServer struct {
	Host string
	Port int
	// CertDir holds tls.crt and tls.key until the cluster stops.
	CertDir string
	// Certificate is the same pair, for a server that takes a tls.Config.
	Certificate tls.Certificate
}

// WebhookServer returns where the caller is to serve its webhooks. The system gives that port to
// nobody else while the cluster runs. It is the zero value unless the options name a webhook.
func (c *Cluster) WebhookServer() WebhookServer { return c.webhooks }

// prepareWebhookServer picks a port and makes a certificate. It returns the authority, in PEM form.
func (c *Cluster) prepareWebhookServer() (authorityPEM []byte, err error) {
	const host = "127.0.0.1"
	port, release, err := reservePort(host)
	if err != nil {
		return nil, err
	}
	c.webhooks, c.releasePort = WebhookServer{Host: host, Port: port}, release
	authority, err := pki.New()
	if err != nil {
		return nil, err
	}
	pair, err := authority.Issue(pki.Subject{Name: "webhooks", Hosts: []string{host, "localhost"}})
	if err != nil {
		return nil, err
	}
	if c.webhooks.CertDir, err = os.MkdirTemp("", "miniplane-webhooks-"); err != nil {
		return nil, err
	}
	c.guests.ExpectServer(net.JoinHostPort(host, strconv.Itoa(port)), authority.Pool())
	c.webhooks.Certificate, err = pair.TLS()
	return authority.CACert, errors.Join(err,
		os.WriteFile(filepath.Join(c.webhooks.CertDir, "tls.crt"), pair.Cert, 0o600),
		os.WriteFile(filepath.Join(c.webhooks.CertDir, "tls.key"), pair.Key, 0o600))
}

// reservePort returns a port that nobody listens on, and keeps a connection open at it. The system then
// does not hand it out as a free one, and still lets a server listen that asks for it by number.
func reservePort(host string) (port int, release func(), err error) {
	listener, err := net.Listen("tcp", host+":0")
	if err != nil {
		return 0, nil, err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return 0, nil, err
	}
	server, err := listener.Accept()
	if err != nil {
		return 0, nil, errors.Join(err, client.Close())
	}
	return listener.Addr().(*net.TCPAddr).Port, func() { _, _ = client.Close(), server.Close() }, nil
}

// redirectWebhooks points every webhook that names a Service at the caller's server.
func (c *Cluster) redirectWebhooks(objects []*unstructured.Unstructured) (err error) {
	var authority []byte
	for _, o := range objects {
		for _, config := range clientConfigs(o) {
			if config["service"] == nil {
				continue
			}
			if authority == nil {
				if authority, err = c.prepareWebhookServer(); err != nil {
					return fmt.Errorf("preparing the webhook server: %w", err)
				}
			}
			path, _, _ := unstructured.NestedString(config, "service", "path") // it is optional
			delete(config, "service")
			config["url"] = "https://" + net.JoinHostPort(c.webhooks.Host, strconv.Itoa(c.webhooks.Port)) + path
			config["caBundle"] = base64.StdEncoding.EncodeToString(authority)
		}
	}
	return nil
}

// clientConfigs returns the places in a manifest's object that say where a webhook is. The object
// stays untyped so that the apiserver, not we, judges its other fields.
func clientConfigs(o *unstructured.Unstructured) (configs []map[string]any) {
	add := func(from any, path ...string) {
		parent, _ := from.(map[string]any)
		value, _, _ := unstructured.NestedFieldNoCopy(parent, path...)
		if config, ok := value.(map[string]any); ok {
			configs = append(configs, config)
		}
	}
	switch o.GetKind() {
	case "CustomResourceDefinition":
		add(o.Object, "spec", "conversion", "webhook", "clientConfig")
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		hooks, _ := o.Object["webhooks"].([]any)
		for _, hook := range hooks {
			add(hook, "clientConfig")
		}
	}
	return configs
}
