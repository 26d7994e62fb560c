package history

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

var allCPU = Options{Columns: map[string]string{cpu: "*"}}

// A form is a file with what must come of it: the values as outcome prints them, or "!" and a part of the error.
type form struct {
	text    string
	options Options
	want    string
}

// outcome lists the points' seconds, and each target's values.
func outcome(h History) string {
	values := map[string][]string{}
	for _, p := range h.Points {
		values["at"] = append(values["at"], fmt.Sprint(p.At.Seconds()))
		if p.CPU != nil {
			values[cpu] = append(values[cpu], fmt.Sprint(float64(p.CPU.MilliValue())/1000))
		}
		if p.Memory != nil {
			values[memory] = append(values[memory], p.Memory.String())
		}
		for name, amount := range p.Metrics {
			values[name] = append(values[name], amount.String())
		}
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, name+" "+strings.Join(values[name], " "))
	}
	return strings.Join(parts, "; ")
}

func (f form) check(t *testing.T, name string, h History, err error) {
	t.Helper()
	if cause, refused := strings.CutPrefix(f.want, "!"); refused && (err == nil || !strings.Contains(err.Error(), cause)) || !refused && outcome(h) != f.want {
		t.Errorf("%s: got %q, %v\nwant %s", name, outcome(h), err, f.want)
	}
}

func TestFilesThatMisledAReader(t *testing.T) {
	for _, f := range []form{
		{"column-for-each-pod.csv", Options{}, "!--column 'cpu=*'"},
		{"column-for-each-pod.csv", allCPU, "at 0 15 30; cpu 1.5 4 2.5"},
		{"series-for-each-pod.json", Options{}, "!--column 'cpu=*'"},
		{"series-for-each-pod.json", allCPU, "at 0 60 120; cpu 1 3 2"},
		{"row-for-each-pod.csv", Options{}, "!--column 'cpu=*'"},
		{"row-for-each-pod.csv", allCPU, "at 0 60; cpu 3 3"},
		{"counter.json", Options{}, "at 0 60; cpu 1 1"},
		{"unit-in-capitals.csv", Options{}, "at 0 60; cpu 1 1; memory 1536Mi 1536Mi"},
		{"percent.csv", Options{}, "!--scale"},
		{"percent.csv", Options{Scale: map[string]float64{cpu: 0.04}}, "at 0 60; cpu 1.808 3.4"},
		{"seconds-or-days.csv", Options{}, "!--times seconds or --times days"},
		{"seconds-or-days.csv", Options{Times: "seconds"}, "at 0 60; cpu 1 2"},
		{"seconds-or-days.csv", Options{Times: "days"}, "at 0 5.184e+06; cpu 1 2"},
		{"total-row.csv", Options{}, "at 0 60; cpu 1 2"},
		{"commas-in-a-note.csv", Options{}, "at 0 60; cpu 1.4 2.5"},
		{"cpu-in-a-label.json", Options{}, "at 0 120; http_rps 800 900"},
	} {
		h, err := Read("testdata/"+f.text, f.options)
		f.check(t, f.text, h, err)
	}
}

// ranged returns what `promtool query range` prints for headings, each followed by its values a minute apart. A "_" is a missing one.
func ranged(headingsAndValues ...string) string {
	var text strings.Builder
	for pair := range slices.Chunk(headingsAndValues, 2) {
		text.WriteString(pair[0] + " =>\n")
		for i, value := range strings.Fields(pair[1]) {
			if value != "_" {
				fmt.Fprintf(&text, "%s @[%d]\n", value, 1700000000+60*i)
			}
		}
	}
	return text.String()
}

// minutes returns a table of a header and rows, with times a minute apart before them.
func minutes(header string, rows ...string) string {
	text := "Time," + header + "\n"
	for i, r := range rows {
		text += fmt.Sprintf("2025-03-03 00:%02d:00,%s\n", i, r)
	}
	return text
}

