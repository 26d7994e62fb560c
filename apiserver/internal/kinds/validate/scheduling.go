package validate

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func (r *report) labelKey(at *field.Path, key string) {
	// Every pod has these two, and the full check is slow.
	if key != corev1.TaintNodeNotReady && key != corev1.TaintNodeUnreachable {
		r.add(metavalidation.ValidateLabelName(key, at)...)
	}
}

func (r *report) scheduling(at *field.Path, spec *corev1.PodSpec) {
	r.labels(at.Child("nodeSelector"), spec.NodeSelector)
	r.preemption(at, spec.PreemptionPolicy)
	r.tolerations(at.Child("tolerations"), spec.Tolerations)
	gates := seen[string]{}
	for i, gate := range spec.SchedulingGates {
		r.each(at.Child("schedulingGates").Index(i), gate.Name, validation.IsQualifiedName(gate.Name))
		unique(r, at.Child("schedulingGates").Index(i), gates, gate.Name)
	}
	r.spread(at.Child("topologySpreadConstraints"), spec.TopologySpreadConstraints)
	if affinity := spec.Affinity; affinity != nil {
		r.nodeAffinity(at.Child("affinity", "nodeAffinity"), affinity.NodeAffinity)
		r.podAffinity(at.Child("affinity", "podAffinity"), affinity.PodAffinity)
		r.podAffinity(at.Child("affinity", "podAntiAffinity"), (*corev1.PodAffinity)(affinity.PodAntiAffinity))
	}
}

func (r *report) tolerations(at *field.Path, tolerations []corev1.Toleration) {
	for i, toleration := range tolerations {
		r.toleration(at.Index(i), toleration)
	}
}

