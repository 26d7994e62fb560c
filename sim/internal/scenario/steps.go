package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
	k8syaml "sigs.k8s.io/yaml"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/apiserver"
	"github.com/miniplane/miniplane/internal/manifest"
	"github.com/miniplane/miniplane/internal/model/behaviour"
)

func count(conditions ...bool) int {
	return len(slices.DeleteFunc(conditions, func(holds bool) bool { return !holds }))
}

func (s *Step) complete(at place, duration time.Duration) (err error) {
	s.Where = at.String()
	switch {
	case count(!s.Apply.IsZero(), s.Load != nil, s.Patch != nil, s.Delete != nil, s.Fail != nil, s.Recover != nil, s.Drain != nil, s.Upgrade != nil) != 1:
		err = errors.New("a step needs exactly one of apply, load, patch, delete, fail, recover, drain and upgrade")
	case s.At.Duration > duration:
		err = fmt.Errorf("the step is at %s, after the end", Format(s.At.Duration))
	case s.Load != nil:
		err = s.readLoad(at, duration-s.At.Duration)
	case s.Patch != nil:
		if err = checkObject(s.Patch.Object); err == nil && s.Patch.With.Kind != yaml.MappingNode {
			err = errors.New("a patch needs the fields to change, under with")
		} else if err == nil {
			s.Patch.JSON, err = asJSON(&s.Patch.With)
		}
	case s.Delete != nil:
		err = checkObject(s.Delete.Object)
	case s.Fail != nil:
		s.Fail.As = cmp.Or(s.Fail.As, string(miniplanev1.FaultPartition))
		if err = s.Fail.check(); err == nil && !slices.Contains(behaviour.Faults(), miniplanev1.NodeFault(s.Fail.As)) {
			err = fmt.Errorf("as is %q, and must be one of %v", s.Fail.As, behaviour.Faults())
		}
	case s.Recover != nil:
		err = s.Recover.check()
	case s.Drain != nil:
		err = s.Drain.check()
	case s.Upgrade != nil:
		err = s.Upgrade.complete()
	default:
		return s.readObjects(place{at.path, &s.Apply}, true)
	}
	if err != nil {
		return at.errorf("%w", err)
	}
	return nil
}

func checkObject(object string) error {
	if kind, name, _ := strings.Cut(object, "/"); kind == "" || name == "" || strings.Contains(name, "/") {
		return fmt.Errorf("object is %q, and must be KIND/NAME, such as deployment/shop", object)
	}
	return nil
}

func (n *Nodes) check() error {
	if count(n.Node != "", n.Selector.Selector != nil, n.NodeOf != "") != 1 {
		return errors.New("exactly one of node, selector and nodeOf must say which nodes")
	}
	return nil
}

func (u *Upgrade) complete() error {
	u.MaxSurge = cmp.Or(u.MaxSurge, &Amount{intstr.FromInt32(1)})
	switch {
	case u.NodeGroup == "":
		return errors.New("an upgrade needs a nodeGroup")
	case u.MaxSurge.Of(1)+u.MaxUnavailable.Of(1) == 0:
		return errors.New("maxSurge and maxUnavailable cannot both be 0")
	}
	return nil
}

// kindAndName returns KIND/NAME with the kind in full and in small letters, however a command line may spell it.
func kindAndName(object string) string {
	word, name, _ := strings.Cut(object, "/")
	word, _, _ = strings.Cut(strings.ToLower(word), ".")
	for _, kind := range apiserver.Kinds() {
		if word == kind.Plural || slices.Contains(kind.ShortNames, word) {
			word = strings.ToLower(kind.Kind)
		}
	}
	return word + "/" + name
}

// asJSON converts a part of the file, with the anchors that it refers to filled in.
func asJSON(node *yaml.Node) ([]byte, error) {
	var value any
	if err := node.Decode(&value); err != nil {
		return nil, err
	}
	text, err := yaml.Marshal(value)
	if err != nil {
		return nil, err
	}
	return k8syaml.YAMLToJSON(text)
}

func (s *Step) readObjects(at place, list bool) (err error) {
	var objects []*unstructured.Unstructured
	switch {
	case at.node.Kind == yaml.SequenceNode && list:
		for i := range at.node.Content {
			err = errors.Join(err, s.readObjects(at.at(i), false))
		}
		return err
	case at.node.Kind == yaml.ScalarNode && at.node.Value != "":
		objects, err = manifest.Load(at.beside(at.node.Value))
	default:
		var text []byte
		if text, err = asJSON(at.node); err == nil {
			objects, err = manifest.Parse(text)
		}
	}
	s.Objects = append(s.Objects, objects...)
	if err == nil && len(objects) == 0 {
		err = errors.New("there is nothing to apply")
	}
	if err != nil {
		return at.errorf("%w", err)
	}
	return nil
}
