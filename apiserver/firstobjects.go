package apiserver

import (
	"crypto/x509"
	"encoding/json"
	"encoding/pem"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/miniplane/miniplane/apiserver/internal/access/rbac"
	"github.com/miniplane/miniplane/apiserver/internal/access/request"
	"github.com/miniplane/miniplane/apiserver/internal/control/bootstrap"
	"github.com/miniplane/miniplane/internal/model/netpath"
	"github.com/miniplane/miniplane/internal/runtime/identity"
)

// cluster says which objects the server starts with.
func (s *Server) cluster() bootstrap.Cluster {
	c := bootstrap.Cluster{ControlNode: s.setup.Name, Nodes: s.setup.Nodes, Dump: s.setup.Dump, Services: s.serviceRanges(), Serves: s.catalog.Serves}
	standIn := s.setup.StandIn
	if standIn == nil {
		authority := string(s.setup.Authority.CACert)
		c.Address = netpath.APIServer
		c.Authentication = proxySettings(&FrontProxy{
			Names: []string{identity.APIServer}, UserHeaders: []string{"X-Remote-User"}, UIDHeaders: []string{"X-Remote-Uid"},
			GroupHeaders: []string{"X-Remote-Group"}, ExtraPrefixes: []string{"X-Remote-Extra-"},
		})
		c.Authentication["client-ca-file"], c.Authentication["requestheader-client-ca-file"] = authority, authority
		return c
	}
	c.Bare, c.WithoutNodes, c.WithoutRoles, c.Address = true, !standIn.WithNodes, !standIn.RBAC, standIn.Address
	c.Authentication = proxySettings(standIn.Authentication.FrontProxy)
	if authorities := standIn.Authentication.ClientCAs; len(authorities) > 0 {
		c.Authentication["client-ca-file"] = bundle(authorities)
	}
	return c
}

// proxySettings tells the server of an APIService whom to believe about a request's user.
func proxySettings(proxy *FrontProxy) map[string]string {
	if proxy == nil {
		return map[string]string{}
	}
	list := func(values []string) string {
		text, _ := json.Marshal(append([]string{}, values...)) // strings always encode
		return string(text)
	}
	settings := map[string]string{
		"requestheader-client-ca-file":       bundle(proxy.CAs),
		"requestheader-allowed-names":        list(proxy.Names),
		"requestheader-username-headers":     list(proxy.UserHeaders),
		"requestheader-group-headers":        list(proxy.GroupHeaders),
		"requestheader-extra-headers-prefix": list(proxy.ExtraPrefixes),
	}
	if len(proxy.UIDHeaders) > 0 {
		settings["requestheader-uid-headers"] = list(proxy.UIDHeaders)
	}
	return settings
}

func bundle(certificates []*x509.Certificate) (text string) {
	for _, certificate := range certificates {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	return text
}

// builtInRules are what users may do without a role.
func (s *Server) builtInRules() rbac.BuiltInRules {
	if s.setup.StandIn == nil || !s.setup.StandIn.AllowAll {
		return bootstrap.PartRules()
	}
	all := []string{"*"}
	everything := []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
	return func(*request.User) []rbacv1.PolicyRule { return everything }
}
