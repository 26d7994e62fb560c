package admission

import (
	"fmt"
	"slices"
	"strings"
)

// entry is one line of the list of plugins.
type entry struct {
	name  string
	build func(Cluster) plugin
	state state
}

// state says whether a plugin runs when no flag names it.
type state int

const (
	onByDefault state = iota
	offByDefault
	alwaysOn
)

// Selection is what --enable-admission-plugins and --disable-admission-plugins say.
type Selection struct{ Enable, Disable []string }

func (s Selection) includes(e entry) bool {
	return slices.Contains(s.Enable, e.name) || e.state != offByDefault && !slices.Contains(s.Disable, e.name)
}

// Check refuses a selection that can't be honoured.
func (s Selection) Check() error {
	for _, name := range s.Enable {
		_, have := find(name)
		switch {
		case slices.Contains(s.Disable, name):
			return fmt.Errorf("the admission plugin %q is in both --enable-admission-plugins and --disable-admission-plugins", name)
		case have:
		case slices.Contains(upstreamPlugins, name):
			return fmt.Errorf("--enable-admission-plugins: miniplane does not have Kubernetes' plugin %q, and so could not enforce it", name)
		default:
			return unknown("--enable-admission-plugins", name)
		}
	}
	for _, name := range s.Disable {
		e, have := find(name)
		switch {
		case have && e.state == alwaysOn:
			return fmt.Errorf("--disable-admission-plugins: the plugin %q is always on", name)
		case !have && !slices.Contains(upstreamPlugins, name):
			return unknown("--disable-admission-plugins", name)
		}
	}
	return nil
}

func find(name string) (entry, bool) {
	for _, e := range plugins {
		if e.name == name {
			return e, true
		}
	}
	return entry{}, false
}

func unknown(flag, name string) error {
	return fmt.Errorf("%s: there is no plugin named %q: choose among %s", flag, name, strings.Join(slices.Concat(OnByDefault(), OffByDefault()), ", "))
}

// Upstream names all the plugins of Kubernetes.
func Upstream() []string { return slices.Clone(upstreamPlugins) }

// OnByDefault names the plugins that can be disabled.
func OnByDefault() []string { return namesOf(onByDefault) }

// OffByDefault names the plugins that run only if they are enabled.
func OffByDefault() []string { return namesOf(offByDefault) }

func namesOf(s state) (names []string) {
	for _, e := range plugins {
		if e.state == s {
			names = append(names, e.name)
		}
	}
	return names
}