const (
	used      = "container_cpu_usage_seconds_total"
	oneSeries = `{"metric":{"__name__":"cpu"},"values":[[1700000000,"1"],[1700000060,"2"]]}`
	oneTwo    = "at 0 60; cpu 1 2"
)

var forms = map[string]form{
	"JSON of the data alone":   {text: `{"resultType":"matrix","result":[` + oneSeries + `]}`, want: oneTwo},
	"JSON of promtool":         {text: "[" + oneSeries + "]", want: oneTwo},
	"JSON in pieces":           {text: oneSeries + "\n" + `{"metric":{"__name__":"cpu"},"values":[[1700000060,"2"],[1700000120,"3"]]}`, want: "at 0 60 120; cpu 1 2 3"},
	"JSON that disagrees":      {text: oneSeries + strings.ReplaceAll(oneSeries, `"2"`, `"3"`), want: "!two values"},
	"JSON of VictoriaMetrics":  {text: `{"metric":{"__name__":"cpu"},"values":[1,2],"timestamps":[1700000000000,1700000060000]}`, want: oneTwo},
	"JSON of an instant query": {text: `[{"metric":{},"value":[1700000000,"1"]}]`, want: "!query_range"},
	"JSON of something else":   {text: `{"MetricDataResults":[]}`, want: "!export other sources as CSV"},
	"promtool query range":     {text: ranged("{}", "1 2"), options: allCPU, want: oneTwo},
	"promtool query instant":   {text: `cpu{pod="a"} => 1 @[1700000000]`, want: "!query range"},
	"promtool tsdb dump": {
		text: `{__name__="cpu", pod="a b"} 1 1700000000000` + "\n" + `{__name__="cpu", pod="a b"} 2 1700000060000` + "\n" + `{__name__="cpu", pod="a b"} NaN 1700000120000`,
		want: oneTwo,
	},
	"OpenMetrics":      {text: "# TYPE cpu gauge\ncpu{pod=\"a\"} 1 1700000000.000\ncpu{pod=\"a\"} 2 1700000060.000\n# EOF\n", want: oneTwo},
	"a scrape":         {text: "# HELP cpu\ncpu{pod=\"a\"} 1\n", want: "!no time"},
	"a cut-off answer": {text: ranged("cpu", "1") + "2 @[17000", want: "!line 3"},

	"a counter that starts again": {text: ranged(used, "100 160 30 150"), want: "at 0 60 120 180; cpu 1 1 0.5 2"},
	"counters of pods in turn":    {text: ranged(used+`{pod="a"}`, "900 960 1020", used+`{pod="b"}`, "_ _ 0 120"), want: "at 0 60 120 180; cpu 1 1 1 2"},
	"a counter of requests":       {text: ranged(`http_requests_total{code="200"}`, "0 600", `http_requests_total{code="500"}`, "0 60"), want: "at 0 60; http_requests_total 11 11"},
	"a counter in a table":        {text: minutes(used, "50000", "50120"), want: "at 0 60; cpu 2 2"},
	"a counter asked for too often": {
		text: "t," + used + "\n0,0\n15,0\n30,30\n45,30\n60,60\n75,60\n90,90\n105,90\n", want: "at 0 30 60 90 105; cpu 1 1 1 1 1",
	},
	"a counter with one sample":    {text: ranged(used, "5"), want: "!two samples"},
	"a rate with a counter's name": {text: ranged(used, "1.5 1.2 1.7 1.4"), want: "at 0 60 120 180; cpu 1.5 1.2 1.7 1.4"},
	"a crash loop, or a rate":      {text: ranged(used+`{pod="a"}`, "1.5 1.2 1.7 1.4"), want: "!keeps restarting"},
	"a rate or a counter":          {text: ranged(used, "1 3 1 2"), want: "!--counter cpu=true"},
	"a rate, when told":            {text: ranged(used, "1 3"), options: Options{Counter: map[string]bool{cpu: false}}, want: "at 0 60; cpu 1 3"},
	"a sum of counters":            {text: minutes("sum("+used+")", "5000", "5060", "3000", "3060"), want: "!--counter"},
	"a counter without a name":     {text: ranged("{}", "500 560"), options: allCPU, want: "!--counter cpu=true"},
	"a counter, when told":         {text: minutes("CPU", "500", "560"), options: Options{Counter: map[string]bool{cpu: true}}, want: "at 0 60; cpu 1 1"},
	"a recorded rate":              {text: ranged("pod:"+used+":sum_irate", "1 2"), want: oneTwo},
	"a total that is no counter":   {text: minutes("cpu_total", "2", "1"), want: "at 0 60; cpu 2 1"},
	"a total that may be one":      {text: minutes("cpu_total", "1", "2"), want: "!--counter"},
	"a query as heading":           {text: minutes(`"sum by (namespace) (rate(`+used+`{container!=""""}[5m]))"`, "1", "2"), want: oneTwo},
	"a query in percent":           {text: minutes("sum(rate("+used+"[5m])) * 100", "10", "20"), want: "!--scale"},
	"a query of an increase":       {text: minutes("increase("+used+"[5m])", "30", "20"), want: "!--scale"},

	"cAdvisor's sums": {
		text: ranged(`cpu{id="/"}`, "9 9", `cpu{pod="a"}`, "1.1 2.1", `cpu{pod="a", container="POD"}`, ".1 .1", `cpu{pod="a", image="pause"}`, ".1 .1",
			`cpu{pod="a", container="app"}`, ".5 1", `cpu{pod="b"}`, ".5 1", `cpu{pod="b", image="pause"}`, ".1 .1"),
		want: oneTwo,
	},
	"cgroups without pods": {text: ranged(`cpu{id="/"}`, "9 9", `cpu{id="/docker"}`, "1 2", `cpu{id="/docker/a"}`, "1 2"), want: oneTwo},
	"a node's idle time":   {text: ranged(`node_cpu_seconds_total{mode="idle"}`, "0 180", `node_cpu_seconds_total{mode="user"}`, "0 60"), want: "at 0 60; cpu 1 1"},
	"scraped twice":        {text: ranged(`cpu{pod="a", job="x"}`, "1 2", `cpu{pod="a", job="y"}`, "1 2"), want: "!scraped twice"},
	"one of two scrapes":   {text: ranged(`cpu{pod="a", job="x"}`, "1 2", `cpu{pod="a", job="y"}`, "1 2"), options: Options{Columns: map[string]string{cpu: `*job="x"*`}}, want: oneTwo},
	"quantiles":            {text: ranged(`delay{quantile="0.5"}`, "1", `delay{quantile="0.9"}`, "2"), want: "!quantile differs"},
	"CPU plus memory":      {text: minutes("CPU,Memory", "1,2"), options: allCPU, want: "!different things"},
	"a pod that comes back": {
		text: ranged(`cpu{pod="a"}`, "1 1 1 1 1", `cpu{pod="b"}`, "2 _ _ _ 2"), want: "at 0 60 120 180 240; cpu 3 1 1 1 3",
	},
	"pods scraped at their own moments": {text: "t,pod,cpu\n0,a,1\n7,b,2\n30,a,1\n37,b,2\n60,a,1\n67,b,2\n", want: "at 0 7 30 37 60 67; cpu 3 3 3 3 3 3"},
	"rows at uneven times":              {text: "t,a,b\n0,1,2\n600,1,2\n1200,1,2\n1260,1,\n", options: allCPU, want: "at 0 600 1200 1260; cpu 3 3 3 1"},

	"pods' names as headings":   {text: minutes("cpu-burner-7d9c6b5f4-x2x9q", "1"), want: "!--column 'cpu=*'"},
	"labels without braces":     {text: minutes("pod_name:cpu-burner", "1"), want: "!--column 'cpu=*'"},
	"labels in brackets":        {text: minutes("rps(host=mem),rps(host=cpu)", "1,2"), want: "at 0; rps 3"},
	"a total in Portuguese":     {text: "Time;CPU\n0;1\n60;2\nTotal Geral;3\n", want: oneTwo},
	"a misspelt unit":           {text: minutes("CPU (millicors x1000)", "1"), want: "!not in cores"},
	"a pod that is named once":  {text: "pod,time,cpu\na,0,1\n,60,2\n", want: oneTwo},
	"a legend that is missing":  {text: minutes("app,Value", "1,1"), options: allCPU, want: "!may be the total"},
	"seconds of CPU":            {text: minutes("cpu_seconds", "5", "65"), want: "!--counter cpu=true"},
	"seconds of CPU, when told": {text: minutes("cpu_seconds", "5", "65"), options: Options{Counter: map[string]bool{cpu: true}}, want: "at 0 60; cpu 1 1"},
	"a counter of another name": {text: ranged(`accepted{pod="a"}`, "1 2 3 4 5 6 7 8 9 10 11"), want: "!--counter accepted=true"},
	"numbered weeks":            {text: "Week,CPU\n1,1\n2,2\n", want: "!is no time"},
	"short names as headings":   {text: minutes("web-a,web-b", "1,2"), want: "!--column 'cpu=*'"},
	"limits and a total":        {text: minutes("db-0,db-1,quota - limits,Total", "500m,500m,8,1", "1,1,8,2"), options: allCPU, want: oneTwo},
	"a total of another name":   {text: minutes("a,b,Summa", "1,1,2", "2,1,3", "2,2,4", "1,2,3", "3,2,5"), options: allCPU, want: "!equals the sum"},
	"an average and a maximum":  {text: minutes("CPU avg,CPU max", "1,2"), options: allCPU, want: "!same values"},
	"requests are not usage":    {text: minutes("CPU requests,CPU usage", "4,1", "4,2"), want: oneTwo + "; cpu_requests 4 4"},
	"two columns by name":       {text: minutes("a,b,c", "1,0,-7", "1,1,-7"), options: Options{Columns: map[string]string{cpu: "a|b"}}, want: oneTwo},
	"Grafana's series as rows":  {text: "Series;Time;Value\nCPU;2025-03-03T00:00:00Z;1\nCPU;2025-03-03T00:01:00Z;2\nMemory;2025-03-03T00:00:00Z;2097152\n", want: oneTwo + "; memory 2Mi"},
	"Grafana's rows":            {text: "Time,Metric,Value\n1700000060000,db-0,1\n1700000060000,db-1,1\n1700000000000,db-0,1\n", options: allCPU, want: oneTwo},
	"a row for the total":       {text: "time,pod,cpu\n0,a,1\n0,Total,1\n60,a,2\n60,Total,2\n", want: oneTwo},
	"numbered pods":             {text: "time,replica,cpu\n0,1,0.5\n0,2,0.5\n60,1,1\n60,2,1\n", want: oneTwo},
	"owners of another name":    {text: "time,Dienst,cpu\n0,a,0.5\n0,b,0.5\n60,a,1\n60,b,1\n", want: oneTwo},
	"owners, perhaps":           {text: "time,Dienst,cpu\n0,a,1\n1,b,1\n60,a,1\n61,b,1\n", want: `!head it "pod"`},
	"rows without owners":       {text: "time,cpu\n0,1\n0,2\n", want: "!comes twice"},
	"kubectl top":               {text: "timestamp,NAME,CPU(cores),MEMORY(bytes)\n0,a,250m,1Mi\n0,b,750m,2Mi\n", want: "at 0; cpu 1; memory 3Mi"},
	"pandas":                    {text: ",timestamp,cpu\n0,2025-03-03 00:00:00,1\n1,2025-03-03 00:01:00,2\n", want: oneTwo},
	"CloudWatch":                {text: "Id,m1\nStatusCode,Complete\nMessages,\nFull label,AWS/ECS CPUUtilization\nLabel,CPUUtilization\n2025/03/03 00:00:00,45\n", want: "!--scale"},
	"a column of units":         {text: "Timestamp,MetricName,Average,Unit\n0,Memory,2,Mebibytes\n", want: "at 0; memory 2Mi"},
	"Datadog": {
		text: "query,group,time,value\nsum:kubernetes.cpu.usage.total{*} by {pod_name},pod_name:a,2025-03-03T00:00:00Z,5e8\nsum:kubernetes.cpu.usage.total{*} by {pod_name},pod_name:b,2025-03-03T00:00:00Z,5e8\n",
		want: "at 0; cpu 1",
	},
	"summaries and a footer": {text: "Time,CPU\nAverage,1.5\n0,1\nTime,CPU\n60,2\nMax,2\nGrand total,3\nExported by Ann\n", want: oneTwo},

	"a limit for each pod":     {text: minutes("Current: db-0,Requested: db-0,db-0 (limit),threshold", "1,4,8,6", "2,4,8,6"), options: allCPU, want: oneTwo},
	"pods named like a bound":  {text: minutes("rate-limit-0,request-router-0", "1,2"), options: allCPU, want: "at 0; cpu 3"},
	"a workload named cache":   {text: minutes("web,cache", "1,2"), options: allCPU, want: "at 0; cpu 3"},
	"a pod named cache":        {text: "time,pod,memory\n0,web,1Mi\n0,cache,2Mi\n", want: "at 0; memory 3Mi"},
	"the page cache":           {text: minutes("rss,cache", "1Mi,2Mi"), options: Options{Columns: map[string]string{memory: "*"}}, want: "at 0; memory 1Mi"},
	"what there is":            {text: minutes("system_cpu_count,node_memory_MemTotal_bytes", "4,8e9"), want: "at 0; node_memory_memtotal_bytes 8G; system_cpu_count 4"},
	"requests in short":        {text: minutes("cpu_req,GPU memory", "4,8e9"), want: "at 0; cpu_req 4; gpu_memory 8G"},
	"no times":                 {text: "cpu,memory\n1,2e9\n2,3e9\n", want: `!add a column "Time"`},
	"Datadog's percent":        {text: minutes("avg:system.cpu.user{*}", "85"), want: "!in percent"},
	"Micrometer's fraction":    {text: ranged(`process_cpu_usage{pod="a"}`, "0.85"), want: "!another share"},
	"Container Insights":       {text: minutes("pod_cpu_usage_total", "450", "250"), want: "!not in cores"},
	"Google's seconds of CPU":  {text: minutes("kubernetes.io/container/cpu/core_usage_time", "20", "80"), want: "!--counter cpu=true"},
	"a scale that cells state": {text: minutes("CPU", "500m"), options: Options{Scale: map[string]float64{cpu: 0.001}}, want: "at 0; cpu 0.5"},

	"units as words":             {text: minutes("cpu_millicores,MemoryMiB", "500,3"), want: "at 0; cpu 0.5; memory 3Mi"},
	"a scale that repeats one":   {text: minutes("cpu_millicores", "500"), options: Options{Scale: map[string]float64{cpu: 0.001}}, want: "at 0; cpu 0.5"},
	"a share as a word":          {text: minutes("mem_pct", "50"), want: "!--scale memory="},
	"percent in a metric":        {text: minutes("errors", "5%"), want: "at 0; errors 5"},
	"a foreign unit":             {text: minutes("CPU (MHz)", "500"), want: "!not in cores"},
	"bytes as CPU":               {text: minutes("db-0", "5 MiB"), options: allCPU, want: "!not in cores"},
	"too little memory":          {text: minutes("Memory", "1536"), want: "!Memory (MiB)"},
	"too many cores":             {text: minutes("CPU", "250000000"), want: "!--scale cpu="},
	"marks in the wrong places":  {text: minutes("CPU", "1.5", `"1,2,3.5"`), want: "!not a number"},
	"a scale of nothing":         {text: minutes("CPU", "1"), options: Options{Scale: map[string]float64{cpu: 0}}, want: "!above 0"},
	"a target in capitals":       {text: minutes("a", "1"), options: Options{Columns: map[string]string{"CPU": "a"}}, want: "!write cpu"},
	"minutes by their heading":   {text: "Time (min),CPU\n0,1\n1,2\n", want: oneTwo},
	"days, when told":            {text: "Date,CPU\n01/03/2025,1\n02/03/2025,2\n", options: Options{Times: dayFirst}, want: "at 0 86400; cpu 1 2"},
	"months, when told":          {text: "Date,CPU\n01/03/2025,1\n02/03/2025,2\n", options: Options{Times: monthFirst}, want: "at 0 2.6784e+06; cpu 1 2"},
	"dates without marks":        {text: "Date,CPU\n20250228,1\n20250301,2\n", want: "at 0 86400; cpu 1 2"},
	"the year first, in short":   {text: "Date,CPU\n25/03/01,1\n25/03/02,2\n", want: "!a year or more"},
	"the time before the date":   {text: "Time,pod,Date,CPU\n23:59,a,2025-03-03,1\n00:00,a,2025-03-04,2\n", want: oneTwo},
	"midnight without a date":    {text: "Time,CPU\n23:59,1\n00:00,2\n", want: "!whole dates"},
	"summer time by its name":    {text: "Time,CPU\n2025-03-30 01:59 CET,1\n2025-03-30 03:00 CEST,2\n", want: "!export in UTC"},
	"a first time that is wrong": {text: "Time,CPU\nnoon,1\n60,2\n", want: `!"noon" is not a time`},
}

