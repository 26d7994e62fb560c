package scenario

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/miniplane/miniplane/plane"
)

const maxVariants = 16

// Options returns what settings come to.
func Options(settings map[string]string) (*plane.PartOptions, error) {
	o, flags := &plane.PartOptions{}, pflag.NewFlagSet("settings", pflag.ContinueOnError)
	o.Scheduler.AddFlags(flags)
	o.Controllers.AddFlags(flags)
	flags.StringVar(&o.Enabled, "controllers", "", "")
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if flags.Lookup(name) == nil || strings.HasSuffix(name, "-listen") {
			return nil, fmt.Errorf("unknown setting %q: settings are the flags of the scheduler and the controllers, without their dashes", name)
		}
		if err := flags.Set(name, settings[name]); err != nil {
			return nil, err
		}
	}
	o.Controllers.DNSListen = "127.0.0.1:0"
	_, err := plane.ParseSelection(o.Enabled)
	return o, err
}

func (s *Spec) checkSettings(at place) (err error) {
	for _, name := range slices.Sorted(maps.Keys(s.Settings)) {
		if _, bad := Options(map[string]string{name: s.Settings[name]}); bad != nil {
			err = errors.Join(err, at.in("settings").in(name).errorf("%w", bad))
		}
	}
	if s.Compare != nil {
		if bad := s.Compare.Check(); bad != nil {
			err = errors.Join(err, at.in("compare").errorf("%w", bad))
		}
	}
	return err
}

// Check reports what is wrong with a comparison.
func (c *Comparison) Check() error {
	if len(c.Values) == 0 || len(c.Values) > maxVariants {
		return fmt.Errorf("a comparison needs a setting and from 1 to %d values", maxVariants)
	}
	for _, value := range c.Values {
		if _, err := Options(map[string]string{c.Setting: value}); err != nil {
			return err
		}
	}
	return nil
}

// Variants returns the scenario once for each value that it compares.
func (s *Scenario) Variants() []*Scenario {
	c := s.Spec.Compare
	if c == nil {
		return []*Scenario{s}
	}
	var all []*Scenario
	for _, value := range c.Values {
		variant := *s
		variant.Metadata.Name += " (" + c.Setting + "=" + value + ")"
		variant.Spec.Settings = map[string]string{}
		maps.Copy(variant.Spec.Settings, s.Spec.Settings)
		variant.Spec.Settings[c.Setting] = value
		all = append(all, &variant)
	}
	return all
}
