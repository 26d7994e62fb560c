package programs

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// An awkBuiltin is a function that takes at least so many arguments.
type awkBuiltin struct {
	least int
	run   func(args []awkExpr) awkValue
}

func (p *awkParser) call(name string) awkExpr {
	var args []awkExpr
	if p.take("(") {
		args = p.list(")")
	}
	builtin := p.builtin(name)
	if builtin == nil {
		return computed(func() awkValue { return p.invoke(name, args) })
	}
	if len(args) < builtin.least {
		p.fatalf("too few arguments for %s", name)
	}
	if name == "length" && len(args) == 0 || (name == "sub" || name == "gsub") && len(args) == 2 {
		args = append(args, p.fieldAt(constant(awkValue{})))
	}
	return computed(func() awkValue { return builtin.run(args) })
}

func (m *awkMachine) invoke(name string, args []awkExpr) awkValue {
	function := m.functions[name]
	if function == nil {
		m.lack("the function %s of awk", name)
	}
	if !m.running() {
		return awkValue{}
	}
	stack := 2048 + 512*function.tokens
	m.Hold(stack)
	m.Work(1 + function.tokens/64)
	locals, own := make([]*awkCell, function.parameters), []*awkCell(nil)
	for i := range locals {
		locals[i] = &awkCell{}
		if i < len(args) && args[i].cell != nil && args[i].cell().value == (awkValue{}) {
			// It may be an array, or become one.
			array := args[i].cell()
			if array.items == nil {
				array.items = map[string]*awkCell{}
			}
			locals[i].items = array.items
			continue
		}
		own = append(own, locals[i])
		if i < len(args) {
			m.store(locals[i], args[i].get())
		}
	}
	outer := m.locals
	m.locals, m.returned = locals, awkValue{}
	function.body()
	result := m.returned
	m.locals, m.returned = outer, awkValue{}
	if m.flow == flowReturn {
		m.flow = flowOn
	}
	m.pass(len(result.text))
	for _, cell := range locals {
		m.store(cell, awkValue{})
	}
	for _, cell := range own {
		m.empty(cell)
	}
	m.Hold(-stack)
	return result
}

func (m *awkMachine) builtin(name string) *awkBuiltin {
	plain := func(least int, run func(args []awkValue) awkValue) *awkBuiltin {
		return &awkBuiltin{least, func(args []awkExpr) awkValue { return run(evaluate(args)) }}
	}
	if f := map[string]func(float64) float64{"int": math.Trunc, "sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "sin": math.Sin, "cos": math.Cos}[name]; f != nil {
		return plain(1, func(args []awkValue) awkValue { return awkNumber(f(args[0].float())) })
	}
	switch name {
	case "tolower", "toupper":
		convert := map[string]func(string) string{"tolower": strings.ToLower, "toupper": strings.ToUpper}[name]
		return plain(1, func(args []awkValue) awkValue {
			m.pass(len(args[0].text))
			return awkText(convert(args[0].String()))
		})
	case "index":
		return plain(2, func(args []awkValue) awkValue {
			return awkNumber(strings.Index(args[0].String(), args[1].String()) + 1)
		})
	case "substr":
		return plain(2, substr)
	case "sprintf":
		return plain(1, m.format)
	case "close":
		return plain(1, func(args []awkValue) awkValue { return awkNumber(m.closeStream(args[0].String())) })
	case "fflush":
		return plain(0, func([]awkValue) awkValue { return awkNumber(0) })
	case "systime":
		return plain(0, func([]awkValue) awkValue { return awkNumber(float64(m.Now().Unix())) })
	case "strftime":
		return plain(1, func(args []awkValue) awkValue {
			at := m.Now()
			if len(args) > 1 {
				at = time.Unix(int64(args[1].int()), 0)
			}
			formatted := m.strftime(args[0].String(), at.UTC())
			m.pass(len(formatted))
			return awkText(formatted)
		})
	case "system":
		return plain(1, func(args []awkValue) awkValue {
			return awkNumber(m.child([]string{"/bin/sh", "-c", args[0].String()}, nil).Run())
		})
	case "srand":
		return plain(0, m.srand)
	case "rand":
		return plain(0, func([]awkValue) awkValue { return awkNumber(float64(m.random.Uint64()>>11) / (1 << 53)) })
	case "length":
		return &awkBuiltin{0, func(args []awkExpr) awkValue {
			if args[0].cell != nil && len(args[0].cell().items) > 0 {
				return awkNumber(len(args[0].cell().items))
			}
			return awkNumber(len(args[0].get().String()))
		}}
	case "split":
		return &awkBuiltin{2, m.splitInto}
	case "match":
		return &awkBuiltin{2, m.match}
	case "sub", "gsub":
		return &awkBuiltin{2, func(args []awkExpr) awkValue { return m.replaceIn(args, name == "gsub") }}
	}
	return nil
}