func TestEachFormIsReadRightOrRefused(t *testing.T) {
	for name, f := range forms {
		h, err := Parse([]byte(f.text), f.options)
		f.check(t, name, h, err)
	}
}

func TestAStepThatBeatsAgainstTheScrapesMakesNoPeak(t *testing.T) {
	for _, step := range []int{5, 14, 20, 45, 60} {
		text := "t," + used + "\n"
		for at := 0; at < 3600; at += step {
			text += fmt.Sprintf("%d,%d\n", at, 50000+at/30*30) // one core, scraped twice a minute
		}
		h, err := Parse([]byte(text), Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range h.Points {
			if cores := p.CPU.AsApproximateFloat64(); cores < 0.7 || cores > 1.1 {
				t.Fatalf("with a step of %d s there are %v cores at %s", step, cores, p.At.Duration)
			}
		}
	}
}

func TestAnAverageAndAnEmptyColumnAreMentioned(t *testing.T) {
	h, err := Parse([]byte(minutes("Average CPU,Memory", "1,", "2,")), Options{})
	for _, want := range []string{"though its name may mean one", `the column "Memory", which is empty`} {
		if !strings.Contains(strings.Join(h.Understood, "\n"), want) {
			t.Errorf("%q is not in %q, %v", want, h.Understood, err)
		}
	}
}

func TestAPeakAfterTheEndIsMentioned(t *testing.T) {
	h, err := Parse([]byte(minutes("CPU", "1", "1", "1", "9")), Options{Span: time.Minute})
	if want := "left out: the peak of cpu, 9 cores at 3m, which comes after the end"; !slices.Contains(h.Understood, want) {
		t.Errorf("%q is not in %q, %v", want, h.Understood, err)
	}
}

func TestWhatWasUnderstoodIsSaid(t *testing.T) {
	h, err := Parse([]byte(ranged(used+`{pod="a", container="x"}`, "0 60 180", used+`{pod="a", container="y"}`, "0 60 120", used+`{pod="a"}`, "0 120 300")), Options{})
	want := []string{
		"span: 2m in 3 points, with the times read as Unix time",
		`cpu: the sum of 2 series, "` + used + `{container="x", pod="a"}", "` + used + `{container="y", pod="a"}", a counter's rate per second; peak 3 cores at 2m`,
		`left out: "` + used + `{pod="a"}", which is a whole pod, or its pause container`,
	}
	if !slices.Equal(h.Understood, want) {
		t.Errorf("got %q, %v", h.Understood, err)
	}
}
