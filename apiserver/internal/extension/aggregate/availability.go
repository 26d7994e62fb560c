package aggregate

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration/v1/helper"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/internal/runtime/runner"
)

// checkEvery is how often a server is asked whether it is there. Servers live on the wall, so that is
// wall time, and costs a skip no step. What a skip has passed over is made up for when someone looks.
const checkEvery = 10 * time.Second

const failedDiscovery = "FailedDiscoveryCheck"

type condition = apiregistrationv1.APIServiceCondition

func notAvailable(reason, format string, args ...any) *condition {
	return &condition{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionFalse, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// serviceFault says why Kubernetes would not even try an APIService's server, if it would not.
func (g *Aggregator) serviceFault(s *apiService) *condition {
	target := targetOf(s)
	named := fmt.Sprintf("service/%s in %q", target.Service.Name, target.Service.Namespace)
	service, ok := registry.Cached[*corev1.Service](g.objects, kinds.Services, target.Service)
	if !ok {
		return notAvailable("ServiceNotFound", "%s is not present", named)
	}
	if service.Spec.Type != corev1.ServiceTypeClusterIP || g.caller.Forwards(target) {
		return nil
	}
	at := slices.IndexFunc(service.Spec.Ports, func(port corev1.ServicePort) bool { return port.Port == target.Port })
	if at < 0 {
		return notAvailable("ServicePortError", "%s is not listening on port %d", named, target.Port)
	}
	portName, found := service.Spec.Ports[at].Name, false
	for _, slice := range registry.List[*discoveryv1.EndpointSlice](g.objects, kinds.EndpointSlices, service.Namespace) {
		if slice.Labels[discoveryv1.LabelServiceName] != service.Name {
			continue
		}
		found = true
		ready := slices.ContainsFunc(slice.Endpoints, func(e discoveryv1.Endpoint) bool { return ptr.Deref(e.Conditions.Ready, true) })
		if ready && slices.ContainsFunc(slice.Ports, func(p discoveryv1.EndpointPort) bool { return ptr.Deref(p.Name, "") == portName && p.Port != nil }) {
			return nil
		}
	}
	if !found {
		return notAvailable("EndpointsNotFound", "cannot find endpointslices for %s", named)
	}
	return notAvailable("MissingEndpoints", "endpointslices for %s have no addresses with port name %q", named, portName)
}

// check returns the condition Available that an APIService should have.
func (g *Aggregator) check(ctx context.Context, s *apiService) *condition {
	if s.Spec.Service == nil {
		return new(helper.NewLocalAvailableAPIServiceCondition())
	}
	if fault := g.serviceFault(s); fault != nil {
		return fault
	}
	if err := g.obstacle(s); err != nil {
		return notAvailable("NotForwarded", "%v", err)
	}
	err := g.probe(ctx, s)
	if errors.Is(err, context.DeadlineExceeded) {
		g.silent.Store(s.Name, nil)
	} else {
		g.silent.Delete(s.Name)
	}
	if err != nil {
		return notAvailable(failedDiscovery, "%v", err)
	}
	return &condition{Type: apiregistrationv1.Available, Status: apiregistrationv1.ConditionTrue, Reason: "Passed", Message: "all checks passed"}
}

// probe asks a server for its discovery, and wants only a status that says yes.
func (g *Aggregator) probe(ctx context.Context, s *apiService) error {
	address, transport, err := g.reach(s)
	if err != nil {
		return err
	}
	question, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), nil)
	if err != nil {
		return err
	}
	identify(question.Header, aggregatorUser)
	client := http.Client{
		Transport: transport, Timeout: discoveryTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	answer, err := client.Do(question)
	if err == nil {
		defer answer.Body.Close()
		if answer.StatusCode >= http.StatusOK && answer.StatusCode < http.StatusMultipleChoices {
			return nil
		}
		err = fmt.Errorf("bad status from %s: %d", address, answer.StatusCode)
	}
	return fmt.Errorf("failing or missing response from %s: %w", address, err)
}

// isStale reports whether an APIService lacks what a check has found. A failure's message may differ
// from try to try, and each write would bring on the next try.
func isStale(s *apiService, found *condition) bool {
	had := helper.GetAPIServiceConditionByType(s, apiregistrationv1.Available)
	return had == nil || had.Status != found.Status || had.Reason != found.Reason || found.Reason != failedDiscovery && had.Message != found.Message
}

// report gives each APIService its condition Available.
func (g *Aggregator) report(ctx context.Context) error {
	g.checkedAt.Store(g.objects.Clock.Now().UnixNano())
	return runner.Parallel(g.all(), func(checked *apiService) error {
		found := g.check(ctx, checked)
		if !isStale(checked, found) || ctx.Err() != nil {
			return ctx.Err()
		}
		found.LastTransitionTime.Time = g.objects.Clock.Now()
		op := registry.Own(kinds.APIServices, kube.KeyOf(checked))
		op.Subresource = "status"
		_, err := registry.Rewrite(ctx, g.objects, op, func(s *apiService) error {
			if s.ResourceVersion == checked.ResourceVersion { // else the change brings on another check
				helper.SetAPIServiceCondition(s, *found)
			}
			return nil
		})
		return kube.IgnoreNotFound(err)
	})
}

// reportIfDue is report, if a skip has left the last one behind.
func (g *Aggregator) reportIfDue(ctx context.Context) error {
	if g.objects.Clock.Now().Sub(time.Unix(0, g.checkedAt.Load())) <= checkEvery {
		return nil
	}
	return g.report(ctx)
}

// monitor wakes the task when a server has died or returned. It has no timer while nothing is forwarded,
// and the cluster counts as idle while it asks.
func (g *Aggregator) monitor(ctx context.Context) error {
	for {
		var due <-chan time.Time
		changed := g.checked
		if slices.ContainsFunc(g.all(), func(s *apiService) bool { return g.obstacle(s) == nil }) {
			due, changed = time.After(checkEvery), nil
		}
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-due:
			g.checkedAt.Store(g.objects.Clock.Now().UnixNano())
			if slices.ContainsFunc(g.all(), func(s *apiService) bool { return isStale(s, g.check(ctx, s)) }) {
				g.task.Wake()
			}
		}
	}
}
