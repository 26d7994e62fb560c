package programs

import (
	"cmp"
	"math"
	"slices"
	"strings"
)

// An awkExpr is an expression.
type awkExpr struct {
	get func() awkValue
	// place is set if it can be assigned to. It works out a field's number or an item's key once.
	place func() awkPlace
	// cell is set for a plain name, which may be an array's.
	cell func() *awkCell
	// source is set for a regular expression.
	source *string
}

type awkPlace struct {
	value awkValue
	set   func(awkValue)
}

func computed(get func() awkValue) awkExpr { return awkExpr{get: get} }

func constant(v awkValue) awkExpr { return computed(func() awkValue { return v }) }

func assignable(place func() awkPlace) awkExpr {
	return awkExpr{place: place, get: func() awkValue { return place().value }}
}

func evaluate(items []awkExpr) []awkValue {
	values := make([]awkValue, len(items))
	for i, item := range items {
		values[i] = item.get()
	}
	return values
}

func (m *awkMachine) joined(values []awkValue, between string) string {
	out := text{c: m.command}
	for i, v := range values {
		if i > 0 {
			out.add(between)
		}
		out.add(v.String())
	}
	return m.made(&out).text
}

// regular returns an expression's value as the source of a regular expression.
func (e awkExpr) regular() string {
	if e.source != nil {
		return *e.source
	}
	return e.get().String()
}

func (m *awkMachine) matches(text, source string) bool {
	re := m.pattern(source)
	return re != nil && re.matches(text)
}

// list reads expressions up to a closing bracket.
func (p *awkParser) list(end string) (items []awkExpr) {
	outer := p.inPrint
	p.inPrint = false
	for !p.at(end) && !p.stopped {
		items = append(items, p.expression())
		p.skip("\n")
		if !p.take(",") {
			break
		}
		p.skip("\n")
	}
	p.expect(end)
	p.inPrint = outer
	return items
}

func (p *awkParser) key(items []awkExpr) func() string {
	return func() string { return p.joined(evaluate(items), p.setting("SUBSEP")) }
}

func (p *awkParser) variable(name string) func() *awkCell {
	if at := slices.Index(p.parameters, name); at >= 0 {
		return func() *awkCell { return p.locals[at] }
	}
	if name == "OFMT" || name == "CONVFMT" || name == "IGNORECASE" {
		p.lack("%s in awk", name)
	}
	cell := p.global(name)
	return func() *awkCell { return cell }
}

func (p *awkParser) expression() awkExpr {
	defer p.deeper()()
	test := p.logical("||", func() awkExpr { return p.logical("&&", p.comparison) })
	if !p.take("?") {
		return test
	}
	p.skip("\n")
	then := p.expression()
	p.skip("\n")
	p.expect(":")
	p.skip("\n")
	otherwise := p.expression()
	return computed(func() awkValue {
		if test.get().holds() {
			return then.get()
		}
		return otherwise.get()
	})
}

func (p *awkParser) logical(operator string, operand func() awkExpr) awkExpr {
	e := operand()
	for p.take(operator) {
		p.skip("\n")
		left, right, decides := e, operand(), operator == "||"
		e = computed(func() awkValue {
			if left.get().holds() == decides {
				return awkBool(decides)
			}
			return awkBool(right.get().holds())
		})
	}
	return e
}

func (p *awkParser) comparison() awkExpr {
	e := p.concatenation()
	for p.at("<", "<=", "==", "!=", ">=", "~", "!~", "in") || p.at(">") && !p.inPrint {
		left, operator := e, p.next().text
		if operator == "in" {
			e = p.membership([]awkExpr{left})
			continue
		}
		right := p.concatenation()
		e = computed(func() awkValue {
			a := left.get()
			if strings.HasSuffix(operator, "~") {
				return awkBool(p.matches(a.String(), right.regular()) == (operator == "~"))
			}
			b := right.get()
			if a.onlyText || b.onlyText {
				p.Work(len(a.text) / 4096)
				return awkBool(holds(operator, cmp.Compare(a.String(), b.String())))
			}
			return awkBool(holds(operator, cmp.Compare(a.number, b.number)))
		})
	}
	return e
}

func (p *awkParser) membership(items []awkExpr) awkExpr {
	key, array := p.key(items), p.variable(p.next().text)
	return computed(func() awkValue { return awkBool(array().items[key()] != nil) })
}

func (p *awkParser) concatenation() awkExpr {
	sum := func() awkExpr {
		return p.arithmetic("+ -", func() awkExpr { return p.arithmetic("* / %", p.unary) })
	}
	items := []awkExpr{sum()}
	for kind := p.peekAt(0).kind; kind != 0 && kind != 'w' || p.at("$", "(", "++", "--"); kind = p.peekAt(0).kind {
		items = append(items, sum())
	}
	if len(items) == 1 {
		return items[0]
	}
	return computed(func() awkValue { return awkText(p.joined(evaluate(items), "")) })
}

