package programs

import (
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
)

// An awkValue is a number, a string, or a string from the input that looks like a number. The zero value is both 0 and "".
type awkValue struct {
	text                 string
	number               float64
	onlyText, onlyNumber bool
}

func awkText(text string) awkValue { return awkValue{text: text, onlyText: true} }
func awkNumber[N int | float64](n N) awkValue {
	return awkValue{number: float64(n), onlyNumber: true}
}

func awkBool(holds bool) awkValue {
	if holds {
		return awkNumber(1)
	}
	return awkNumber(0)
}

func awkInput(text string) awkValue {
	n, rest := leadingNumber(text)
	return awkValue{text: text, number: n, onlyText: strings.TrimSpace(rest) != "" || strings.TrimSpace(text) == ""}
}

func (v awkValue) float() float64 {
	if v.onlyText {
		v.number, _ = leadingNumber(v.text)
	}
	return v.number
}

// int is bounded, so that sums of it don't overflow.
func (v awkValue) int() int {
	if n := v.float(); !math.IsNaN(n) {
		return int(max(min(n, 1<<40), -1<<40))
	}
	return 0
}

func (v awkValue) String() string {
	switch {
	case !v.onlyNumber:
		return v.text
	case v.number == math.Trunc(v.number) && math.Abs(v.number) < 1e18:
		return strconv.FormatInt(int64(v.number), 10)
	}
	return strconv.FormatFloat(v.number, 'g', 6, 64)
}

func (v awkValue) holds() bool { return v.onlyText && v.text != "" || !v.onlyText && v.number != 0 }

// An awkCell is a variable or an array's item.
type awkCell struct {
	value awkValue
	items map[string]*awkCell
}

// An awkFlow says how a statement has ended.
type awkFlow uint8

const (
	flowOn awkFlow = iota
	flowBreak
	flowContinue
	flowReturn
	flowNext
	flowExit
)

type awkRule struct {
	from, to func() awkValue
	inRange  bool
	action   func()
}

type awkFunction struct {
	parameters, tokens int
	body               func()
}

// An awkMachine runs a program, which the parser turns into functions.
type awkMachine struct {
	*command
	begin, end []func()
	rules      []*awkRule
	functions  map[string]*awkFunction
	globals    map[string]*awkCell
	locals     []*awkCell
	flow       awkFlow
	returned   awkValue

	// fields has the record first.
	fields []string
	// argument is the place in ARGV of the file that is being read.
	argument int
	readFile bool
	main     awkStream
	streams  map[string]*awkStream
	patterns map[string]*pattern
	// passing is the memory of the strings that the present statement has made.
	passing, fieldBytes int
	seed                int
	random              rand.PCG
}

// An awkStream is a file that is read or written.
type awkStream struct {
	file  io.Closer
	lines *lineReader
	out   io.Writer
}

func (s *awkStream) close() {
	if s.file != nil {
		s.file.Close()
	}
	*s = awkStream{}
}

func awk(c *command) {
	c.failure = pick(c, 1, 2)
	source := ""
	for _, name := range c.values("f") {
		text, ok := c.readFile(name)
		source, c.stopped = source+text+"\n", c.stopped || !ok
	}
	if !c.has("f") && c.needs(1, -1) {
		source, c.operands = c.operands[0], c.operands[1:]
	}
	m := &awkMachine{
		command: c, fields: []string{""}, functions: map[string]*awkFunction{}, globals: map[string]*awkCell{},
		streams: map[string]*awkStream{}, patterns: map[string]*pattern{},
	}
	defer func() {
		m.main.close()
		for _, s := range m.streams {
			s.close()
		}
	}()
	m.setUp()
	m.parse(c.lexAwk(source))
	m.run()
}

func (m *awkMachine) setUp() {
	for _, usual := range []option{{"FS", unescape(m.value("F", " "))}, {"OFS", " "}, {"RS", "\n"}, {"ORS", "\n"}, {"SUBSEP", "\x1c"}} {
		m.global(usual.name).value = awkText(usual.value)
	}
	m.global("NR").value, m.global("ARGC").value = awkNumber(0), awkNumber(len(m.operands)+1)
	for i, arg := range append([]string{"awk"}, m.operands...) {
		m.store(m.item(m.global("ARGV"), strconv.Itoa(i)), awkInput(arg))
	}
	for _, entry := range m.Env {
		name, value, _ := strings.Cut(entry, "=")
		m.store(m.item(m.global("ENVIRON"), name), awkInput(value))
	}
	for _, assignment := range m.values("v") {
		if !m.assign(assignment) {
			m.fatalf("invalid assignment '%s'", assignment)
		}
	}
}

