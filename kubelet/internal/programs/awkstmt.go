package programs

import (
	"io"
	"slices"
)

type awkParser struct {
	*awkMachine
	tokens []awkToken
	// parameters are those of the function that is being read.
	parameters []string
	nesting    int
	// inPrint says that ">" redirects.
	inPrint bool
}

// maxAwkTokens bounds the depth of the functions that a program becomes.
const maxAwkTokens = 20_000

func (p *awkParser) peekAt(ahead int) awkToken {
	if ahead >= len(p.tokens) || p.stopped {
		return awkToken{}
	}
	return p.tokens[ahead]
}

func (p *awkParser) next() awkToken {
	token := p.peekAt(0)
	p.tokens = p.tokens[min(len(p.tokens), 1):]
	return token
}

func (p *awkParser) at(words ...string) bool {
	token := p.peekAt(0)
	return token.kind == 'w' && slices.Contains(words, token.text)
}

func (p *awkParser) take(word string) bool {
	found := p.at(word)
	if found {
		p.next()
	}
	return found
}

func (p *awkParser) skip(words ...string) {
	for p.at(words...) {
		p.next()
	}
}

// unexpected is a Lack, since the real awk has extensions.
func (p *awkParser) unexpected() { p.lack("the awk program at %q", p.peekAt(0).text) }

func (p *awkParser) expect(word string) {
	if !p.take(word) {
		p.unexpected()
	}
}

// deeper counts a level of nesting, until the function that it returns is called.
func (p *awkParser) deeper() func() {
	p.nesting++
	if p.nesting > maxNesting {
		p.lack("an awk program that is nested so deep")
	}
	return func() { p.nesting-- }
}

func (m *awkMachine) parse(tokens []awkToken) {
	if len(tokens) > maxAwkTokens {
		m.lack("an awk program of over %d tokens", maxAwkTokens)
	}
	p := &awkParser{awkMachine: m, tokens: tokens}
	for p.skip("\n", ";"); p.peekAt(0).kind != 0; p.skip("\n", ";") {
		switch {
		case p.take("BEGIN"):
			m.begin = append(m.begin, p.block())
		case p.take("END"):
			m.end = append(m.end, p.block())
		case p.take("function") || p.take("func"):
			p.function()
		default:
			m.rules = append(m.rules, p.rule())
		}
	}
}

func (p *awkParser) rule() *awkRule {
	rule := &awkRule{action: func() { p.print(p.fields[0] + p.setting("ORS")) }}
	if !p.at("{") {
		rule.from = p.expression().get
		if p.take(",") {
			rule.to = p.expression().get
		}
	}
	if p.at("{") {
		rule.action = p.block()
	}
	return rule
}

func (p *awkParser) function() {
	name, before := p.next().text, len(p.tokens)
	p.expect("(")
	for p.peekAt(0).kind == 'v' {
		p.parameters = append(p.parameters, p.next().text)
		p.skip(",", "\n")
	}
	p.expect(")")
	p.skip("\n")
	body := p.block()
	p.functions[name] = &awkFunction{parameters: len(p.parameters), tokens: before - len(p.tokens), body: body}
	p.parameters = nil
}

func (p *awkParser) block() func() {
	var statements []func()
	p.expect("{")
	for p.skip("\n", ";"); !p.take("}") && !p.stopped; p.skip("\n", ";") {
		statements = append(statements, p.statement())
	}
	return func() {
		for _, statement := range statements {
			statement()
		}
	}
}

func (p *awkParser) statement() func() {
	defer p.deeper()()
	p.skip("\n")
	before := len(p.tokens)
	run := p.bareStatement()
	steps := 1 + (before-len(p.tokens))/64
	return func() {
		if p.running() {
			p.Work(steps)
			defer p.settle(p.passing)
			run()
		}
	}
}

func (p *awkParser) condition() func() bool {
	p.expect("(")
	test := p.expression()
	p.expect(")")
	return p.test(test)
}

func (p *awkParser) test(e awkExpr) func() bool {
	return func() bool {
		defer p.settle(p.passing)
		return e.get().holds()
	}
}

func (p *awkParser) bareStatement() func() {
	switch {
	case p.stopped || p.take(";"):
		return func() {}
	case p.at("{"):
		return p.block()
	case p.take("if"):
		return p.ifStatement()
	case p.take("while"):
		return p.loop(p.condition(), p.statement(), func() {})
	case p.take("do"):
		body := p.statement()
		p.skip("\n", ";")
		p.expect("while")
		test := p.condition()
		return func() {
			for p.repeats(body) && test() {
				p.Work(1)
			}
		}
	case p.take("for"):
		return p.forStatement()
	}
	run := p.simpleStatement()
	if !p.atEnd() {
		p.unexpected()
	}
	return run
}