func (m *awkMachine) srand(args []awkValue) awkValue {
	if len(args) == 0 {
		args = []awkValue{awkNumber(float64(m.Now().Unix()))}
	}
	old := m.seed
	m.seed = args[0].int()
	m.random.Seed(uint64(m.seed), 0)
	return awkNumber(old)
}

func substr(args []awkValue) awkValue {
	whole := args[0].String()
	start, end := max(args[1].int()-1, 0), len(whole)
	if len(args) > 2 {
		end = min(start+args[2].int(), end)
	}
	if start >= end {
		return awkText("")
	}
	return awkText(whole[start:end])
}

func (m *awkMachine) splitInto(args []awkExpr) awkValue {
	whole, separator := args[0].get().String(), m.setting("FS")
	if len(args) > 2 {
		separator = args[2].regular()
		if args[2].source != nil {
			separator = "(" + separator + ")"
		}
	}
	if args[1].cell == nil {
		m.fatalf("split needs an array")
		return awkValue{}
	}
	array, pieces := args[1].cell(), m.splitBy(whole, separator)
	m.empty(array)
	for i, piece := range pieces {
		m.store(m.item(array, strconv.Itoa(i+1)), awkInput(piece))
	}
	return awkNumber(len(pieces))
}

func (m *awkMachine) match(args []awkExpr) awkValue {
	if len(args) > 2 {
		m.lack("match with an array in awk")
	}
	whole, start, length := args[0].get().String(), 0, -1
	if re := m.pattern(args[1].regular()); re != nil {
		if bounds := re.find(whole, 0); bounds != nil {
			start, length = bounds[0]+1, bounds[1]-bounds[0]
		}
	}
	m.store(m.global("RSTART"), awkNumber(start))
	m.store(m.global("RLENGTH"), awkNumber(length))
	return awkNumber(start)
}

func (m *awkMachine) replaceIn(args []awkExpr, all bool) awkValue {
	re, replacement := m.pattern(args[0].regular()), args[1].get().String()
	if re == nil || args[2].place == nil {
		return awkNumber(0)
	}
	place := args[2].place()
	whole, out, copied, count := place.value.String(), text{c: m.command}, 0, 0
	for bounds := range re.all(whole) {
		out.add(whole[copied:bounds[0]])
		m.Work(len(replacement) / 64)
		for i := 0; i < len(replacement); i++ {
			if rest := replacement[i:]; rest[0] == '&' {
				out.add(whole[bounds[0]:bounds[1]])
				continue
			} else if strings.HasPrefix(rest, `\&`) || strings.HasPrefix(rest, `\\`) {
				i++
			}
			out.add(replacement[i : i+1])
		}
		copied, count = bounds[1], count+1
		if !all {
			break
		}
	}
	if count > 0 {
		out.add(whole[copied:])
		place.set(m.made(&out))
	}
	return awkNumber(count)
}

// format is sprintf.
func (m *awkMachine) format(args []awkValue) awkValue {
	format, out := args[0].String(), text{c: m.command}
	next := func() (v awkValue) {
		if len(args) > 1 {
			v, args = args[1], args[1:]
		}
		return v
	}
	for !m.stopped {
		before, after, found := strings.Cut(format, "%")
		out.add(before)
		rest := strings.TrimLeft(after, "-+ #0123456789.*")
		if !found || rest == "" {
			break
		}
		m.Work(1)
		spec := "%" + after[:len(after)-len(rest)]
		for range min(strings.Count(spec, "*"), 2) {
			spec = strings.Replace(spec, "*", strconv.Itoa(next().int()), 1)
		}
		switch verb := rest[:1]; verb {
		case "%":
			out.add("%")
		case "s":
			out.add(fmt.Sprintf(spec+"s", next().String()))
		case "c":
			v := next()
			if !v.onlyText {
				v.text = string([]byte{byte(v.int())})
			}
			out.add(fmt.Sprintf(spec+"s", v.text[:min(len(v.text), 1)]))
		case "d", "i", "u", "o", "x", "X":
			out.add(fmt.Sprintf(spec+strings.NewReplacer("i", "d", "u", "d").Replace(verb), int64(next().float())))
		case "e", "E", "f", "F", "g", "G":
			if !strings.Contains(spec, ".") {
				spec += ".6"
			}
			out.add(fmt.Sprintf(spec+verb, next().float()))
		default:
			m.lack("%s%s in a format of awk", spec, verb)
		}
		format = rest[1:]
	}
	return m.made(&out)
}
