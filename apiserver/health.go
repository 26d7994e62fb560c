package apiserver

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/miniplane/miniplane/apiserver/internal/rest"
)

var healthRoots = []string{"/healthz", "/livez", "/readyz"}

// startChecks are upstream's checks that a step of its start is over. Clients wait for them by name.
// Ours takes all such steps before it serves, so they always pass.
const startChecks = `start-apiserver-admission-initializer generic-apiserver-start-informers max-in-flight-filter
	storage-object-count-tracker-hook start-apiextensions-informers start-apiextensions-controllers crd-informer-synced
	start-system-namespaces-controller start-cluster-authentication-info-controller start-kube-apiserver-identity-lease-controller
	start-kube-apiserver-identity-lease-garbage-collector start-legacy-token-tracking-controller start-service-ip-repair-controllers
	rbac/bootstrap-roles scheduling/bootstrap-system-priority-classes priority-and-fairness-config-producer bootstrap-controller
	start-kubernetes-service-cidr-controller start-kube-aggregator-informers apiservice-status-local-available-controller
	apiservice-status-remote-available-controller apiservice-registration-controller apiservice-discovery-controller
	kube-apiserver-autoregistration apiservice-openapi-controller apiservice-openapiv3-controller`

// healthChecks returns the names of the checks under one of the roots, in upstream's order.
func healthChecks(root string) []string {
	names := []string{"ping", "log", "etcd"}
	if root == "/readyz" {
		names = append(names, "etcd-readiness", "informer-sync")
	}
	for hook := range strings.FieldsSeq(startChecks) {
		names = append(names, "poststarthook/"+hook)
		if hook == "kube-apiserver-autoregistration" {
			names = append(names, "autoregister-completion")
		}
	}
	if root == "/readyz" {
		names = append(names, "shutdown") // a server that stops closes its port at once
	}
	return names
}

func asksEtcd(check string) bool { return check == "etcd" || check == "etcd-readiness" }

func isHealthCheck(path string) bool {
	return slices.ContainsFunc(healthRoots, func(root string) bool { return path == root || strings.HasPrefix(path, root+"/") })
}

func (s *Server) addHealthRoutes() {
	for _, root := range healthRoots {
		s.get(root, s.serveHealth)
		s.route(s.serveHealthCheck).PathPrefix(root+"/").Methods(http.MethodGet, http.MethodHead)
	}
}

// serveHealth runs all checks but those named by exclude. It lists them with verbose, or if one fails.
func (s *Server) serveHealth(c *rest.Call) error {
	checks, excluded := healthChecks(c.Path), sets.New(c.Query["exclude"]...)
	var failure error
	if slices.ContainsFunc(checks, func(name string) bool { return asksEtcd(name) && !excluded.Has(name) }) {
		failure = s.objects.Sync(c.Context())
	}
	if failure == nil && !c.Query.Has("verbose") {
		return replyText(c, http.StatusOK, "ok")
	}
	var report strings.Builder
	for _, name := range checks {
		switch {
		case excluded.Has(name):
			fmt.Fprintf(&report, "[+]%s excluded: ok\n", name)
		case asksEtcd(name) && failure != nil:
			fmt.Fprintf(&report, "[-]%s failed: reason withheld\n", name) // anyone may ask here
		default:
			fmt.Fprintf(&report, "[+]%s ok\n", name)
		}
	}
	if unknown := sets.List(excluded.Delete(checks...)); len(unknown) > 0 {
		for i, name := range unknown {
			unknown[i] = strconv.Quote(name)
		}
		fmt.Fprintf(&report, "warn: some health checks cannot be excluded: no matches for %s\n", strings.Join(unknown, ","))
	}
	if failure != nil {
		return replyText(c, http.StatusInternalServerError, report.String()+c.Path[1:]+" check failed\n")
	}
	return replyText(c, http.StatusOK, report.String()+c.Path[1:]+" check passed\n")
}

// serveHealthCheck runs one check, and says why it fails.
func (s *Server) serveHealthCheck(c *rest.Call) error {
	root, name, _ := strings.Cut(c.Path[1:], "/")
	if !slices.Contains(healthChecks("/"+root), name) {
		return replyText(c, http.StatusNotFound, "404 page not found\n")
	}
	if asksEtcd(name) {
		if err := s.objects.Sync(c.Context()); err != nil {
			return replyText(c, http.StatusInternalServerError, fmt.Sprintf("internal server error: %v\n", err))
		}
	}
	return replyText(c, http.StatusOK, "ok")
}

func replyText(c *rest.Call, code int, text string) error {
	c.Code = code
	c.W.Header().Set("Content-Type", "text/plain; charset=utf-8")
	c.W.Header().Set("X-Content-Type-Options", "nosniff")
	c.W.WriteHeader(code)
	_, _ = c.W.Write([]byte(text)) // a client that has gone needs no answer
	return nil
}
