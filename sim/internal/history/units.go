package history

import (
	"regexp"
	"slices"
	"strings"
)

// A dimension is what a unit measures. Units that only multiply, such as "k", have none.
type dimension string

const (
	ofCores   dimension = cpu
	ofBytes   dimension = memory
	ofSomeAll dimension = "a share"
	ofOther   dimension = "something else"
)

// A unit turns values into cores, bytes or plain numbers. The zero unit leaves them as they are.
type unit struct {
	name   string
	factor float64
	of     dimension
}

func (u unit) convert(value float64) float64 {
	if u.factor == 0 {
		return value
	}
	return value * u.factor
}

// units are the suffixes of Kubernetes quantities, those of Grafana's formatted export, and the words
// that people write. The keys are in lower case, but for "M", which is not "m".
var units = func() map[string]unit {
	all := map[string]unit{}
	add := func(of dimension, factor float64, names ...string) {
		for _, name := range names {
			all[unitKey(name)] = unit{names[0], factor, of}
		}
	}
	add("", 1e-9, "n")
	add("", 1e-6, "u")
	add("", 1e-3, "m")
	add("", 1e3, "k")
	add("", 1e6, "M", "Mil")
	add("", 1e9, "G", "Bil")
	add(ofCores, 1, "cores", "core", "vcpu", "vcpus", "cpus")
	add(ofCores, 1e-3, "millicores", "millicore", "mcores", "mcore", "mcpu", "millicpu", "milli", "millis", "milicores")
	add(ofCores, 1e-6, "microcores")
	add(ofCores, 1e-9, "nanocores", "nanocore", "ncores")
	add(ofBytes, 1, "bytes", "B", "byte")
	add(ofBytes, 1e3, "kB", "kilobytes", "kbytes")
	add(ofBytes, 1e6, "MB", "megabytes", "mbytes")
	add(ofBytes, 1e9, "GB", "gigabytes", "gbytes")
	add(ofBytes, 1e12, "TB", "terabytes")
	add(ofBytes, 1<<10, "KiB", "Ki", "kibibytes", "kibytes")
	add(ofBytes, 1<<20, "MiB", "Mi", "mebibytes", "mibytes")
	add(ofBytes, 1<<30, "GiB", "Gi", "gibibytes", "gibytes")
	add(ofBytes, 1<<40, "TiB", "Ti", "tebibytes")
	add(ofSomeAll, 1, "%", "percent", "percentage", "pct", "perc")
	add(ofOther, 1, "req/s", "rps", "ops/s", "c/s")
	add(ofOther, 1e3, "Kreq/s", "Kops/s")
	return all
}()

func unitKey(name string) string {
	if name == "M" {
		return name
	}
	return strings.ToLower(spacing.Replace(name))
}

var (
	bracket = regexp.MustCompile(`\s*[(\[]([^()\[\]]*)[)\]]`)
	// twoWordUnit is in "milli cores" and "usageNanoCores".
	twoWordUnit = strings.NewReplacer("milli core", "millicore", "nano core", "nanocore", "micro core", "microcore", "milli cpu", "millicpu")
	// unknownMultiple matches a misspelt unit, and one such as "x1000".
	unknownMultiple = regexp.MustCompile(`(?i)\w(cores?|bytes?)$|10+\b`)
	shareWords      = strings.Fields("util utilization utilisation utilized ratio fraction")
	// knownShares are Datadog's, Telegraf's and Micrometer's names for a percentage or a fraction.
	knownShares = regexp.MustCompile(`\b(system\.cpu\.(user|system)|docker\.cpu\.(usage|user|system)|cpu[._]usage_(user|system|active)|(process|system)[._]cpu[._]usage)$`)
	// containerInsights matches CloudWatch's names for CPU, which are not in cores. Prometheus's would have "seconds".
	containerInsights = regexp.MustCompile(`\b(pod|node)_cpu_usage_total$`)
	// foreignUnits can't be turned into cores or bytes without knowing more.
	foreignUnits = strings.Fields("s sec secs seconds ms us ns millisec milliseconds nanoseconds ticks jiffies hz mhz ghz units pages bits ko mo go time")
)

// bracketedUnit returns the known unit that a name has in brackets, as "Memory (GiB)" does.
func bracketedUnit(name string) unit {
	for _, inside := range slices.Backward(bracket.FindAllStringSubmatch(name, -1)) {
		if u, ok := units[unitKey(strings.TrimPrefix(inside[1], "in "))]; ok {
			return u
		}
	}
	return unit{}
}

// unitOfName returns the unit that a name states: in brackets or, for CPU and memory, as one of its words.
func unitOfName(name string) unit {
	if u := bracketedUnit(name); u != (unit{}) {
		return u
	}
	resource, words := resourceOf(name), strings.Fields(twoWordUnit.Replace(strings.Join(wordsOf(name), " ")))
	switch {
	case strings.Contains(name, "%"):
		return units["%"]
	case strings.Contains(name, "kubernetes.cpu.usage.total"): // Datadog's
		return units["nanocores"]
	case knownShares.MatchString(name):
		return unit{"a utilization", 1, ofSomeAll}
	case containerInsights.MatchString(name):
		return unit{"CloudWatch's CPU units", 1, ofOther}
	case strings.HasSuffix(name, "core_usage_time"): // Google's, which counts up unless it was exported as a rate
		return unit{"seconds", 1, ofOther}
	}
	for i, word := range slices.Backward(words) {
		u := units[word]
		if u.of == ofSomeAll || resource != "" && u.of == dimension(resource) || resource == cpu && word == "m" && i == len(words)-1 {
			return u
		}
	}
	if anyOf(words, shareWords) {
		return unit{"a utilization", 1, ofSomeAll}
	}
	if inside := bracket.FindStringSubmatch(name); resource != "" && inside != nil && unknownMultiple.MatchString(inside[1]) {
		return unit{inside[1], 1, ofOther}
	}
	// Elsewhere than at the end these are mostly other words: "go" starts the names of Go's metrics.
	if last := len(words) - 1; resource != "" && last > 0 && slices.Contains(foreignUnits, words[last]) {
		return unit{words[last], 1, ofOther}
	}
	return unit{}
}
