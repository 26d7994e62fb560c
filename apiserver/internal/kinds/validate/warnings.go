package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// warnings gathers what is allowed in one object, but deprecated or likely a mistake.
type warnings []string

func (w *warnings) add(at *field.Path, text string) { *w = append(*w, at.String()+": "+text) }

func (w *warnings) ip(at *field.Path, text string) { w.oddForms(validation.GetWarningsForIP(at, text)) }

// oddForms adds the library's warnings, as Kubernetes 1.34 words them.
func (w *warnings) oddForms(found []string) {
	for _, text := range found {
		*w = append(*w, strings.Replace(text, `" is invalid: `, `" will be considered invalid in a future Kubernetes release: `, 1))
	}
}

func (w *warnings) cidr(at *field.Path, text string) {
	w.oddForms(validation.GetWarningsForCIDR(at, text))
}

func (w *warnings) wholeBytes(at *field.Path, list corev1.ResourceList, names ...corev1.ResourceName) {
	for _, name := range names {
		if amount, ok := list[name]; ok && amount.MilliValue()%1000 != 0 {
			w.add(at.Key(string(name)), fmt.Sprintf("fractional byte value %q is invalid, must be an integer", amount.String()))
		}
	}
}

// newerLabels are the node labels that have taken the place of older ones.
var newerLabels = map[string]string{
	"beta.kubernetes.io/arch": corev1.LabelArchStable, "beta.kubernetes.io/os": corev1.LabelOSStable,
	corev1.LabelInstanceType: corev1.LabelInstanceTypeStable, corev1.LabelFailureDomainBetaRegion: corev1.LabelTopologyRegion,
	corev1.LabelFailureDomainBetaZone: corev1.LabelTopologyZone,
}

// labelAdvice says what to use in place of a deprecated node label.
func labelAdvice(key string) (string, bool) {
	newer, since := newerLabels[key], "v1.17"
	if key == "node-role.kubernetes.io/master" {
		return `use "node-role.kubernetes.io/control-plane" instead`, true
	} else if newer == corev1.LabelArchStable || newer == corev1.LabelOSStable {
		since = "v1.14"
	}
	return fmt.Sprintf("deprecated since %s; use %q instead", since, newer), newer != ""
}

func (w *warnings) nodeLabel(at *field.Path, key string) {
	if advice, ok := labelAdvice(key); ok {
		w.add(at, key+" is "+advice)
	}
}

func (w *warnings) nodeLabelKeys(at *field.Path, labels map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if advice, ok := labelAdvice(key); ok {
			w.add(at.Key(key), advice)
		}
	}
}

func (w *warnings) nodeLabels(at *field.Path, selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	for i, rule := range selector.MatchExpressions {
		w.nodeLabel(at.Child("matchExpressions").Index(i).Child("key"), rule.Key)
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		if advice, ok := labelAdvice(key); ok {
			w.add(at.Child("matchLabels", key), advice)
		}
	}
}

func (w *warnings) nodeTerm(at *field.Path, term corev1.NodeSelectorTerm) {
	for i, rule := range term.MatchExpressions {
		w.nodeLabel(at.Child("matchExpressions").Index(i).Child("key"), rule.Key)
	}
}

// pluginEnds say when each kind of volume was given up.
var pluginEnds = map[string]string{
	"photonPersistentDisk": "deprecated in v1.11, non-functional in v1.16+",
	"gitRepo":              "deprecated in v1.11, and disabled by default in v1.33+",
	"scaleIO":              "deprecated in v1.16, non-functional in v1.22+",
	"flocker":              "deprecated in v1.22, non-functional in v1.25+",
	"storageOS":            "deprecated in v1.22, non-functional in v1.25+",
	"quobyte":              "deprecated in v1.22, non-functional in v1.25+",
	"glusterfs":            "deprecated in v1.25, non-functional in v1.26+",
	"cephfs":               "deprecated in v1.28, non-functional in v1.31+",
	"rbd":                  "deprecated in v1.28, non-functional in v1.31+",
}

func (w *warnings) removedPlugins(at *field.Path, plugins ...choice) {
	for _, plugin := range plugins {
		if plugin.set {
			w.add(at.Child(plugin.name), pluginEnds[plugin.name])
		}
	}
}

// hostName warns of a name that will be, or be a part of, some pods' host names.
func (w *warnings) hostName(name, use string) {
	if complaints := dnsLabel(name); complaints != nil {
		w.add(namePath, fmt.Sprintf("this is used in %s, which can result in surprising behavior; a DNS label is recommended: %v", use, complaints))
	}
}
