// Package volumezone says where a provisioned volume can be used: a cloud's disk in the zone where it
// was made, a local one on its node, and a network file system anywhere. It knows the common
// provisioners by name; for any other, only the class's allowedTopologies tell.
//
// Unlike Kubernetes, it takes every driver to be installed on every node.
package volumezone

import (
	"cmp"
	"hash/fnv"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// Affinity returns the node affinity of a class's volume that is made for a node, or nil if it has
// none. It has one term. A disk that is kept in two zones gets its second from the cluster's nodes,
// unless the class names zones.
func Affinity(class *storagev1.StorageClass, node *corev1.Node, cluster []*corev1.Node) *corev1.VolumeNodeAffinity {
	d := driverOf(class)
	switch d.scope {
	case anywhere:
		return nil
	case oneNode:
		return affinity(in(corev1.LabelHostname, cmp.Or(node.Labels[corev1.LabelHostname], node.Name)))
	case oneRegion:
		if region := node.Labels[corev1.LabelTopologyRegion]; region != "" {
			return affinity(in(corev1.LabelTopologyRegion, region))
		}
		return nil
	case oneZone, twoZones:
		key, zone := d.zoneOf(node.Labels)
		if named := d.namedZones(class); len(named) > 0 && !slices.Contains(named, zone) {
			key, zone = corev1.LabelTopologyZone, named[0]
		}
		if key != "" {
			_, zones := d.zones(class, cluster)
			return d.inZone(key, zone, zones)
		}
	case unknown:
	}
	term := termFor(class, node.Labels)
	if term == nil {
		return nil
	}
	var requirements []corev1.NodeSelectorRequirement
	for _, r := range term.MatchLabelExpressions {
		value, _ := valueOf(node.Labels, r.Key)
		requirements = append(requirements, in(r.Key, value))
	}
	return affinity(requirements...)
}

// ImmediateAffinity returns the node affinity of a volume that is made before any pod has a node, or
// nil if it has none. It is false if the volume must be where a node is, and no node will do yet.
//
// As in Kubernetes, the claim's name chooses, so that those of a StatefulSet take the zones in turn,
// and an allowed zone may be chosen although it has no node.
func ImmediateAffinity(class *storagev1.StorageClass, claim string, cluster []*corev1.Node) (*corev1.VolumeNodeAffinity, bool) {
	d, turn := driverOf(class), turnOf(claim)
	switch d.scope {
	case anywhere:
		return nil, true
	case unknown:
		return allowedPlace(class.AllowedTopologies, turn), true
	case oneZone, twoZones:
		if key, zones := d.zones(class, cluster); len(zones) > 0 {
			return d.inZone(key, zones[turn%len(zones)], zones), true
		}
	case oneRegion, oneNode:
	}
	nodes := allowedNodes(class, cluster)
	if len(nodes) == 0 {
		return nil, false
	}
	return Affinity(class, nodes[turn%len(nodes)], cluster), true
}

// zones returns those in which a class may make disks, and the label to ask for them by.
func (d driver) zones(class *storagev1.StorageClass, cluster []*corev1.Node) (key string, zones []string) {
	if zones = d.namedZones(class); len(zones) > 0 {
		return corev1.LabelTopologyZone, zones
	}
	if key, zones = d.allowedZones(class); len(zones) > 0 {
		return key, zones
	}
	for _, node := range allowedNodes(class, cluster) {
		if itsKey, zone := d.zoneOf(node.Labels); zone != "" && itsKey == cmp.Or(key, itsKey) {
			key, zones = itsKey, append(zones, zone)
		}
	}
	slices.Sort(zones)
	return key, slices.Compact(zones)
}

// inZone ties a disk to a zone and, if it is kept in two, to the next of the zones as well.
func (d driver) inZone(key, zone string, zones []string) *corev1.VolumeNodeAffinity {
	if d.scope == twoZones && len(zones) > 0 {
		if second := zones[(slices.Index(zones, zone)+1)%len(zones)]; second != zone {
			return affinity(in(key, zone, second))
		}
	}
	return affinity(in(key, zone))
}

func allowedNodes(class *storagev1.StorageClass, cluster []*corev1.Node) []*corev1.Node {
	nodes := slices.DeleteFunc(slices.Clone(cluster), func(node *corev1.Node) bool { return !Allows(class, node) })
	slices.SortFunc(nodes, func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes
}

// allowedPlace picks one of the terms, and one value for each of its labels.
func allowedPlace(terms []corev1.TopologySelectorTerm, turn int) *corev1.VolumeNodeAffinity {
	if len(terms) == 0 {
		return nil
	}
	var requirements []corev1.NodeSelectorRequirement
	for _, r := range terms[turn%len(terms)].MatchLabelExpressions {
		if len(r.Values) > 0 {
			requirements = append(requirements, in(r.Key, r.Values[turn/len(terms)%len(r.Values)]))
		}
	}
	return affinity(requirements...)
}

// turnOf counts up with the ordinal in TEMPLATE-SET-ORDINAL. The template is left out, so that the claims of one pod agree.
func turnOf(claim string) int {
	var ordinal uint64
	if dash := strings.LastIndex(claim, "-"); dash >= 0 {
		if number, err := strconv.ParseUint(claim[dash+1:], 10, 30); err == nil {
			claim, ordinal = claim[strings.LastIndex(claim[:dash], "-")+1:dash], number
		}
	}
	hash := fnv.New32()
	hash.Write([]byte(claim))
	return int(hash.Sum32()>>2) + int(ordinal)
}

func in(key string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func affinity(requirements ...corev1.NodeSelectorRequirement) *corev1.VolumeNodeAffinity {
	if len(requirements) == 0 {
		return nil
	}
	return &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: requirements}}}}
}
