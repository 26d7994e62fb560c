package clusterautoscaler

import (
	"context"
	"reflect"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/miniplane/miniplane/internal/runtime/kube"
)

// statusReference names the ConfigMap that holds the status, and that the cluster-wide events are about.
var statusReference = corev1.ObjectReference{
	APIVersion: "v1", Kind: "ConfigMap", Namespace: metav1.NamespaceSystem, Name: "cluster-autoscaler-status",
}

type status struct {
	Time             time.Time     `json:"time"`
	AutoscalerStatus string        `json:"autoscalerStatus"`
	CloudProvider    string        `json:"cloudProvider"`
	ClusterWide      scopeStatus   `json:"clusterWide"`
	NodeGroups       []scopeStatus `json:"nodeGroups"`
}

// scopeStatus is that of the cluster or of one group.
type scopeStatus struct {
	Name   string `json:"name,omitempty"`
	Health struct {
		Status     string `json:"status"`
		NodeCounts struct {
			Registered map[string]int `json:"registered"`
		} `json:"nodeCounts"`
		CloudProviderTarget *int `json:"cloudProviderTarget,omitempty"`
		MinSize             *int `json:"minSize,omitempty"`
		MaxSize             *int `json:"maxSize,omitempty"`
	} `json:"health"`
	ScaleUp struct {
		Status      string            `json:"status"`
		BackoffInfo map[string]string `json:"backoffInfo,omitempty"`
	} `json:"scaleUp"`
	ScaleDown struct {
		Status     string `json:"status"`
		Candidates int    `json:"candidates,omitempty"`
	} `json:"scaleDown"`
}

func (a *autoscaler) scopeStatus(c nodeCounts, nodes []*corev1.Node, healthy, growing bool) (s scopeStatus) {
	either := func(condition bool, yes, no string) string {
		if condition {
			return yes
		}
		return no
	}
	for _, node := range nodes {
		if _, ok := a.unneeded[node.Name]; ok {
			s.ScaleDown.Candidates++
		}
	}
	s.Health.Status = either(healthy, "Healthy", "Unhealthy")
	s.Health.NodeCounts.Registered = map[string]int{"total": len(nodes), "ready": c[ready], "notStarted": c[starting], "unready": c[unready]}
	s.ScaleUp.Status = either(growing, "InProgress", "NoActivity")
	s.ScaleDown.Status = either(s.ScaleDown.Candidates > 0, "CandidatesPresent", "NoCandidates")
	return s
}

// report writes the status, if more than its time has changed.
func (a *autoscaler) report(ctx context.Context, s *snapshot) error {
	report := status{AutoscalerStatus: "Running", CloudProvider: a.provider.Name()}
	growing := false
	for _, g := range s.groups {
		scope := a.scopeStatus(g.counts, g.nodes, s.healthy(g), g.missing()+g.counts[starting] > 0)
		growing = growing || g.missing()+g.counts[starting] > 0
		scope.Name = g.ID()
		scope.Health.CloudProviderTarget = new(g.TargetSize())
		scope.Health.MinSize = new(g.MinSize())
		scope.Health.MaxSize = new(g.MaxSize())
		if s.before(g.backoffUntil) {
			scope.ScaleUp.Status = "Backoff"
			scope.ScaleUp.BackoffInfo = map[string]string{"errorCode": "Other", "errorMessage": g.failure.Message}
			if g.failure.OutOfResources {
				scope.ScaleUp.BackoffInfo["errorCode"] = "OutOfResource"
			}
		}
		report.NodeGroups = append(report.NodeGroups, scope)
	}
	report.ClusterWide = a.scopeStatus(s.counts, s.nodes, s.halted() == "", growing)

	configMap := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: statusReference.Namespace, Name: statusReference.Name}}
	cached, exists := a.configMaps.Get(kube.KeyOf(configMap))
	if exists && reflect.DeepEqual(report, a.reported) {
		return nil
	}
	withoutTime := report
	report.Time = s.now.Truncate(time.Second)
	text, err := yaml.Marshal(report)
	if err != nil {
		return err
	}
	configMap.Data = map[string]string{"status": string(text)}
	if exists {
		configMap.ObjectMeta = cached.ObjectMeta
		_, err = a.configMaps.Update(ctx, configMap)
	} else {
		_, err = a.configMaps.Create(ctx, configMap)
	}
	if err == nil {
		a.reported = withoutTime
	}
	return err
}