func (m *awkMachine) assign(text string) (ok bool) {
	name, value, ok := strings.Cut(text, "=")
	if !ok || name == "" || nameLength(name) != len(name) {
		return false
	}
	m.store(m.global(name), awkInput(unescape(value)))
	return true
}

// running reports whether the statement that follows is to run.
func (m *awkMachine) running() bool { return m.flow == flowOn && !m.stopped }

func (m *awkMachine) run() {
	for _, action := range m.begin {
		action()
	}
	for len(m.rules)+len(m.end) > 0 && m.flow != flowExit && !m.stopped {
		record, ok := m.nextRecord()
		if !ok {
			break
		}
		m.flow = flowOn
		m.setField(0, record)
		for _, rule := range m.rules {
			if m.running() && m.selects(rule) {
				rule.action()
			}
		}
		m.settle(0)
	}
	m.flow = flowOn
	for _, action := range m.end {
		action()
	}
}

func (m *awkMachine) selects(rule *awkRule) bool {
	m.Work(1)
	selected := rule.inRange || rule.from == nil || rule.from().holds()
	rule.inRange = selected && rule.to != nil && !rule.to().holds()
	return selected
}

func (m *awkMachine) global(name string) *awkCell {
	if m.globals[name] == nil {
		m.globals[name] = &awkCell{}
	}
	return m.globals[name]
}

func (m *awkMachine) setting(name string) string { return m.global(name).value.String() }

func (m *awkMachine) store(cell *awkCell, v awkValue) {
	m.Hold(len(v.text) - len(cell.value.text))
	m.Work(len(v.text) / 1024)
	v.text = strings.Clone(v.text) // a part would keep the whole alive
	cell.value = v
}

func (m *awkMachine) item(array *awkCell, key string) *awkCell {
	m.Work(len(key) / 1024)
	if array.items == nil {
		array.items = map[string]*awkCell{}
	}
	if array.items[key] == nil {
		m.Hold(len(key) + 2*itemBytes)
		array.items[strings.Clone(key)] = &awkCell{}
	}
	return array.items[key]
}

func (m *awkMachine) deleteItem(array *awkCell, key string) {
	if cell := array.items[key]; cell != nil {
		m.Hold(-len(key) - 2*itemBytes - len(cell.value.text))
		delete(array.items, key)
	}
}

func (m *awkMachine) empty(array *awkCell) {
	m.Work(len(array.items) / 4)
	for key := range array.items {
		m.deleteItem(array, key)
	}
}

// keys returns an array's keys, numbers in their order.
func (m *awkMachine) keys(array *awkCell) []string {
	m.Work(2 * len(array.items))
	m.pass(16 * len(array.items))
	keys := slices.Sorted(maps.Keys(array.items))
	slices.SortStableFunc(keys, compareVersions)
	return keys
}

// pass holds memory until the statement ends.
func (m *awkMachine) pass(bytes int) {
	m.passing += bytes
	m.Hold(bytes)
	m.Work(bytes / 1024)
}

// settle frees what has been passed since passing was as given.
func (m *awkMachine) settle(before int) {
	m.Hold(before - m.passing)
	m.passing = before
}

// made returns a string that has been put together.
func (m *awkMachine) made(t *text) awkValue {
	result := t.done()
	m.pass(len(result))
	return awkText(result)
}

// pattern compiles an expression once, while there are few. It may return nil.
func (m *awkMachine) pattern(source string) *pattern {
	if m.patterns[source] != nil {
		return m.patterns[source]
	}
	if len(m.patterns) >= 64 {
		for _, old := range m.patterns {
			m.Hold(-old.bytes())
		}
		clear(m.patterns)
	}
	re := m.compile(source, extended)
	if re != nil {
		m.patterns[source] = re
	}
	return re
}

