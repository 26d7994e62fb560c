package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Items returns the items of some types from a namespace's LimitRanges.
func Items(ranges []*corev1.LimitRange, types ...corev1.LimitType) (items []corev1.LimitRangeItem) {
	for _, limits := range ranges {
		for _, item := range limits.Spec.Limits {
			if slices.Contains(types, item.Type) {
				items = append(items, item)
			}
		}
	}
	return items
}

// FillDefaults gives containers the requests and limits that they lack and a LimitRange has a default
// for. It returns a note of each, such as "cpu request for container app".
func FillDefaults(spec *corev1.PodSpec, ranges []*corev1.LimitRange) (notes []string) {
	fill := func(list *corev1.ResourceList, defaults corev1.ResourceList, what string) {
		var added []string
		for _, name := range slices.Sorted(maps.Keys(defaults)) {
			if _, ok := (*list)[name]; ok {
				continue
			}
			if *list == nil {
				*list = corev1.ResourceList{}
			}
			(*list)[name], added = defaults[name].DeepCopy(), append(added, string(name))
		}
		if added != nil {
			notes = append(notes, strings.Join(added, ", ")+" "+what)
		}
	}
	for _, item := range Items(ranges, corev1.LimitTypeContainer) {
		complete := func(kind string, containers []corev1.Container) {
			for i := range containers {
				container := &containers[i]
				fill(&container.Resources.Requests, item.DefaultRequest, "request for "+kind+" "+container.Name)
				fill(&container.Resources.Limits, item.Default, "limit for "+kind+" "+container.Name)
			}
		}
		complete("container", spec.Containers)
		complete("init container", spec.InitContainers)
	}
	return notes
}