func (p *awkParser) atEnd() bool { return p.at("\n", ";", "}") || p.peekAt(0).kind == 0 }

func (p *awkParser) ifStatement() func() {
	test, then, otherwise := p.condition(), p.statement(), func() {}
	before := p.tokens
	p.skip("\n", ";")
	if p.take("else") {
		otherwise = p.statement()
	} else {
		p.tokens = before
	}
	return func() {
		if test() {
			then()
		} else {
			otherwise()
		}
	}
}

// repeats runs a loop's body, and reports whether the loop goes on.
func (m *awkMachine) repeats(body func()) bool {
	body()
	broken := m.flow == flowBreak
	if broken || m.flow == flowContinue {
		m.flow = flowOn
	}
	return !broken && m.running()
}

func (p *awkParser) loop(test func() bool, body, step func()) func() {
	return func() {
		for test() && p.repeats(body) {
			step()
		}
	}
}

func (p *awkParser) forStatement() func() {
	p.expect("(")
	if p.peekAt(0).kind == 'v' && p.peekAt(1) == (awkToken{'w', "in"}) && p.peekAt(3) == (awkToken{'w', ")"}) {
		name := p.variable(p.next().text)
		p.next()
		array := p.variable(p.next().text)
		p.next()
		body := p.statement()
		return func() {
			for _, key := range p.keys(array()) {
				p.store(name(), awkInput(key))
				if !p.repeats(body) {
					return
				}
			}
		}
	}
	part := func(end string) func() bool {
		defer p.expect(end)
		p.skip("\n")
		if p.at(end) {
			return func() bool { return true }
		}
		return p.test(p.expression())
	}
	start, test, step := part(";"), part(";"), part(")")
	loop := p.loop(test, p.statement(), func() { step() })
	return func() {
		start()
		loop()
	}
}

func (p *awkParser) simpleStatement() func() {
	flow, jumps := map[string]awkFlow{
		"break": flowBreak, "continue": flowContinue, "next": flowNext, "nextfile": flowNext, "return": flowReturn, "exit": flowExit,
	}[p.peekAt(0).text]
	switch {
	case jumps && p.peekAt(0).kind == 'w':
		return p.jump(p.next().text, flow)
	case p.at("print", "printf"):
		return p.printStatement(p.next().text == "printf")
	case p.take("delete"):
		array := p.variable(p.next().text)
		if !p.take("[") {
			return func() { p.empty(array()) }
		}
		key := p.key(p.list("]"))
		return func() { p.deleteItem(array(), key()) }
	}
	e := p.expression()
	return func() { e.get() }
}

func (p *awkParser) jump(word string, flow awkFlow) func() {
	var result func() awkValue
	if !p.atEnd() {
		result = p.expression().get
	}
	return func() {
		switch {
		case word == "nextfile":
			p.main.close()
		case result != nil && flow == flowExit:
			p.exit(result().int() & 255)
		case result != nil:
			p.returned = result()
		}
		p.flow = max(p.flow, flow)
	}
}

// printList reads what follows print, with or without parentheses.
func (p *awkParser) printList() (items []awkExpr) {
	ends := func() bool { return p.atEnd() || p.at(">", ">>", "|") }
	if before := p.tokens; p.take("(") {
		items = p.list(")")
		if ends() {
			return items
		}
		p.tokens, items = before, nil
	}
	p.inPrint = true
	defer func() { p.inPrint = false }()
	for !ends() {
		items = append(items, p.expression())
		if !p.take(",") {
			break
		}
		p.skip("\n")
	}
	return items
}

func (p *awkParser) printStatement(formats bool) func() {
	items, redirection := p.printList(), ""
	var target awkExpr
	if p.at(">", ">>") {
		redirection = p.next().text
		target = p.concatenation()
	}
	if len(items) == 0 {
		items = []awkExpr{{get: func() awkValue { return p.field(0) }}}
	}
	return func() {
		values := evaluate(items)
		var out string
		if formats {
			out = p.format(values).text
		} else {
			out = p.joined(values, p.setting("OFS")) + p.setting("ORS")
		}
		switch {
		case !p.running():
		case redirection == "":
			p.print(out)
		default:
			name := target.get().String()
			s, err := p.stream(name, redirection)
			if err == nil {
				_, err = io.WriteString(s.out, out)
			}
			p.stopped = p.failOn(name, err) || p.stopped
		}
	}
}
