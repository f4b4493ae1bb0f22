package sql

import (
	"slices"
	"strings"
	"sync"

	"github.com/cachedsql/cachedsql/internal/bypass"
)

// MaxLength is the length in bytes past which a statement is Unknown without being read.
const MaxLength = 64 << 20

// A statement past any of these bounds is Unknown.
const (
	maxDepth = 1000 // open parentheses, which is also what bounds the parser's recursion
	maxNames = 4096 // distinct names, tables or calls
	maxList  = 256  // targets, operators, or common table expressions in scope
	// maxExecutable bounds MySQL's executable comments, since each doubles the number of readings.
	maxExecutable = 3
)

// Analyze describes a statement or a script, in time linear in its length.
func Analyze(text string, syntax Syntax) *Statement {
	return parse(text, syntax, (*parser).script)
}

// AnalyzeCode describes code from a catalog: a query, a bare expression, a script or a procedural block. Code
// that writes nothing is a Read. On SQLite and PostgreSQL, a text whose very first token starts CREATE VIEW,
// TRIGGER or RULE stands for the code inside.
func AnalyzeCode(text string, syntax Syntax) *Statement {
	return parse(text, syntax, (*parser).codeOrDefinition)
}

// AnalyzeBody is AnalyzeCode for the body of a routine, in which CREATE is a statement like any other.
func AnalyzeBody(text string, syntax Syntax) *Statement {
	return parse(text, syntax, (*parser).body)
}

// A parser holds the state of one analysis. Parsers are pooled, so whatever the Statement keeps is copied out.
type parser struct {
	cursor
	st     *Statement
	family Family
	notes  notes

	// These become the Statement's lists.
	names, tables, calls, assigns, passes nameSet
	operators                             []string

	// tx and effects are those of the current reading of the text.
	tx      Tx
	effects Effects
	// lasting is set by a change of settings that outlives the transaction.
	lasting bool
	// explaining is set while reading a statement that is planned but not run.
	explaining bool

	// block is the innermost of the open blocks, and depth counts them. It is zero outside any query.
	block block
	depth int
	// stops has the words that end the outermost block, as THEN ends the condition of a procedural IF.
	stops []string
	// ctes has the names of the common table expressions in scope.
	ctes []string

	outline
	conversions
	program
	constants constants
}

var parsers = sync.Pool{New: func() any { return new(parser) }}

// parse reads a whole text by the given rule of the grammar.
func parse(text string, syntax Syntax, rule func(*parser)) *Statement {
	st := &Statement{Text: text, Syntax: syntax}
	if len(text) > MaxLength || syntax.Foreign || syntax.Family < MySQL || syntax.Family > SQLite {
		st.Kind, st.Tx, st.Effects = Unknown, TxUnclear, UnknownEffects
		return st
	}
	p := parsers.Get().(*parser)
	p.st, p.family = st, syntax.Family
	p.readAll(rule)
	p.finish()
	p.reset()
	parsers.Put(p)
	return st
}

// readAll reads the text once for each choice of executable comments that a server may run, and keeps the union.
// Nearly every text has no such comment, and is read once.
func (p *parser) readAll(rule func(*parser)) {
	st := p.st
	p.read(rule, 0)
	st.Tx, st.Effects, st.Shape = p.tx, p.effects, p.shape.String()
	p.finishOutline()

	executables := p.lexer.executables
	if executables > maxExecutable {
		st.Kind, st.Tx = Unknown, TxUnclear
		return
	}
	for omit := uint(1); omit < 1<<executables; omit++ {
		p.read(rule, omit)
		if p.tx != st.Tx {
			st.Tx = TxUnclear
		}
		// Tables count as unlocked only if every reading unlocks them.
		unlocks := st.Effects & p.effects & UnlocksTables
		st.Effects = (st.Effects|p.effects)&^UnlocksTables | unlocks
	}
}

// read reads the text once, without the executable comments whose bits are set in omit.
func (p *parser) read(rule func(*parser), omit uint) {
	lexer := NewLexer(p.st.Text, p.st.Syntax)
	lexer.omit, lexer.notes = omit, &p.notes
	p.tx, p.effects = TxNone, 0
	p.program = program{}
	p.start(lexer)
	rule(p)
	if p.invalid {
		p.fail()
	}
}

// script reads what an application sends: any number of statements with semicolons between them.
func (p *parser) script() {
	p.beginOutline()
	statements := 0
	renamed := false
	for p.tok.Kind != End {
		if p.accept(";") {
			continue
		}
		statements++
		p.understood = p.understood && statements == 1
		renamed = p.effects&Naming != 0
		p.statement()
		if !p.atEnd() {
			p.fail()
		}
	}
	// MySQL lexes each statement only after running the one before, which may have changed how quotes work.
	if renamed && p.family == MySQL && strings.ContainsAny(p.st.Text, `\"[`) {
		p.fail()
	}
	if statements != 1 {
		p.raise(Harmless)
		if p.tx != TxNone {
			p.tx = TxUnclear
		}
	}
}

