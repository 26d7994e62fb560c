package volumezone

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const azureZone = "topology.disk.csi.azure.com/zone"

// valueOf returns a node's label. A driver's own label is put there by its DaemonSet, which does
// not run here, so a node that lacks one answers with the standard label that says the same.
func valueOf(node map[string]string, key string) (string, bool) {
	value, ok := node[key]
	if standard, ofDriver := standardLabels[key]; !ok && ofDriver {
		value, ok = node[standard]
		if key == azureZone && strings.Trim(value, "0123456789") == "" {
			value = "" // a bare number is a fault domain, in a region without zones
		}
	}
	return value, ok
}

// Labelled returns a node with the drivers' labels that some volumes ask about. The node is not changed.
func Labelled(node *corev1.Node, volumes ...*corev1.PersistentVolume) *corev1.Node {
	for _, volume := range volumes {
		affinity := volume.Spec.NodeAffinity
		if affinity == nil || affinity.Required == nil {
			continue
		}
		for _, term := range affinity.Required.NodeSelectorTerms {
			for _, requirement := range term.MatchExpressions {
				if _, has := node.Labels[requirement.Key]; has {
					continue
				}
				if value, ok := valueOf(node.Labels, requirement.Key); ok {
					labelled := *node
					labelled.Labels = labels.Merge(node.Labels, labels.Set{requirement.Key: value})
					node = &labelled
				}
			}
		}
	}
	return node
}

// Allows reports whether a class's allowedTopologies let it make a volume for a node.
func Allows(class *storagev1.StorageClass, node *corev1.Node) bool {
	return len(class.AllowedTopologies) == 0 || termFor(class, node.Labels) != nil
}

// termFor returns the first of a class's allowedTopologies that a node meets, or nil.
func termFor(class *storagev1.StorageClass, node map[string]string) *corev1.TopologySelectorTerm {
	for i, term := range class.AllowedTopologies {
		fails := func(r corev1.TopologySelectorLabelRequirement) bool {
			value, ok := valueOf(node, r.Key)
			return !ok || !slices.Contains(r.Values, value)
		}
		if !slices.ContainsFunc(term.MatchLabelExpressions, fails) {
			return &class.AllowedTopologies[i]
		}
	}
	return nil
}

// zoneOf returns the label by which a driver's disks are tied to a node's zone, and its value. That is
// the standard label where it says the same as the driver's, since nodes that are added later have it too.
func (d driver) zoneOf(node map[string]string) (key, zone string) {
	own, hasOwn := node[d.label]
	if d.label == azureZone {
		own, hasOwn = valueOf(node, d.label)
	}
	switch standard := node[corev1.LabelTopologyZone]; {
	case hasOwn && own != standard:
		return d.label, own
	case standard != "":
		return corev1.LabelTopologyZone, standard
	case node[corev1.LabelFailureDomainBetaZone] != "":
		return corev1.LabelFailureDomainBetaZone, node[corev1.LabelFailureDomainBetaZone]
	}
	return "", ""
}

// allowedZones returns the zones that a class's allowedTopologies name, sorted, and the label to ask for them by.
func (d driver) allowedZones(class *storagev1.StorageClass) (key string, zones []string) {
	for _, term := range class.AllowedTopologies {
		for _, r := range term.MatchLabelExpressions {
			switch {
			case r.Key == corev1.LabelTopologyZone, r.Key == corev1.LabelFailureDomainBetaZone, standardLabels[r.Key] == corev1.LabelTopologyZone:
				key, zones = corev1.LabelTopologyZone, append(zones, r.Values...)
			case r.Key == d.label:
				key, zones = d.label, append(zones, r.Values...)
			}
		}
	}
	slices.Sort(zones)
	return key, slices.Compact(zones)
}
