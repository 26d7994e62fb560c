package scenario

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"go.yaml.in/yaml/v3"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/internal/manifest"
)

const (
	maxFile = 3 << 20
	// A report has about wantedSamples moments unless the file says otherwise, and never over maxSamples.
	wantedSamples, maxSamples = 1440, 100_000
)

// Read returns the scenarios of a file, with the files that they name read too.
func Read(path string) ([]*Scenario, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if err != nil {
		return nil, err
	} else if len(data) > maxFile {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, maxFile>>20)
	}
	return Parse(path, data)
}

// Parse is Read for a text that stands at a path.
func Parse(path string, data []byte) (all []*Scenario, err error) {
	if data, err = manifest.Text(data); err != nil {
		return nil, err
	}
	// One decoder fills the types and refuses unknown fields; the other keeps the lines.
	typed, lined := yaml.NewDecoder(bytes.NewReader(data)), yaml.NewDecoder(bytes.NewReader(data))
	typed.KnownFields(true)
	for {
		var root yaml.Node
		if err := lined.Decode(&root); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, explain(path, err)
		}
		s, at := &Scenario{}, place{path, root.Content[0]}
		err := typed.Decode(s)
		switch {
		case at.node.Tag == "!!null":
			continue
		case at.in("kind").node.Value != "Scenario" && s.Spec.Duration.Duration == 0:
			return nil, at.in("kind").errorf("this is no Scenario: apply other objects in a step")
		case err != nil:
			return nil, explain(path, err)
		}
		if err := s.complete(at); err != nil {
			return nil, err
		}
		all = append(all, s)
	}
	if all == nil {
		return nil, fmt.Errorf("%s has no Scenario", path)
	}
	return all, nil
}

var (
	lineNumber   = regexp.MustCompile(`^(?:yaml: )?line (\d+): `)
	unknownField = regexp.MustCompile(`field (.*) not found in type .*`)
	wrongType    = regexp.MustCompile(`cannot unmarshal (\S+)(.*) into .*`)
)

// explain puts the decoder's complaints in the user's terms, each as FILE:LINE: CAUSE.
func explain(path string, err error) error {
	complaints := []string{err.Error()}
	if mismatch := (*yaml.TypeError)(nil); errors.As(err, &mismatch) {
		complaints = mismatch.Errors
	}
	var errs []error
	const most = 20
	for _, text := range complaints[:min(len(complaints), most)] {
		text = wrongType.ReplaceAllString(unknownField.ReplaceAllString(text, `unknown field "$1"`), "the value$2 has the wrong form for its field")
		errs = append(errs, errors.New(path+":"+lineNumber.ReplaceAllString(text, "$1: ")))
	}
	if len(complaints) > most {
		errs = append(errs, fmt.Errorf("%s: and %d more", path, len(complaints)-most))
	}
	return errors.Join(errs...)
}

// A place is a spot in a file.
type place struct {
	path string
	node *yaml.Node
}

// in goes to a field, and at to an item. Where there is none, they stay.
func (p place) in(field string) place {
	for i := 0; p.node.Kind == yaml.MappingNode && i+1 < len(p.node.Content); i += 2 {
		if p.node.Content[i].Value == field {
			return place{p.path, p.node.Content[i+1]}
		}
	}
	return p
}

func (p place) at(index int) place {
	if p.node.Kind == yaml.SequenceNode && index < len(p.node.Content) {
		return place{p.path, p.node.Content[index]}
	}
	return p
}

func (p place) String() string { return fmt.Sprintf("%s:%d", p.path, p.node.Line) }

func (p place) errorf(format string, args ...any) error {
	return fmt.Errorf("%s: %w", p, fmt.Errorf(format, args...))
}

// beside returns a path that the file names.
func (p place) beside(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(filepath.Dir(p.path), name)
}

// complete checks a scenario, and fills in its defaults.
func (s *Scenario) complete(root place) error {
	spec, at := &s.Spec, root.in("spec")
	s.Metadata.Name = cmp.Or(s.Metadata.Name, strings.TrimSuffix(filepath.Base(root.path), filepath.Ext(root.path)))
	s.at, spec.Seed = at, cmp.Or(spec.Seed, 1)
	spec.SampleEvery.Duration = cmp.Or(spec.SampleEvery.Duration, max((spec.Duration.Duration/wantedSamples).Round(10*time.Second), 10*time.Second))
	switch {
	case s.Kind != "Scenario" || s.APIVersion != miniplanev1.SchemeGroupVersion.String():
		return root.errorf("apiVersion must be %s, and kind Scenario", miniplanev1.SchemeGroupVersion)
	case strings.ContainsFunc(s.Metadata.Name, unicode.IsControl):
		return root.in("metadata").errorf("the name must be one line of text")
	case spec.Duration.Duration == 0:
		return at.errorf("spec.duration is required")
	case spec.Nodes != nil && (*spec.Nodes < 0 || *spec.Nodes > miniplanev1.MaxNodes):
		return at.in("nodes").errorf("nodes must be from 0 to %d", miniplanev1.MaxNodes)
	case spec.Duration.Duration/spec.SampleEvery.Duration > maxSamples:
		return at.in("sampleEvery").errorf("sampleEvery gives more than the limit of %d samples", maxSamples)
	}
	errs := []error{spec.checkSettings(at)}
	for i := range spec.Steps {
		errs = append(errs, spec.Steps[i].complete(at.in("steps").at(i), spec.Duration.Duration))
	}
	slices.SortStableFunc(spec.Steps, func(a, b Step) int { return cmp.Compare(a.At.Duration, b.At.Duration) })
	for i := range spec.Expect {
		errs = append(errs, spec.Expect[i].complete(at.in("expect").at(i), spec.Duration))
	}
	return errors.Join(errs...)
}
