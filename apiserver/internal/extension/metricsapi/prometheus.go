package metricsapi

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	prometheusapi "github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// These are wall times, as Prometheus knows no other.
const (
	queryTimeout     = 10 * time.Second
	discoveryTimeout = time.Second
	relistAfter      = 30 * time.Second
	seriesMaxAge     = 10 * time.Minute
)

var namespaces = schema.GroupResource{Resource: "namespaces"}

// Prometheus answers for named metrics as prometheus-adapter does: rules find series and name them,
// and give the query to run. Nothing from a request reaches a query unquoted: the series' name in
// it is one that Prometheus itself has listed.
type Prometheus struct {
	api                        prometheusv1.API
	customRules, externalRules *offers
}

// offers is what a list of rules makes of the series that Prometheus had when it was last asked.
type offers struct {
	rules []*rule

	mu     sync.Mutex
	listed time.Time
	byName map[string][]*offer
}

type offer struct {
	rule   *rule
	series string
	labels map[string]bool
}

// NewPrometheus returns a source that asks the server at address. Without a file of rules it
// offers every series that has a namespace label.
func NewPrometheus(address, rulesFile string) (*Prometheus, error) {
	if u, err := url.Parse(address); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("--prometheus-url is %q: it must be like http://127.0.0.1:9090", address)
	}
	text := []byte(defaultRules)
	if rulesFile != "" {
		var err error
		if text, err = os.ReadFile(rulesFile); err != nil {
			return nil, fmt.Errorf("reading --prometheus-rules: %w", err)
		}
	}
	file, err := parseRules(text)
	if err != nil {
		return nil, fmt.Errorf("%s does not hold Prometheus rules: %w", rulesFile, err)
	}
	client, err := prometheusapi.NewClient(prometheusapi.Config{Address: address, Client: &http.Client{
		Timeout: queryTimeout, Transport: &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	if err != nil {
		return nil, err
	}
	return &Prometheus{api: prometheusv1.NewAPI(client), customRules: &offers{rules: file.Rules}, externalRules: &offers{rules: file.ExternalRules}}, nil
}

// list returns the offers by name. It asks Prometheus again if they are old, or lack the wanted one.
func (p *Prometheus) list(ctx context.Context, o *offers, wanted string) (map[string][]*offer, error) {
	now := time.Now()
	o.mu.Lock()
	known := o.byName
	fresh := now.Sub(o.listed) < relistAfter && (wanted == "" || known[wanted] != nil)
	if !fresh {
		o.listed = now
	}
	o.mu.Unlock()
	if fresh {
		return known, nil
	}
	if wanted == "" { // for discovery, which every client waits for
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, discoveryTimeout)
		defer cancel()
	}
	byName := map[string][]*offer{}
	for _, r := range o.rules {
		found, _, err := p.api.Series(ctx, []string{r.SeriesQuery}, now.Add(-seriesMaxAge), time.Time{})
		if err != nil {
			return nil, unavailable(err)
		}
		for _, labels := range found {
			series := string(labels[model.MetricNameLabel])
			name, ok := r.metricName(series)
			if !ok || !validSeries.MatchString(series) {
				continue
			}
			at := slices.IndexFunc(byName[name], func(o *offer) bool { return o.rule == r && o.series == series })
			if at < 0 {
				at, byName[name] = len(byName[name]), append(byName[name], &offer{r, series, map[string]bool{}})
			}
			for label := range labels {
				byName[name][at].labels[string(label)] = true
			}
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.byName = byName
	return byName, nil
}

func unavailable(err error) error {
	return apierrors.NewServiceUnavailable("asking Prometheus: " + err.Error())
}

func (p *Prometheus) externalNames(ctx context.Context) ([]string, error) {
	byName, err := p.list(ctx, p.externalRules, "")
	return slices.Collect(maps.Keys(byName)), err
}

func (p *Prometheus) customNames(ctx context.Context) (names []string, err error) {
	byName, err := p.list(ctx, p.customRules, "")
	for name, all := range byName {
		for _, o := range all {
			resources := []schema.GroupResource{namespaces, {Resource: "pods"}, {Resource: "services"}, {Resource: "nodes"}}
			for _, override := range o.rule.Resources.Overrides {
				resources = append(resources, schema.GroupResource{Group: override.Group, Resource: plural(strings.TrimSuffix(override.Resource, "s"))})
			}
			for _, resource := range resources {
				if o.labels[o.rule.labelFor(resource)] {
					names = append(names, resource.String()+"/"+name)
				}
			}
		}
	}
	return names, err
}

func (p *Prometheus) custom(ctx context.Context, q question) (map[string]float64, error) {
	byName, err := p.list(ctx, p.customRules, q.metric)
	at := slices.IndexFunc(byName[q.metric], func(o *offer) bool { return o.labels[o.rule.labelFor(q.resource)] })
	if at < 0 {
		return nil, err
	}
	o, values := byName[q.metric][at], map[string]float64{}
	if len(q.names) == 0 {
		return values, nil
	}
	label := o.rule.labelFor(q.resource)
	all, err := p.run(ctx, o, q, label, oneOf(label, false, q.names...))
	for _, s := range all {
		values[s.labels[label]] = s.value
	}
	return values, err
}

func (p *Prometheus) external(ctx context.Context, q question) ([]series, error) {
	byName, err := p.list(ctx, p.externalRules, q.metric)
	if byName[q.metric] == nil {
		return nil, err
	}
	return p.run(ctx, byName[q.metric][0], q, "")
}

// run queries an offer's series within the question's namespace.
func (p *Prometheus) run(ctx context.Context, o *offer, q question, groupBy string, more ...string) ([]series, error) {
	matchers, err := matchersOf(q.metricSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	namespaced := o.rule.Resources.Namespaced == nil || *o.rule.Resources.Namespaced
	if label := o.rule.labelFor(namespaces); namespaced && label != "" && q.namespace != "" && q.resource != namespaces {
		matchers = append(matchers, oneOf(label, false, q.namespace))
	}
	query, err := o.rule.fill(o.series, append(matchers, more...), groupBy)
	if err != nil {
		return nil, err
	}
	result, _, err := p.api.Query(ctx, query, time.Time{})
	if err != nil {
		return nil, unavailable(err)
	}
	vector, ok := result.(model.Vector)
	if !ok {
		return nil, fmt.Errorf("the query %s gives a %s, and must give a vector", query, result.Type())
	}
	all := []series{}
	for _, sample := range vector {
		if value := float64(sample.Value); !math.IsNaN(value) { // a missing value must not pass for 0
			s := series{map[string]string{}, value}
			for name, value := range sample.Metric {
				s.labels[string(name)] = string(value)
			}
			all = append(all, s)
		}
	}
	return all, nil
}