func (r *report) toleration(at *field.Path, t corev1.Toleration) {
	if t.Key != "" {
		r.labelKey(at.Child("key"), t.Key)
	} else if t.Operator != corev1.TolerationOpExists {
		r.invalid(at.Child("operator"), t.Operator, "operator must be Exists when `key` is empty, which means \"match all values and all keys\"")
	}
	if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
		r.invalid(at.Child("effect"), t.Effect, "effect must be 'NoExecute' when `tolerationSeconds` is set")
	}
	switch t.Operator {
	case "", corev1.TolerationOpEqual:
		if complaints := validation.IsValidLabelValue(t.Value); complaints != nil {
			r.invalid(at.Child("operator"), t.Value, strings.Join(complaints, ";"))
		}
	case corev1.TolerationOpExists:
		if t.Value != "" {
			r.invalid(at.Child("operator"), t.Value, "value must be empty when `operator` is 'Exists'")
		}
	default:
		oneOf(r, at.Child("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
	}
	if t.Effect != "" {
		r.effect(at.Child("effect"), t.Effect)
	}
}

func (r *report) preemption(at *field.Path, policy *corev1.PreemptionPolicy) {
	if policy != nil {
		needOneOf(r, at.Child("preemptionPolicy"), *policy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
}

func (r *report) effect(at *field.Path, effect corev1.TaintEffect) {
	needOneOf(r, at, effect, corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
}

func (r *report) spread(at *field.Path, constraints []corev1.TopologySpreadConstraint) {
	for i, c := range constraints {
		at := at.Index(i)
		positive(r, at.Child("maxSkew"), &c.MaxSkew, "must be greater than zero")
		if c.TopologyKey == "" {
			r.required(at.Child("topologyKey"), "can not be empty")
		}
		oneOf(r, at.Child("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		if slices.ContainsFunc(constraints[i+1:], func(other corev1.TopologySpreadConstraint) bool {
			return other.TopologyKey == c.TopologyKey && other.WhenUnsatisfiable == c.WhenUnsatisfiable
		}) {
			r.add(field.Duplicate(at.Child("{topologyKey, whenUnsatisfiable}"), fmt.Sprintf("{%s, %s}", c.TopologyKey, c.WhenUnsatisfiable)))
		}
		positive(r, at.Child("minDomains"), c.MinDomains, "must be greater than zero")
		if c.MinDomains != nil && c.WhenUnsatisfiable != corev1.DoNotSchedule {
			r.invalid(at.Child("minDomains"), *c.MinDomains, "can only use minDomains if whenUnsatisfiable=DoNotSchedule, not "+string(c.WhenUnsatisfiable))
		}
		oneOfIfSet(r, at.Child("nodeAffinityPolicy"), c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		oneOfIfSet(r, at.Child("nodeTaintsPolicy"), c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		r.labelKeys(at, "matchLabelKeys", c.MatchLabelKeys, c.LabelSelector)
		r.keysNotSelected(at, c.MatchLabelKeys, c.LabelSelector)
		r.selector(at.Child("labelSelector"), c.LabelSelector)
	}
}

func (r *report) weight(at *field.Path, weight int32) {
	if weight < 1 || weight > 100 {
		r.invalid(at.Child("weight"), weight, "must be in the range 1-100")
	}
}

func (r *report) nodeAffinity(at *field.Path, affinity *corev1.NodeAffinity) {
	if affinity == nil {
		return
	}
	if required := affinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		r.nodeSelector(at.Child(requiredTerms), required)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		r.weight(at.Child(preferredTerms).Index(i), term.Weight)
		r.nodeTerm(at.Child(preferredTerms).Index(i).Child("preference"), term.Preference)
	}
}

func (r *report) nodeSelector(at *field.Path, selector *corev1.NodeSelector) {
	at = at.Child("nodeSelectorTerms")
	if len(selector.NodeSelectorTerms) == 0 {
		r.required(at, "must have at least one node selector term")
	}
	for i, term := range selector.NodeSelectorTerms {
		r.nodeTerm(at.Index(i), term)
		for j, rule := range term.MatchExpressions {
			for k, value := range rule.Values {
				r.each(at.Index(i).Child("matchExpressions").Index(j).Child("values").Index(k), value, validation.IsValidLabelValue(value))
			}
		}
	}
}

func (r *report) nodeTerm(at *field.Path, term corev1.NodeSelectorTerm) {
	for i, rule := range term.MatchExpressions {
		at := at.Child("matchExpressions").Index(i)
		r.labelKey(at.Child("key"), rule.Key)
		switch rule.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			if len(rule.Values) == 0 {
				r.required(at.Child("values"), "must be specified when `operator` is 'In' or 'NotIn'")
			}
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			if len(rule.Values) > 0 {
				r.forbidden(at.Child("values"), "may not be specified when `operator` is 'Exists' or 'DoesNotExist'")
			}
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			if len(rule.Values) != 1 {
				r.required(at.Child("values"), "must be specified single value when `operator` is 'Lt' or 'Gt'")
			}
		default:
			r.invalid(at.Child("operator"), rule.Operator, "not a valid selector operator")
		}
	}
	for i, rule := range term.MatchFields {
		at := at.Child("matchFields").Index(i)
		if rule.Operator != corev1.NodeSelectorOpIn && rule.Operator != corev1.NodeSelectorOpNotIn {
			r.invalid(at.Child("operator"), rule.Operator, "not a valid selector operator")
		} else if len(rule.Values) != 1 {
			r.required(at.Child("values"), "must be only one value when `operator` is 'In' or 'NotIn' for node field selector")
		}
		if rule.Key != "metadata.name" {
			r.invalid(at.Child("key"), rule.Key, "not a valid field selector key")
			continue
		}
		for j, name := range rule.Values {
			r.each(at.Child("values").Index(j), name, dnsName(name))
		}
	}
}

func (r *report) podAffinity(at *field.Path, affinity *corev1.PodAffinity) {
	if affinity == nil {
		return
	}
	for i, term := range affinity.RequiredDuringSchedulingIgnoredDuringExecution {
		r.podTerm(at.Child(requiredTerms).Index(i), term)
	}
	for i, term := range affinity.PreferredDuringSchedulingIgnoredDuringExecution {
		r.weight(at.Child(preferredTerms).Index(i), term.Weight)
		r.podTerm(at.Child(preferredTerms).Index(i).Child("podAffinityTerm"), term.PodAffinityTerm)
	}
}

func (r *report) podTerm(at *field.Path, term corev1.PodAffinityTerm) {
	r.selector(at.Child("labelSelector"), term.LabelSelector)
	r.selector(at.Child("namespaceSelector"), term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		r.each(at.Child("namespace"), namespace, dnsLabel(namespace))
	}
	r.labelKeys(at, "matchLabelKeys", term.MatchLabelKeys, term.LabelSelector)
	r.labelKeys(at, "mismatchLabelKeys", term.MismatchLabelKeys, term.LabelSelector)
	r.keysNotSelected(at, term.MatchLabelKeys, term.LabelSelector)
	for i, key := range term.MatchLabelKeys {
		if slices.Contains(term.MismatchLabelKeys, key) {
			r.invalid(at.Child("matchLabelKeys").Index(i), key, "exists in both matchLabelKeys and mismatchLabelKeys")
		}
	}
	if term.TopologyKey == "" {
		r.required(at.Child("topologyKey"), "can not be empty")
	}
	r.labelKey(at.Child("topologyKey"), term.TopologyKey)
}

// labelKeys checks the keys whose values in the pod itself narrow a selector.
func (r *report) labelKeys(at *field.Path, name string, keys []string, selector *metav1.LabelSelector) {
	if len(keys) > 0 && selector == nil {
		r.forbidden(at.Child(name), "must not be specified when labelSelector is not set")
		return
	}
	for i, key := range keys {
		r.labelKey(at.Child(name).Index(i), key)
	}
}

// keysNotSelected refuses a key that a selector names twice: once by itself, and once for the pod's own value.
func (r *report) keysNotSelected(at *field.Path, keys []string, selector *metav1.LabelSelector) {
	if selector == nil {
		return
	}
	named := seen[string]{}
	for key := range selector.MatchLabels {
		named.again(key)
	}
	positions := map[string]int{}
	for i, key := range keys {
		positions[key] = i
	}
	for _, rule := range selector.MatchExpressions {
		if i, ok := positions[rule.Key]; named.again(rule.Key) && ok {
			r.invalid(at.Index(i), rule.Key, "exists in both matchLabelKeys and labelSelector")
		}
	}
}

// PriorityClass keeps the highest priorities, and the prefix system-, for the two built-in classes.
func PriorityClass(class *schedulingv1.PriorityClass) field.ErrorList {
	const highestForUsers = 1_000_000_000
	var r report
	builtIn := map[string]int32{"system-cluster-critical": 2 * highestForUsers, "system-node-critical": 2*highestForUsers + 1000}
	if strings.HasPrefix(class.Name, "system-") {
		if value, ok := builtIn[class.Name]; !ok || value != class.Value || class.GlobalDefault {
			why := class.Name + " is not a known system priority class"
			if ok && value != class.Value {
				why = fmt.Sprintf("value of %s PriorityClass must be %d", class.Name, value)
			} else if ok {
				why = "globalDefault of " + class.Name + " PriorityClass must be false"
			}
			r.forbidden(namePath, "priority class names with 'system-' prefix are reserved for system use only. error: "+why)
		}
	} else if class.Value > highestForUsers {
		r.forbidden(field.NewPath("value"), fmt.Sprintf("maximum allowed value of a user defined priority is %d", highestForUsers))
	}
	r.preemption(nil, class.PreemptionPolicy)
	return r.errs
}

// PriorityClassUpdate keeps what pods have copied from the class.
func PriorityClassUpdate(class, old *schedulingv1.PriorityClass) field.ErrorList {
	return check(func(r *report) {
		frozen(r, field.NewPath("value"), class.Value, old.Value, "may not be changed in an update.")
		immutable(r, field.NewPath("preemptionPolicy"), class.PreemptionPolicy, old.PreemptionPolicy)
	})
}

// RuntimeClass checks a RuntimeClass.
func RuntimeClass(class *nodev1.RuntimeClass) field.ErrorList {
	var r report
	r.each(field.NewPath("handler"), class.Handler, dnsLabel(class.Handler))
	if class.Overhead != nil {
		r.requirements(field.NewPath("overhead"), &corev1.ResourceRequirements{Limits: class.Overhead.PodFixed}, nil, r.containerResource)
	}
	if class.Scheduling == nil {
		return r.errs
	}
	at := field.NewPath("scheduling")
	r.labels(at.Child("nodeSelector"), class.Scheduling.NodeSelector)
	r.tolerations(at.Child("tolerations", "tolerations"), class.Scheduling.Tolerations)
	tolerated := seen[corev1.Toleration]{}
	for i, toleration := range class.Scheduling.Tolerations {
		key := toleration
		key.TolerationSeconds = nil
		if tolerated.again(key) {
			r.add(field.Duplicate(at.Child("tolerations").Index(i), toleration))
		}
	}
	return r.errs
}

// RuntimeClassWarnings points out deprecated labels.
func RuntimeClassWarnings(class *nodev1.RuntimeClass) []string {
	var w warnings
	if class.Scheduling != nil {
		for key := range class.Scheduling.NodeSelector {
			if advice, ok := labelAdvice(key); ok {
				w.add(field.NewPath("scheduling", "nodeSelector"), advice)
			}
		}
	}
	return w
}

// RuntimeClassUpdate keeps the handler.
func RuntimeClassUpdate(class, old *nodev1.RuntimeClass) field.ErrorList {
	return check(func(r *report) { immutable(r, field.NewPath("handler"), class.Handler, old.Handler) })
}

// DisruptionBudget checks a PodDisruptionBudget.
func DisruptionBudget(budget *policyv1.PodDisruptionBudget) field.ErrorList {
	var r report
	spec := &budget.Spec
	if spec.MinAvailable != nil && spec.MaxUnavailable != nil {
		r.invalid(specPath, spec, "minAvailable and maxUnavailable cannot be both set")
	}
	r.share(specPath.Child("minAvailable"), spec.MinAvailable, true)
	r.share(specPath.Child("maxUnavailable"), spec.MaxUnavailable, true)
	r.selector(specPath.Child("selector"), spec.Selector)
	oneOfIfSet(&r, specPath.Child("unhealthyPodEvictionPolicy"), spec.UnhealthyPodEvictionPolicy, policyv1.AlwaysAllow, policyv1.IfHealthyBudget)
	return r.errs
}

// DisruptionBudgetStatus checks a write to a budget's status.
func DisruptionBudgetStatus(budget, _ *policyv1.PodDisruptionBudget) field.ErrorList {
	s := &budget.Status
	var r report
	r.conditions(statusPath.Child("conditions"), s.Conditions)
	r.counts(tally{"disruptionsAllowed", s.DisruptionsAllowed}, tally{"currentHealthy", s.CurrentHealthy},
		tally{"desiredHealthy", s.DesiredHealthy}, tally{"expectedPods", s.ExpectedPods})
	return r.errs
}
