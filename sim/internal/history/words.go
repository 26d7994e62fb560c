package history

import (
	"regexp"
	"slices"
	"strings"
)

// The targets that are not metrics.
const cpu, memory = "cpu", "memory"

func isResource(target string) bool { return target == cpu || target == memory }

var (
	cpuWords    = strings.Fields("cpu cpus cores vcpu vcpus mcpu millicores mcores nanocores")
	memoryWords = strings.Fields("mem memory ram")
	usageWords  = strings.Fields("usage used use working set rss bytes seconds of all pod pods")
	// boundWords name the lines that a chart of pods' usage has beside the pods.
	boundWords = strings.Fields("request requests requested limit limits quota capacity allocatable allocated reserved threshold")
	// notUsage are the words with which a name that mentions CPU or memory means something else than its use.
	notUsage = slices.Concat(boundWords, strings.Fields(`req lim provisioned committed available free idle iowait wait steal throttle throttled throttling
		cfs periods shares spec machine target recommendation cache cached swap mapped virtual gpu failcnt failures pressure temp temperature credit`))
	// alsoWorkloads are those of them that people call a workload too.
	alsoWorkloads = strings.Fields("cache gpu recommendation credit")
	// size matches the names that say how much CPU or memory there is.
	size = regexp.MustCompile(`(?i)mem_?total_bytes$|memory_max_bytes$|cpus?[ _.]count$|\bnum[ _]cpus?\b|_num_cpus?\b`)
	// summaryWords head a row or a column that is worked out from the others.
	summaryWords = strings.Fields("total totals subtotal grand sum overall average avg mean median min minimum max maximum peak stddev all summe gesamt mittelwert somme moyenne")

	notInName  = regexp.MustCompile(`[^a-z0-9]+`)
	camelHump  = regexp.MustCompile(`([a-z]{2}|CPU|RAM)([A-Z])`)
	madeUpName = regexp.MustCompile(`^[a-z0-9-]+-([bcdfghj-np-tv-xz2-9]{5}|\d+)\b|^[\w.-]+:\d{2,5}$|^(?i:pod|replica|instance|node|container|host)[ _-]?(\d+|[ _-][a-zA-Z])$`)
	hyphenated = regexp.MustCompile(`^([a-z0-9-]+)-([a-z0-9]{1,5})$`)
)

// wordsOf splits a name into words in lower case.
func wordsOf(name string) []string {
	return strings.Fields(notInName.ReplaceAllString(strings.ToLower(camelHump.ReplaceAllString(name, "$1 $2")), " "))
}

func anyOf(words, list []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(list, word) })
}

// saysOnly reports whether a text has one of some words, and besides those only ones about CPU or memory.
func saysOnly(text string, list []string) bool {
	words, known := wordsOf(bracket.ReplaceAllString(text, "")), slices.Concat(list, summaryWords, cpuWords, memoryWords, usageWords)
	return anyOf(words, list) && !slices.ContainsFunc(words, func(word string) bool { return !slices.Contains(known, word) })
}

// resourceOf returns "cpu" or "memory" if a name says that it is the use of one of them, and otherwise "".
func resourceOf(name string) string {
	words := wordsOf(name)
	switch ofCPU, ofMemory := anyOf(words, cpuWords), anyOf(words, memoryWords); {
	case ofCPU == ofMemory, anyOf(words, notUsage), size.MatchString(name):
		return ""
	case ofCPU:
		return cpu
	}
	return memory
}

// metricName returns the name of the metric that a series becomes unless it is told otherwise.
func metricName(name string) string {
	return strings.Trim(notInName.ReplaceAllString(strings.ToLower(name), "_"), "_")
}

// namedAfterPods returns the series whose headings say whose they are and not what they measure, as
// Grafana's legends do: "web-7d9c6b5f4-x2x9q", "db-0", or "web-a" beside "web-b".
func namedAfterPods(all []*series) []*series {
	stem := func(s *series) string {
		if parts := hyphenated.FindStringSubmatch(s.name); parts != nil && resourceOf(parts[2]) == "" && !slices.Contains(usageWords, parts[2]) {
			return parts[1]
		}
		return ""
	}
	siblings := map[string]map[string]bool{}
	for _, s := range all {
		if siblings[stem(s)] == nil {
			siblings[stem(s)] = map[string]bool{}
		}
		siblings[stem(s)][s.name] = true
	}
	return slices.DeleteFunc(slices.Clone(all), func(s *series) bool {
		return !madeUpName.MatchString(s.name) && (stem(s) == "" || len(siblings[stem(s)]) < 2)
	})
}
