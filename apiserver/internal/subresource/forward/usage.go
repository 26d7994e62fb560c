package forward

import (
	"context"
	"encoding/json"
	"net/url"
	"sync"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/miniplane/miniplane/internal/protocol/kubeletapi"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// PodUsage returns each kubelet's answer about the pods that match.
func (k *Kubelets) PodUsage(ctx context.Context, key kube.Key, selector labels.Selector) []kubeletapi.Usage {
	query := url.Values{"namespace": {key.Namespace}, "name": {key.Name}, "labelSelector": {selector.String()}}
	return k.askAll(ctx, kubeletapi.PathPodUsage, query, func(m kubeletapi.Meter) kubeletapi.Usage { return m.PodUsage(key, selector) })
}

// NodeUsage returns each kubelet's answer about the nodes that match.
func (k *Kubelets) NodeUsage(ctx context.Context, name string, selector labels.Selector) []kubeletapi.Usage {
	query := url.Values{"name": {name}, "labelSelector": {selector.String()}}
	return k.askAll(ctx, kubeletapi.PathNodeUsage, query, func(m kubeletapi.Meter) kubeletapi.Usage { return m.NodeUsage(name, selector) })
}

// askAll asks every kubelet at once, and reads those in this process. One that does not answer is left out, as a
// real metrics server leaves out a node that is down.
func (k *Kubelets) askAll(ctx context.Context, path string, query url.Values, read func(kubeletapi.Meter) kubeletapi.Usage) []kubeletapi.Usage {
	if only := k.nearby.Shortcut(); only != nil {
		return []kubeletapi.Usage{read(only)}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	endpoints := k.endpoints()
	answers := make([]kubeletapi.Usage, len(endpoints))
	var asking sync.WaitGroup
	for i, e := range endpoints {
		if meter, ok := k.nearby.At(e); ok {
			answers[i] = read(meter)
		} else {
			asking.Go(func() { answers[i], _ = k.usage(ctx, e, path, query) })
		}
	}
	asking.Wait()
	return answers
}

func (k *Kubelets) usage(ctx context.Context, e kubeletapi.Endpoint, path string, query url.Values) (kubeletapi.Usage, error) {
	body, err := k.get(ctx, e, path, query)
	if err != nil {
		return kubeletapi.Usage{}, err
	}
	defer body.Close()
	var usage kubeletapi.Usage
	err = json.NewDecoder(body).Decode(&usage)
	return usage, err
}
