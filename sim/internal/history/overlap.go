package history

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
)

func (s *series) pod() string { return s.label("pod", "pod_name") }

func (s *series) container() string { return s.label("container", "container_name") }

// podKey is the same for all series of one pod.
func (s *series) podKey() string {
	return s.label("cluster") + "/" + s.label("namespace") + "/" + s.pod()
}

// says reports whether a series' name, or the name of its owner in a table, has only such words.
func (s *series) says(words []string) bool {
	return saysOnly(s.name, words) || saysOnly(s.owner(), words)
}

// isWorkload tells a pod named "cache" from the page cache, which only a chart of memory has.
func (s *series) isWorkload(target string) bool {
	return slices.Contains(alsoWorkloads, s.pod()) || target == cpu && slices.Contains(alsoWorkloads, cmp.Or(s.owner(), s.name))
}

// isBound reports whether a legend is such as "Limit: web-0" or "web requests". A pod's own name has no spaces.
func (s *series) isBound() bool {
	parts := strings.FieldsFunc(strings.ToLower(s.name), func(r rune) bool { return strings.ContainsRune(" :()[]", r) })
	return len(parts) > 1 && anyOf(parts, boundWords)
}

func (s *series) owner() string {
	return s.label("pod", "pod_name", "name", "series", "group", "instance", "host")
}

// countOnce returns those of a target's series whose sum has everything once, or why there are no such.
func (f *file) countOnce(target string, all []*series) ([]*series, error) {
	if len(all) == 1 {
		return all, nil
	}
	if isResource(target) {
		all = f.leaveOut(all, "which is not usage", func(s *series) bool {
			return s.says(notUsage) && !s.isWorkload(target) || s.isBound() || slices.Contains([]string{"idle", "iowait", "steal"}, s.labels["mode"])
		})
	}
	all = f.leaveOut(all, "which sums up the others", func(s *series) bool { return saysOnly(s.name, summaryWords) })
	all = f.leaveOut(all, "which sums up the others", func(s *series) bool {
		return saysOnly(s.owner(), summaryWords)
	})
	if isResource(target) || strings.HasPrefix(all[0].name, "container_") {
		all = f.withoutCgroupSums(all)
	}
	return all, checkSummable(target, all)
}

// withoutCgroupSums keeps the innermost of what cAdvisor reports: it has a series for each container,
// and also for its pod, the pod's pause container, and each cgroup above those.
func (f *file) withoutCgroupSums(all []*series) []*series {
	all = f.leaveOut(all, "which belongs to no pod", func(s *series) bool {
		return s.pod() == "" && (len(s.labels) > 0 || strings.HasSuffix(s.heading, "{}"))
	})
	hasContainers, hasWhole, hasTotal := map[string]bool{}, map[string]bool{}, false
	for _, s := range all {
		switch {
		case s.container() != "" && s.container() != "POD":
			hasContainers[s.podKey()] = true
		case s.container() == "" && s.label("image") == "":
			hasWhole[s.podKey()] = true
		}
		hasTotal = hasTotal || s.labels[cpu] == "total"
	}
	all = f.leaveOut(all, "which is a whole pod, or its pause container", func(s *series) bool {
		pause := s.container() == "POD" || s.container() == "" && s.pod() != "" && s.label("image") != ""
		return hasContainers[s.podKey()] && (pause || s.container() == "") || hasWhole[s.podKey()] && pause
	})
	parents := map[string]bool{}
	for _, s := range all {
		for id := s.labels["id"]; strings.HasPrefix(id, "/") && id != "/"; {
			id = path.Dir(id)
			parents[id] = true
		}
	}
	return f.leaveOut(all, "which overlaps with the others", func(s *series) bool {
		return parents[s.labels["id"]] || hasTotal && s.labels[cpu] != "" && s.labels[cpu] != "total"
	})
}

func checkSummable(target string, all []*series) error {
	refuse := func(a, b *series, why string) error {
		return fmt.Errorf("%s can't be summed as %s, since %s: narrow it, as in --column '%[2]s=*TEXT*'", headings([]*series{a, b}), target, why)
	}
	first, bySource := all[0], map[string]*series{}
	var named *series
	for _, s := range all[1:] {
		for _, key := range []string{"le", "quantile", "resource", "stat", "statistic", "aggregation"} {
			if s.labels[key] != first.labels[key] {
				return refuse(first, s, "their "+key+" differs")
			}
		}
		// Where a legend's label is missing, as "container" is for a whole pod, Grafana heads the column "Value".
		if (s.name == "") != (first.name == "") && len(s.labels)+len(first.labels) == 0 {
			return refuse(first, s, "the one without a name may be the total of the others")
		}
		if s.name != first.name && saysOnly(s.name, summaryWords) {
			return refuse(first, s, "each sums up the same values")
		}
	}
	for _, s := range all {
		// A pod may have "cpu" in its name, so only a metric's name tells.
		if s.name != "" && (len(s.labels) > 0 || s.functions != nil || saysOnly(s.name, slices.Concat(cpuWords, memoryWords))) {
			if named != nil && named.name != s.name && isResource(target) {
				return refuse(named, s, "they measure different things")
			}
			named = s
		}
		key := identityOf(target, s)
		if other := bySource[key]; other != nil && sourceOf(other) != sourceOf(s) {
			return refuse(other, s, "they are one thing that was scraped twice")
		}
		bySource[key] = s
	}
	if total := totalAmong(all); total != nil {
		return fmt.Errorf("%s equals the sum of the other series, so it would count twice: choose it alone, or the others, with --column", headings([]*series{total}))
	}
	return nil
}

var replicaLabels = []string{"prometheus_replica", "__replica__", "prometheus"}

// identityOf returns what two series agree in if they measure the same thing.
func identityOf(target string, s *series) string {
	if isResource(target) && s.pod() != "" {
		return s.name + "/" + s.podKey() + "/" + s.container()
	}
	labels := maps.Clone(s.labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return slices.Contains(replicaLabels, key) })
	return fmt.Sprint(s.name, labels)
}

func sourceOf(s *series) (source string) {
	for _, key := range append([]string{"job", "metrics_path", "service"}, replicaLabels...) {
		source += s.labels[key] + "\x00"
	}
	return source
}

// totalAmong returns the series that is the sum of the others under a name that does not say so, or nil.
func totalAmong(all []*series) *series {
	const fewestSeries, fewestChanges, rounding = 3, 4, 0.005
	if len(all) < fewestSeries || len(all[0].labels) > 0 {
		return nil
	}
	sums, counts := map[int64]float64{}, map[int64]int{}
	for _, s := range all {
		for _, p := range s.samples {
			if sums[p.at] += p.value; p.value > 0 {
				counts[p.at]++
			}
		}
	}
	for _, s := range all {
		changes := 0
		differs := slices.ContainsFunc(s.samples, func(p sample) bool { return math.Abs(sums[p.at]-2*p.value) > rounding*p.value })
		for i := 1; i < len(s.samples) && !differs; i++ {
			if s.samples[i].value != s.samples[i-1].value && counts[s.samples[i].at] >= fewestSeries {
				changes++
			}
		}
		if changes >= fewestChanges {
			return s
		}
	}
	return nil
}
