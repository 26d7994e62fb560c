package metricsapi

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

// ruleFile is prometheus-adapter's configuration.
type ruleFile struct {
	Rules         []*rule `json:"rules"`
	ExternalRules []*rule `json:"externalRules"`
	// ResourceRules are read for their form alone. They ask for cAdvisor's and node-exporter's series,
	// which simulated pods and nodes do not have, so metrics.k8s.io goes on asking the kubelets.
	ResourceRules *struct {
		CPU    resourceRule   `json:"cpu"`
		Memory resourceRule   `json:"memory"`
		Window model.Duration `json:"window"`
	} `json:"resourceRules"`
}

type resourceRule struct {
	ContainerQuery string          `json:"containerQuery"`
	NodeQuery      string          `json:"nodeQuery"`
	Resources      resourceMapping `json:"resources"`
	ContainerLabel string          `json:"containerLabel"`
}

// parseRules reads the configuration, or the ConfigMap in which the adapter's manifests ship it.
func parseRules(text []byte) (file ruleFile, err error) {
	var shipped corev1.ConfigMap
	if yaml.Unmarshal(text, &shipped) == nil && shipped.Kind == "ConfigMap" {
		config, ok := shipped.Data["config.yaml"]
		if !ok {
			return file, fmt.Errorf("the ConfigMap has no key config.yaml, only %q", slices.Sorted(maps.Keys(shipped.Data)))
		}
		text = []byte(config)
	}
	if err := yaml.UnmarshalStrict(text, &file); err != nil {
		return file, err
	}
	if len(file.Rules)+len(file.ExternalRules) == 0 && file.ResourceRules == nil {
		return file, errors.New("it has neither rules nor externalRules nor resourceRules")
	}
	for list, rules := range map[string][]*rule{"rules": file.Rules, "externalRules": file.ExternalRules} {
		for i, r := range rules {
			if err := r.compile(); err != nil {
				return file, fmt.Errorf("%s[%d]: %w", list, i, err)
			}
		}
	}
	return file, nil
}