func (p *awkParser) arithmetic(operators string, operand func() awkExpr) awkExpr {
	e := operand()
	for p.at(strings.Fields(operators)...) {
		left, operator, right := e, p.next().text, operand()
		e = computed(func() awkValue { return p.calculate(left.get(), operator[0], right.get()) })
	}
	return e
}

func (m *awkMachine) calculate(left awkValue, operator byte, right awkValue) awkValue {
	a, b := left.float(), right.float()
	if b == 0 && (operator == '/' || operator == '%') {
		m.fatalf("Division by zero")
	}
	switch operator {
	case '+':
		return awkNumber(a + b)
	case '-':
		return awkNumber(a - b)
	case '*':
		return awkNumber(a * b)
	case '/':
		return awkNumber(a / b)
	case '%':
		return awkNumber(math.Mod(a, b))
	}
	return awkNumber(math.Pow(a, b))
}

func (p *awkParser) unary() awkExpr {
	defer p.deeper()()
	if p.at("!", "-", "+") {
		operator, operand := p.next().text, p.unary()
		return computed(func() awkValue {
			if operator == "!" {
				return awkBool(!operand.get().holds())
			}
			return p.calculate(awkValue{}, operator[0], operand.get())
		})
	}
	base := p.assignment()
	if !p.take("^") {
		return base
	}
	exponent := p.unary()
	return computed(func() awkValue { return p.calculate(base.get(), '^', exponent.get()) })
}

// assignment reads an operand, with whatever changes it.
func (p *awkParser) assignment() awkExpr {
	target := p.primary()
	switch {
	case target.place == nil:
	case p.at("++", "--"):
		return p.update(target, p.next().text[0], constant(awkNumber(1)), true)
	case p.at("=", "+=", "-=", "*=", "/=", "%=", "^="):
		operator := p.next().text[0]
		p.skip("\n")
		return p.update(target, operator, p.expression(), false)
	}
	return target
}

func (p *awkParser) update(target awkExpr, operator byte, by awkExpr, givesOld bool) awkExpr {
	if target.place == nil {
		p.unexpected()
	}
	return computed(func() awkValue {
		result := by.get()
		place := target.place()
		if operator != '=' {
			result = p.calculate(place.value, operator, result)
		}
		place.set(result)
		if givesOld {
			return awkNumber(place.value.float())
		}
		return result
	})
}

func (p *awkParser) primary() awkExpr {
	defer p.deeper()()
	switch token := p.peekAt(0); {
	case token.kind == 'n':
		return constant(awkNumber(awkText(p.next().text).float()))
	case token.kind == '"':
		return constant(awkText(p.next().text))
	case token.kind == '/':
		p.pattern(p.next().text)
		return awkExpr{source: &token.text, get: func() awkValue { return awkBool(p.matches(p.fields[0], token.text)) }}
	case token.kind == 'f' || token.kind == 'v' && p.builtin(token.text) != nil:
		return p.call(p.next().text)
	case token.kind == 'v':
		return p.named(p.next().text)
	case p.take("$"):
		return p.fieldAt(p.primary())
	case p.at("++", "--"):
		operator := p.next().text[0]
		return p.update(p.primary(), operator, constant(awkNumber(1)), false)
	case p.take("getline"):
		return p.getline()
	case p.take("("):
		items := p.list(")")
		if len(items) == 1 {
			return computed(items[0].get)
		}
		p.expect("in")
		return p.membership(items)
	}
	p.unexpected()
	return constant(awkValue{})
}

func (p *awkParser) fieldAt(number awkExpr) awkExpr {
	return assignable(func() awkPlace {
		n := number.get().int()
		v := p.field(n)
		p.Work(len(v.text) / 1024)
		return awkPlace{v, func(v awkValue) { p.setField(n, v.String()) }}
	})
}

func (p *awkParser) named(name string) awkExpr {
	if name == "NF" {
		return assignable(func() awkPlace {
			return awkPlace{awkNumber(len(p.fields) - 1), func(v awkValue) { p.resize(v.int()) }}
		})
	}
	placeOf := func(cell *awkCell) awkPlace {
		p.Work(len(cell.value.text) / 1024)
		return awkPlace{cell.value, func(v awkValue) { p.store(cell, v) }}
	}
	cell := p.variable(name)
	if p.take("[") {
		key := p.key(p.list("]"))
		return assignable(func() awkPlace { return placeOf(p.item(cell(), key())) })
	}
	e := assignable(func() awkPlace { return placeOf(cell()) })
	e.cell = cell
	return e
}

func (p *awkParser) getline() awkExpr {
	target := p.fieldAt(constant(awkValue{}))
	if p.peekAt(0).kind == 'v' || p.at("$") {
		target = p.primary()
	}
	if target.place == nil {
		p.unexpected()
	}
	var file awkExpr
	if p.take("<") {
		file = p.primary()
	}
	return computed(func() awkValue {
		read := p.nextRecord
		if file.get != nil {
			s, err := p.stream(file.get().String(), "<")
			if err != nil {
				return awkNumber(-1)
			}
			read = func() (string, bool) { return p.readRecord(s) }
		}
		record, ok := read()
		if ok {
			target.place().set(awkInput(record))
		}
		return awkBool(ok)
	})
}