// finish completes the Statement once every reading is done.
func (p *parser) finish() {
	st := p.st
	st.Hints = p.notes.hints
	if st.Kind == Read {
		p.finishConversions()
	} else {
		st.Query = nil
		st.ComputesWithParams, st.HasSessionLiterals = false, false
	}
	if p.notes.setsVariable {
		p.volatile(bypass.StatementSetting)
	}
	if st.Kind == Write && len(st.Targets) == 0 && !st.Procedure {
		st.Kind = Unknown
	}
	switch {
	case st.Kind == Unknown:
		st.Effects |= UnknownEffects
	case st.Effects&Settings != 0 && !p.lasting:
		st.Effects |= Local
	}
	if p.code && st.Kind == Harmless {
		st.Kind = Read
		p.volatile(bypass.SideEffect)
	}
	if p.code && st.Tx != TxNone {
		st.Tx = TxUnclear
	}
	st.Names = copyOut(p.names.list)
	st.Tables = copyOut(p.tables.list)
	st.Calls = copyOut(p.calls.list)
	st.Operators = copyOut(p.operators)
	st.Assigns = p.assigns.bare()
	st.Passes = p.passes.bare()
}

// reset keeps the arrays for the next analysis, but nothing that points into the text.
func (p *parser) reset() {
	*p = parser{
		cursor:    cursor{shape: p.shape[:0]},
		names:     nameSet{list: truncate(p.names.list, 0)},
		tables:    nameSet{list: truncate(p.tables.list, 0)},
		calls:     nameSet{list: truncate(p.calls.list, 0)},
		operators: truncate(p.operators, 0),
		outline: outline{
			params:   p.params[:0],
			outputs:  truncate(p.outputs, 0),
			mentions: truncate(p.mentions, 0),
			values:   truncate(p.values, 0),
		},
	}
}

// truncate cuts a list to n elements, and lets go of what the others point to.
func truncate[T any](list []T, n int) []T { return slices.Delete(list, n, len(list)) }

// copyOut returns a copy of a pooled list, or nil if it is empty.
func copyOut[T any](list []T) []T { return append([]T(nil), list...) }

// raise makes the statement's Kind at least k.
func (p *parser) raise(k Kind) { p.st.Kind = max(p.st.Kind, k) }

// volatile records a reason not to cache. The first one is kept.
func (p *parser) volatile(why bypass.Reason) {
	if p.st.Volatile == bypass.None {
		p.st.Volatile = why
	}
}

// sets records a change to the connection that outlives the transaction.
func (p *parser) sets(e Effects) {
	p.effects |= e
	p.lasting = true
}

// fail makes the statement Unknown and skips the rest of the text. Every loop then ends, since only End is left.
func (p *parser) fail() {
	p.raise(Unknown)
	p.tx = TxUnclear
	p.understood = false
	for p.tok.Kind != End {
		p.advance()
	}
}

func (p *parser) addName(set *nameSet, name Name) {
	switch {
	case set.has(name):
	case len(set.list) == maxNames:
		p.invalid = true
	default:
		set.add(name)
	}
}

func (p *parser) addOperator(symbol string) {
	if symbol == "!=" {
		symbol = "<>"
	}
	switch {
	case slices.Contains(p.operators, symbol):
	case len(p.operators) == maxList:
		p.invalid = true
	default:
		p.operators = append(p.operators, symbol)
	}
}

func (p *parser) addTarget(t Target) {
	if p.explaining {
		return
	}
	p.raise(Write)
	targets := p.st.Targets
	i := slices.IndexFunc(targets, func(old Target) bool { return old.Name == t.Name })
	switch {
	case i >= 0:
		targets[i].Ops |= t.Ops
		targets[i].Certain = targets[i].Certain || t.Certain
	case len(targets) == maxList:
		p.invalid = true
	default:
		p.st.Targets = append(p.st.Targets, t)
	}
}

// A nameSet is a list without repeats. It has an index only once a search of the list would cost more.
type nameSet struct {
	list  []Name
	index map[Name]bool
}

func (s *nameSet) has(name Name) bool {
	if s.index != nil {
		return s.index[name]
	}
	return slices.Contains(s.list, name)
}

func (s *nameSet) add(name Name) {
	const indexFrom = 64
	s.list = append(s.list, name)
	switch {
	case s.index != nil:
		s.index[name] = true
	case len(s.list) == indexFrom:
		s.index = make(map[Name]bool, 2*indexFrom)
		for _, n := range s.list {
			s.index[n] = true
		}
	}
}

// bare returns the names without their schemas.
func (s *nameSet) bare() (names []string) {
	for _, n := range s.list {
		names = append(names, n.Name)
	}
	return names
}

// dropSince removes a name if it is at or after a place in the list.
func (s *nameSet) dropSince(place int, name Name) {
	if !s.has(name) {
		return
	}
	if i := slices.Index(s.list[place:], name); i >= 0 {
		s.list = slices.Delete(s.list, place+i, place+i+1)
		delete(s.index, name)
	}
}
