package scenario

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	k8syaml "sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/runtime/kube"
	"github.com/miniplane/miniplane/sim/internal/history"
)

// Load makes a Load from a file of history.
type Load struct {
	Name        string             `yaml:"name"`
	Namespace   string             `yaml:"namespace"`
	Selector    Selector           `yaml:"selector"`
	History     string             `yaml:"history"`
	Columns     map[string]string  `yaml:"columns"`
	Scale       map[string]float64 `yaml:"scale"`
	Counter     map[string]bool    `yaml:"counter"`
	Times       string             `yaml:"times"`
	RepeatEvery Duration           `yaml:"repeatEvery"`
	// Understood says in a few lines how the history was read.
	Understood []string `yaml:"-"`
}

func (s *Step) readLoad(at place, span time.Duration) error {
	load := *s.Load
	load.History = at.beside(load.History)
	text, err := load.Manifest(span)
	if err != nil {
		if strings.Contains(err.Error(), " --") {
			return fmt.Errorf("%w (a load step has these flags as the fields columns, scale, counter and times)", err)
		}
		return err
	}
	s.Load.Understood = load.Understood
	s.Objects, err = manifest.Parse(text)
	return err
}

// Manifest reads the history, or its first span, and returns the Load as YAML. It sets Understood.
func (l *Load) Manifest(span time.Duration) ([]byte, error) {
	if l.Name == "" || l.Selector.Selector == nil || l.History == "" {
		return nil, errors.New("a load needs a name, a selector and a history")
	}
	load := miniplanev1.Load{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: l.Name}}
	load.SetGroupVersionKind(kube.Loads.GVK())
	var err error
	if load.Spec.Selector, err = metav1.ParseToLabelSelector(l.Selector.String()); err != nil {
		return nil, err
	}
	if l.RepeatEvery.Duration > 0 {
		load.Spec.RepeatEvery, span = &metav1.Duration{Duration: l.RepeatEvery.Duration}, l.RepeatEvery.Duration
	}
	h, err := history.Read(l.History, history.Options{Columns: l.Columns, Scale: l.Scale, Counter: l.Counter, Times: l.Times, Span: span})
	if err != nil {
		return nil, err
	}
	load.Spec.Points, l.Understood = h.Points, h.Understood
	if l.RepeatEvery.Duration > 0 {
		load.Spec.Points = slices.DeleteFunc(load.Spec.Points, func(p miniplanev1.LoadPoint) bool { return p.At.Duration > span })
	}
	return k8syaml.Marshal(load)
}
