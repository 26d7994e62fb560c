package whatif

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/runtime/outfile"
	"github.com/miniplane/miniplane/internal/runtime/phrase"
	"github.com/miniplane/miniplane/sim/internal/scenario"
)

// A file is a Scenario as it is written.
type file struct {
	APIVersion string `yaml:"apiVersion"`
	Kind       string
	Metadata   struct{ Name string } `yaml:",flow"`
	Spec       struct {
		From     string
		Nodes    *int `yaml:",omitempty"`
		Duration string
		Settings map[string]string `yaml:",omitempty"`
		Steps    []step            `yaml:",omitempty"`
		Expect   []expectation     `yaml:",omitempty"`
	}
}

type step struct {
	At    string
	Fail  *nodes `yaml:",flow,omitempty"`
	Drain *nodes `yaml:",flow,omitempty"`
}

type nodes struct {
	Node          string  `yaml:",omitempty"`
	Selector      *string `yaml:",omitempty"`
	As            string  `yaml:",omitempty"`
	UncordonAfter string  `yaml:"uncordonAfter,omitempty"`
	GiveUpAfter   string  `yaml:"giveUpAfter,omitempty"`
	MayBlock      bool    `yaml:"mayBlock,omitempty"`
}

type expectation struct {
	Name      string
	Of        scenario.Measure
	Namespace string
	Workload  string `yaml:",omitempty"`
	Selector  string `yaml:",omitempty"`
	AtLeast   int    `yaml:"atLeast,omitempty"`
	AtMost    string `yaml:"atMost,omitempty"`
	From      string
}

const (
	// maintenance is how long a drained node stays away. It is longer than roomWait, so that a lack of room shows.
	maintenance = 90 * time.Second
	// roomWait is how long a pod must have been without a node, which gives an autoscaler time to order one.
	roomWait = time.Minute
)

// scenario returns the file that puts a question, or several about nodes at once. With a finding, it fails for that.
func (o *Options) scenario(questions []*Question, f *Finding, from string) ([]byte, error) {
	q := questions[0]
	s, begin := file{APIVersion: miniplanev1.SchemeGroupVersion.String(), Kind: "Scenario"}, scenario.Format(o.begin())
	s.Metadata.Name, s.Spec.From, s.Spec.Nodes, s.Spec.Duration = q.When, from, o.Nodes, scenario.Format(o.begin()+q.span)
	switch down := string(miniplanev1.FaultDown); q.Topic {
	case zoneLost:
		s.Spec.Steps = []step{{At: begin, Fail: &nodes{Selector: new(corev1.LabelTopologyZone + "=" + q.Name), As: down}}}
	case nodeLost:
		for _, q := range questions {
			s.Spec.Steps = append(s.Spec.Steps, step{At: begin, Fail: &nodes{Node: q.Name, As: down}})
		}
		if len(questions) > 1 { // so that none waits for another's pods to be evicted
			s.Spec.Settings = map[string]string{"node-eviction-rate": strconv.Itoa(len(questions))}
		}
	case drained:
		s.Spec.Steps = []step{{At: begin, Drain: &nodes{
			Selector: new(""), UncordonAfter: scenario.Format(maintenance), GiveUpAfter: scenario.Format(q.patience), MayBlock: f == nil || f.Effect != BlocksDrain,
		}}}
	}
	if f != nil && f.Effect != BlocksDrain {
		e := expectation{Of: scenario.ServingPods, Namespace: f.Namespace, Workload: f.Object(), From: begin}
		if f.Effect == BelowBudget || f.Kind == service {
			e.Workload, e.Selector = "", f.selector
		}
		switch f.Effect {
		case BelowBudget:
			e.Name, e.AtLeast = "the budget "+f.Budget+" is kept", f.Needed
		case NoRoom:
			e.Name, e.Of, e.AtMost = "the pods of "+f.Workload.String()+" find room", scenario.PendingTime, scenario.Format(roomWait/2)
		case NotReplaced:
			e.Name, e.AtLeast, e.From = f.Workload.String()+" gets its pods back", f.had, s.Spec.Duration
		default:
			e.Name, e.AtLeast = f.Workload.String()+" stays up", 1
		}
		s.Spec.Expect = []expectation{e}
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(s)
	return text.Bytes(), err
}

const scenarioHeader = "# Written by miniplane whatif, which found: "

var notInAFileName = regexp.MustCompile(`[^a-zA-Z0-9]+`)

// WriteScenarios puts in a folder, for each finding, a scenario that fails because of it.
func (o *Options) WriteScenarios(report *Report, folder string) error {
	from, err := filepath.Abs(o.Path)
	if err = cmp.Or(err, os.MkdirAll(folder, 0o755)); err != nil {
		return err
	}
	// A relative path keeps working when both are checked in.
	if absolute, err := filepath.Abs(folder); err == nil && !filepath.IsAbs(o.Path) {
		if relative, err := filepath.Rel(absolute, from); err == nil {
			from = relative
		}
	}
	kind, taken := outfile.Kind{Name: "scenario that whatif wrote", Mode: 0o644, Is: outfile.Mentions(scenarioHeader)}, map[string]int{}
	for _, f := range report.Findings {
		const longest = 200
		name := notInAFileName.ReplaceAllString(strings.Join([]string{f.Workload.String(), string(f.Effect), f.question.Topic, f.question.Name}, "-"), "-")
		name = strings.Trim(name[:min(len(name), longest)], "-")
		taken[name]++
		if taken[name] > 1 {
			name += "." + strconv.Itoa(taken[name])
		}
		text, err := o.scenario([]*Question{f.question}, f, from)
		if err != nil {
			return err
		}
		f.Scenario = filepath.Join(folder, name+".yaml")
		err = kind.Write(f.Scenario, func(w io.Writer) error {
			_, err := fmt.Fprintf(w, "%s%s\n%s", scenarioHeader, phrase.Printable(f.Workload.String()+": "+f.What()), text)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
