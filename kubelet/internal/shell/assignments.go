package shell

import (
	"maps"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// maxGap is how far past its end an array may be assigned to. Arrays are kept without holes.
const maxGap = 1024

func (s *shell) runAssignment(a *syntax.Assign) {
	name := a.Name.Value
	var v variable
	switch {
	case a.Array != nil:
		v = s.array(a, s.get(name))
	case a.Index != nil:
		v = s.withElement(s.get(name), a.Index, s.literal(a.Value))
	case a.Append:
		v = text(s.get(name).String() + s.literal(a.Value))
	default:
		v = text(s.literal(a.Value))
	}
	if s.flow == onward {
		s.assign(name, v)
	}
}

func (s *shell) array(a *syntax.Assign, old variable) variable {
	v := variable{Set: true, Kind: expand.Indexed, List: []string{}}
	switch {
	case a.Append && old.Kind == expand.String:
		v.List = []string{old.Str}
	case a.Append && old.Kind != expand.Unknown:
		v, v.Set = old, true
	case old.Kind == expand.Associative:
		v = variable{Set: true, Kind: expand.Associative}
	}
	v.List = slices.Clone(v.List)
	for _, element := range a.Array.Elems {
		if element.Index != nil {
			v = s.withElement(v, element.Index, s.literal(element.Value))
		} else if element.Value != nil {
			v.List = append(v.List, s.fields(element.Value)...)
		}
	}
	return v
}

func (s *shell) withElement(v variable, index syntax.ArithmExpr, value string) variable {
	v.Set = true
	s.p.Work(len(v.Map) + len(v.List)/16)
	if key, ok := index.(*syntax.Word); ok && v.Kind == expand.Associative {
		entries := map[string]string{}
		maps.Copy(entries, v.Map)
		entries[s.literal(key)] = value
		v.Map = entries
		return v
	}
	at := s.arithmetic(index)
	if v.Kind == expand.Associative || v.Indexes != nil || at < 0 || at > len(v.List)+maxGap {
		s.lack("such an index of an array")
		return v
	}
	list := make([]string, max(len(v.List), at+1))
	list[0] = v.Str
	copy(list, v.List)
	list[at] = value
	return variable{Set: true, Kind: expand.Indexed, List: list}
}

// declare is export, readonly, local, declare and typeset.
func (s *shell) declare(clause *syntax.DeclClause) (status int) {
	command := clause.Variant.Value
	if s.dialect != bash && command != "export" && command != "readonly" && command != "local" {
		return s.notFound(command)
	}
	if command == "local" && !s.inFunction {
		return s.fail(s.misuseStatus(), "local: not in a function")
	}
	flags := map[string]string{"export": "x", "readonly": "r"}[command]
	local := flags == "" && s.inFunction
	var assignments []*syntax.Assign
	for _, a := range clause.Args {
		if a.Name != nil {
			assignments = append(assignments, a)
			continue
		}
		for _, field := range s.fields(a.Value) {
			name, value, hasValue := strings.Cut(field, "=")
			switch {
			case strings.HasPrefix(field, "-"):
				flags += field[1:]
			case !syntax.ValidName(name):
				s.abort(s.misuseStatus(), "%s: %s: bad variable name", command, name)
			default:
				quoted := &syntax.Word{Parts: []syntax.WordPart{&syntax.SglQuoted{Value: value}}}
				assignments = append(assignments, &syntax.Assign{Name: &syntax.Lit{Value: name}, Naked: !hasValue, Value: quoted})
			}
		}
	}
	has := func(flag string) bool { return strings.Contains(flags, flag) }
	switch {
	case strings.Trim(flags, "xraAgp-") != "":
		return s.lack("%s -%s", command, flags)
	case len(clause.Args) == 0 || has("p"):
		return s.list(command+" ", func(v variable) bool { return v.Set && (v.Exported || !has("x")) && (v.ReadOnly || !has("r")) })
	}
	for _, a := range assignments {
		s.declareOne(a, flags, local && !has("g"))
	}
	return 0
}

func (s *shell) declareOne(a *syntax.Assign, flags string, local bool) {
	name := a.Name.Value
	if local {
		s.hide(name)
		if a.Naked && s.dialect != dash {
			s.assign(name, variable{})
		}
	}
	if strings.Contains(flags, "A") && s.get(name).Kind != expand.Associative {
		s.assign(name, variable{Kind: expand.Associative})
	}
	if !a.Naked {
		s.runAssignment(a)
	}
	v := s.get(name)
	v.Exported, v.ReadOnly = v.Exported || strings.Contains(flags, "x"), v.ReadOnly || strings.Contains(flags, "r")
	s.store(name, v)
}

func unset(s *shell, args []string) (status int) {
	functions := false
	for _, name := range args {
		switch {
		case name == "-f" || name == "-v":
			functions = name == "-f"
		case functions:
			delete(s.functions, name)
		case strings.Contains(name, "["):
			return s.lack("unset of an array's element")
		case s.get(name).ReadOnly:
			status = s.fail(1, "unset: %s: is read only", name)
		default:
			s.store(name, variable{})
		}
	}
	return status
}
