package metricsapi

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"slices"
	"sync"
	"time"

	prometheusapi "github.com/prometheus/client_golang/api"
	prometheusv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/kinds/resource"
)

// These are wall times, as Prometheus knows no other.
const (
	queryTimeout     = 10 * time.Second
	discoveryTimeout = time.Second
	relistAfter      = 30 * time.Second
	seriesMaxAge     = 10 * time.Minute
)

// Prometheus answers for named metrics as prometheus-adapter does: rules find series and name them,
// and give the query to run. Nothing from a request reaches a query unquoted: the series' name in
// it is one that Prometheus itself has listed.
type Prometheus struct {
	api                        prometheusv1.API
	customRules, externalRules *offers
	resources                  func() []*resource.Resource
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

// PrometheusOptions are the flags of those names. Only the URL is required.
type PrometheusOptions struct{ URL, Rules, TokenFile, CAFile string }

// NewPrometheus returns a source that asks a server. Without a file of rules it offers every series that
// has a namespace label.
func NewPrometheus(o PrometheusOptions, resources func() []*resource.Resource, log *slog.Logger) (*Prometheus, error) {
	if u, err := url.Parse(o.URL); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("--prometheus-url is %q: it must be like http://127.0.0.1:9090", o.URL)
	}
	text := []byte(defaultRules)
	if o.Rules != "" {
		var err error
		if text, err = os.ReadFile(o.Rules); err != nil {
			return nil, fmt.Errorf("reading --prometheus-rules: %w", err)
		}
	}
	file, err := parseRules(text)
	if err != nil {
		return nil, fmt.Errorf("%s does not hold Prometheus rules: %w", o.Rules, err)
	}
	if file.ResourceRules != nil {
		log.Warn("resourceRules are not used: the CPU and memory of simulated pods and nodes come from their kubelets", "file", o.Rules)
	}
	roundTripper, err := o.transport()
	if err != nil {
		return nil, err
	}
	client, err := prometheusapi.NewClient(prometheusapi.Config{Address: o.URL, Client: &http.Client{
		Timeout: queryTimeout, Transport: roundTripper,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	if err != nil {
		return nil, err
	}
	return &Prometheus{
		api: prometheusv1.NewAPI(client), customRules: &offers{rules: file.Rules}, externalRules: &offers{rules: file.ExternalRules}, resources: resources,
	}, nil
}

// list returns the offers by name, the last rule's first. It asks Prometheus again if they are old, or lack the wanted one.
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
				at, byName[name] = 0, slices.Insert(byName[name], 0, &offer{r, series, map[string]bool{}})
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
	resources := p.resources()
	named := map[*rule]map[string][]*resource.Resource{}
	for _, r := range p.customRules.rules {
		named[r] = map[string][]*resource.Resource{}
		for _, res := range resources {
			label := r.labelFor(res, resources)
			named[r][label] = append(named[r][label], res)
		}
	}
	for name, all := range byName {
		for _, o := range all {
			for label := range o.labels {
				for _, res := range named[o.rule][label] {
					names = append(names, res.GroupResource().String()+"/"+name)
				}
			}
		}
	}
	return names, err
}

func (p *Prometheus) custom(ctx context.Context, q question) (map[string]float64, error) {
	byName, err := p.list(ctx, p.customRules, q.metric)
	resources := served(p.resources())
	res := resources.find(q.resource.Group, q.resource.Resource)
	at := slices.IndexFunc(byName[q.metric], func(o *offer) bool { return res != nil && o.labels[o.rule.labelFor(res, resources)] })
	if at < 0 {
		return nil, err
	}
	o, values := byName[q.metric][at], map[string]float64{}
	if len(q.names) == 0 {
		return values, nil
	}
	label := o.rule.labelFor(res, resources)
	all, err := p.run(ctx, o, q, label)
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
	return p.run(ctx, byName[q.metric][0], q)
}

// run queries an offer's series within the question's namespace. A custom metric is grouped by the label
// that names its objects.
func (p *Prometheus) run(ctx context.Context, o *offer, q question, groupBy ...string) ([]series, error) {
	to, err := restrictionOf(q.metricSelector)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	namespaced := len(groupBy) > 0 || ptr.Deref(o.rule.Resources.Namespaced, true)
	if label := o.rule.labelFor(kinds.Namespaces, p.resources()); namespaced && label != "" && q.namespace != "" && q.resource != kinds.Namespaces.GroupResource() {
		to.add(label, false, q.namespace)
	}
	for _, label := range groupBy {
		to.add(label, false, q.names...)
	}
	query, err := o.rule.fill(o.series, to, groupBy...)
	if err != nil {
		return nil, err
	}
	result, _, err := p.api.Query(ctx, query, time.Time{})
	if err != nil {
		return nil, unavailable(err)
	}
	if scalar, ok := result.(*model.Scalar); ok && len(groupBy) == 0 { // it names no object, so only an external metric can be one
		result = model.Vector{{Value: scalar.Value}}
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
