package aggregate

import (
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver/internal/kinds"
	"github.com/miniplane/miniplane/apiserver/internal/registry"
	"github.com/miniplane/miniplane/apiserver/internal/rest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// builtInPriorities are Kubernetes 1.34's. Our own group comes after those, and before custom resources.
var builtInPriorities = map[schema.GroupVersion]rest.Priority{
	{Version: "v1"}: {Group: 18000, Version: 1},
	{Group: "apiregistration.k8s.io", Version: "v1"}:       {Group: 20001, Version: 15}, // above what an APIService may ask for
	{Group: "apps", Version: "v1"}:                         {Group: 17800, Version: 15},
	{Group: "events.k8s.io", Version: "v1"}:                {Group: 17750, Version: 15},
	{Group: "authentication.k8s.io", Version: "v1"}:        {Group: 17700, Version: 15},
	{Group: "authorization.k8s.io", Version: "v1"}:         {Group: 17600, Version: 15},
	{Group: "autoscaling", Version: "v1"}:                  {Group: 17500, Version: 15},
	{Group: "autoscaling", Version: "v2"}:                  {Group: 17500, Version: 30},
	{Group: "batch", Version: "v1"}:                        {Group: 17400, Version: 15},
	{Group: "certificates.k8s.io", Version: "v1"}:          {Group: 17300, Version: 15},
	{Group: "networking.k8s.io", Version: "v1"}:            {Group: 17200, Version: 15},
	{Group: "policy", Version: "v1"}:                       {Group: 17100, Version: 15},
	{Group: "rbac.authorization.k8s.io", Version: "v1"}:    {Group: 17000, Version: 15},
	{Group: "storage.k8s.io", Version: "v1"}:               {Group: 16800, Version: 15},
	{Group: "admissionregistration.k8s.io", Version: "v1"}: {Group: 16700, Version: 15},
	{Group: "apiextensions.k8s.io", Version: "v1"}:         {Group: 16700, Version: 15},
	{Group: "scheduling.k8s.io", Version: "v1"}:            {Group: 16600, Version: 15},
	{Group: "coordination.k8s.io", Version: "v1"}:          {Group: 16500, Version: 15},
	{Group: "node.k8s.io", Version: "v1"}:                  {Group: 16300, Version: 15},
	{Group: "discovery.k8s.io", Version: "v1"}:             {Group: 16200, Version: 15},
	{Group: "resource.k8s.io", Version: "v1"}:              {Group: 16200, Version: 21},
	{Group: "flowcontrol.apiserver.k8s.io", Version: "v1"}: {Group: 16100, Version: 21},
	miniplanev1.SchemeGroupVersion:                         {Group: 10000, Version: 15},
}

// defaultPriority is that of a group version without an APIService.
func defaultPriority(v schema.GroupVersion) rest.Priority {
	if p, ok := builtInPriorities[v]; ok {
		return p
	}
	if v.Group == "metrics.k8s.io" || strings.HasSuffix(v.Group, ".metrics.k8s.io") {
		return rest.Priority{Group: 100, Version: 100} // as in their servers' manifests
	}
	return rest.Priority{Group: 1000, Version: 100}
}

// Priority returns the place of a group version in discovery.
func (g *Aggregator) Priority(v schema.GroupVersion) rest.Priority {
	if s, ok := registry.Cached[*apiService](g.objects, kinds.APIServices, kube.Key{Name: nameOf(v)}); ok {
		return rest.Priority{Group: s.Spec.GroupPriorityMinimum, Version: s.Spec.VersionPriority}
	}
	return defaultPriority(v)
}
