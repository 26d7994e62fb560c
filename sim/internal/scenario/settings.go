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
		if bad := s.Compare.check(); bad != nil {
			err = errors.Join(err, at.in("compare").errorf("%w", bad))
		}
	}
	return err
}