func (m *awkMachine) splitBy(record, separator string) (pieces []string) {
	add := func(piece string) {
		m.pass(itemBytes / 2)
		pieces = append(pieces, piece)
	}
	m.Work(len(record) / 64)
	switch {
	case record == "":
	case separator == " ":
		for piece := range strings.FieldsSeq(record) {
			add(piece)
		}
	case len(separator) <= 1:
		for piece := range strings.SplitSeq(record, separator) {
			add(piece)
		}
	case m.pattern(separator) != nil:
		start := 0
		for bounds := range m.pattern(separator).all(record) {
			if bounds[1] > bounds[0] {
				add(record[start:bounds[0]])
				start = bounds[1]
			}
		}
		add(record[start:])
	}
	return pieces
}

func (m *awkMachine) field(n int) awkValue {
	if n < 0 {
		m.fatalf("access to a negative field")
	}
	if n < 0 || n >= len(m.fields) {
		return awkText("")
	}
	return awkInput(m.fields[n])
}

func (m *awkMachine) setField(n int, value string) {
	switch {
	case n < 0:
		m.field(n)
	case n == 0:
		m.fields = append([]string{value}, m.splitBy(value, m.setting("FS"))...)
		m.holdFields(len(m.fields))
	default:
		m.resize(max(n, len(m.fields)-1))
		m.fields[n] = value
		m.resize(len(m.fields) - 1)
	}
}

func (m *awkMachine) holdFields(count int) {
	bytes := 2*len(m.fields[0]) + count*itemBytes/2
	m.Hold(bytes - m.fieldBytes)
	m.fieldBytes = bytes
}

// resize sets NF, and makes the record anew.
func (m *awkMachine) resize(count int) {
	count = max(count, 0) + 1
	m.holdFields(count)
	m.Work(count / 16)
	m.fields = append(m.fields, make([]string, max(count-len(m.fields), 0))...)[:count]
	record, between := text{c: m.command}, ""
	for _, field := range m.fields[1:] {
		record.add(between, field)
		between = m.setting("OFS")
	}
	m.fields[0] = record.done()
	m.holdFields(count)
}

func (m *awkMachine) count(name string) {
	cell := m.global(name)
	m.store(cell, awkNumber(cell.value.float()+1))
}

func (m *awkMachine) readRecord(s *awkStream) (record string, ok bool) {
	separator := m.setting("RS")
	if len(separator) != 1 {
		m.lack("an RS that is not one character")
		return "", false
	}
	s.lines.end = separator[0]
	record, _, ok = s.lines.next()
	return record, ok
}

func (m *awkMachine) openStream(s *awkStream, name string) error {
	in, err := m.open(name)
	if err == nil {
		s.file, s.lines = in, m.lineReader(in, '\n')
	}
	return err
}

// nextRecord reads from the files of ARGV, or the standard input if there are none.
func (m *awkMachine) nextRecord() (record string, ok bool) {
	for !m.stopped {
		if m.main.lines != nil {
			if record, ok := m.readRecord(&m.main); ok {
				m.count("NR")
				m.count("FNR")
				return record, true
			}
			m.main.close()
		}
		m.Work(1)
		m.argument++
		name := "-"
		if m.argument < m.global("ARGC").value.int() {
			name = m.item(m.global("ARGV"), strconv.Itoa(m.argument)).value.String()
		} else if m.readFile {
			break
		}
		if name == "" || m.assign(name) {
			continue
		}
		m.readFile = true
		m.store(m.global("FILENAME"), awkText(name))
		m.store(m.global("FNR"), awkNumber(0))
		m.stopped = m.failOn(name, m.openStream(&m.main, name)) || m.stopped
	}
	return "", false
}

// stream returns a file that print writes to or getline reads, and opens it the first time.
func (m *awkMachine) stream(name, redirection string) (s *awkStream, err error) {
	key := redirection[:1] + name
	if m.streams[key] != nil {
		return m.streams[key], nil
	}
	s = &awkStream{}
	if redirection == "<" {
		err = m.openStream(s, name)
	} else {
		var file io.ReadWriteCloser
		file, err = m.Open(name, os.O_WRONLY|os.O_CREATE|map[string]int{">": os.O_TRUNC, ">>": os.O_APPEND}[redirection], 0o666)
		s.file, s.out = file, file
	}
	if err == nil {
		m.streams[key] = s
		m.Hold(8192 + len(name))
	}
	return s, err
}

func (m *awkMachine) closeStream(name string) (status int) {
	status = -1
	for _, key := range []string{"<" + name, ">" + name} {
		if s := m.streams[key]; s != nil {
			s.close()
			delete(m.streams, key)
			m.Hold(-8192 - len(name))
			status = 0
		}
	}
	return status
}
