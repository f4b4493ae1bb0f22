package sqltext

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
	maxDepth = 1000 // open parentheses
	maxNames = 4096 // distinct names, tables or calls
	maxList  = 256  // targets, operators, or common table expressions in scope
	// maxExecutable bounds MySQL's executable comments, since each doubles the number of readings.
	maxExecutable = 3
)

// Analyze describes a statement or a script, in time linear in its length.
func Analyze(text string, syntax Syntax) *Statement { return analyze(text, syntax, false) }

// AnalyzeCode describes code from a catalog: a query, a bare expression, a script or a procedural block. Code
// that writes nothing is a Read. On SQLite and PostgreSQL, a text whose very first token starts CREATE VIEW,
// TRIGGER or RULE stands for the code inside; put a semicolon before a routine's body to rule that out.
func AnalyzeCode(text string, syntax Syntax) *Statement { return analyze(text, syntax, true) }

// analyzer holds the state of one analysis.
type analyzer struct {
	cursor
	st     *Statement
	family Family
	notes  notes

	names, tables, calls, assigns nameSet
	operators                     []string

	// frames has the statement and each parenthesis open in it; top is the last of them.
	frames []frame
	top    *frame
	// ctes has the common table expressions in scope.
	ctes []string

	// tx and effects are those of the current reading of the text.
	tx      Tx
	effects Effects
	// lasting is set by a change of settings that outlives the transaction.
	lasting bool
	// explaining is set while reading a statement that is planned but not run.
	explaining bool

	code bool
	block
	conversions
}

var analyzers = sync.Pool{New: func() any { return new(analyzer) }}

func analyze(text string, syntax Syntax, code bool) *Statement {
	st := &Statement{Text: text, Syntax: syntax}
	if len(text) > MaxLength || syntax.Foreign || syntax.Family < MySQL || syntax.Family > SQLite {
		st.Kind, st.Tx, st.Effects = Unknown, TxUnclear, anyState
		return st
	}
	a := analyzers.Get().(*analyzer)
	a.st, a.family, a.code = st, syntax.Family, code
	a.readAll()
	a.readConversions()
	a.finish()
	a.reset()
	analyzers.Put(a)
	return st
}

const anyState = Settings | Naming | Temporary

// readAll reads the text once for each choice of executable comments that a server may run, and keeps the union.
func (a *analyzer) readAll() {
	st := a.st
	a.read(0)
	st.Tx, st.Effects, st.Shape = a.tx, a.effects, a.shape.String()
	executables := a.lexer.executables
	if executables > maxExecutable {
		st.Kind, st.Tx = Unknown, TxUnclear
		return
	}
	for omit := uint(1); omit < 1<<executables; omit++ {
		a.read(omit)
		if a.tx != st.Tx {
			st.Tx = TxUnclear
		}
		// Tables count as unlocked only if every reading unlocks them.
		st.Effects = (st.Effects|a.effects)&^UnlocksTables | st.Effects&a.effects&UnlocksTables
	}
}

func (a *analyzer) read(omit uint) {
	lexer := NewLexer(a.st.Text, a.st.Syntax)
	lexer.omit, lexer.notes = omit, &a.notes
	a.start(lexer)
	a.tx, a.effects, a.block = TxNone, 0, block{}
	if a.code {
		a.readCode()
	} else {
		a.readScript()
	}
	// SQLite's triggers cannot change NEW.
	if a.code && a.family != SQLite {
		a.readMentionsOfNew(lexer)
	}
	if a.invalid {
		a.fail()
	}
}

func (a *analyzer) readScript() {
	statements, renamed := 0, false
	for a.tok.Kind != End {
		if a.accept(";") {
			continue
		}
		statements++
		renamed = a.effects&Naming != 0
		a.statement()
		if !a.atEnd() {
			a.fail()
		}
	}
	// MySQL lexes each statement only after running the one before, which may have changed how quotes work.
	if renamed && a.family == MySQL && strings.ContainsAny(a.st.Text, `\"[`) {
		a.fail()
	}
	if statements != 1 {
		a.raise(Harmless)
		if a.tx != TxNone {
			a.tx = TxUnclear
		}
	}
}

func (a *analyzer) finish() {
	st := a.st
	st.Hints = a.notes.hints
	if a.notes.setsVariable {
		a.volatile(bypass.StatementSetting)
	}
	if st.Kind == Write && len(st.Targets) == 0 && !st.Procedure {
		st.Kind = Unknown
	}
	switch {
	case st.Kind == Unknown:
		st.Effects |= anyState
	case st.Effects&Settings != 0 && !a.lasting:
		st.Effects |= Local
	}
	if a.code && st.Kind == Harmless {
		st.Kind = Read
		a.volatile(bypass.SideEffect)
	}
	if a.code && st.Tx != TxNone {
		st.Tx = TxUnclear
	}
	// One array backs all three lists.
	free := make([]Name, len(a.names.list)+len(a.tables.list)+len(a.calls.list))
	take := func(list []Name) (kept []Name) {
		if n := copy(free, list); n > 0 {
			kept, free = free[:n:n], free[n:]
		}
		return kept
	}
	st.Names, st.Tables, st.Calls = take(a.names.list), take(a.tables.list), take(a.calls.list)
	st.Operators = append(st.Operators, a.operators...)
	for _, column := range a.assigns.list {
		st.Assigns = append(st.Assigns, column.Name)
	}
}

// reset keeps the arrays for the next analysis, but nothing that points into the text.
func (a *analyzer) reset() {
	*a = analyzer{
		cursor:    cursor{shape: a.shape[:0]},
		names:     nameSet{list: emptied(a.names.list)},
		tables:    nameSet{list: emptied(a.tables.list)},
		calls:     nameSet{list: emptied(a.calls.list)},
		operators: emptied(a.operators),
		frames:    emptied(a.frames),
		ctes:      emptied(a.ctes),
	}
}

func emptied[T any](list []T) []T { return shortened(list, 0) }

func shortened[T any](list []T, n int) []T {
	clear(list[n:])
	return list[:n]
}

func (a *analyzer) raise(k Kind) { a.st.Kind = max(a.st.Kind, k) }

func (a *analyzer) volatile(why bypass.Reason) {
	if a.st.Volatile == "" {
		a.st.Volatile = why
	}
}

// sets records a change to the connection that outlives the transaction.
func (a *analyzer) sets(e Effects) {
	a.effects |= e
	a.lasting = true
}

// fail gives up on the rest of the text. Every loop ends, since only End is left.
func (a *analyzer) fail() {
	a.raise(Unknown)
	a.tx = TxUnclear
	for a.tok.Kind != End {
		a.advance()
	}
}

func (a *analyzer) add(set *nameSet, name Name) {
	if set.has(name) {
		return
	}
	if len(set.list) == maxNames {
		a.fail()
		return
	}
	set.add(name)
}

func (a *analyzer) addOperator(symbol string) {
	switch {
	case slices.Contains(a.operators, symbol):
	case len(a.operators) == maxList:
		a.fail()
	default:
		a.operators = append(a.operators, symbol)
	}
}

func (a *analyzer) addTarget(t Target) {
	if a.explaining {
		return
	}
	a.raise(Write)
	targets := a.st.Targets
	switch i := slices.IndexFunc(targets, func(old Target) bool { return old.Name == t.Name }); {
	case i >= 0:
		targets[i].Ops |= t.Ops
		targets[i].Certain = targets[i].Certain || t.Certain
	case len(targets) == maxList:
		a.fail()
	default:
		a.st.Targets = append(a.st.Targets, t)
	}
}

// nameSet is a list without repeats. It has an index only once a search of the list would cost more.
type nameSet struct {
	list  []Name
	index map[Name]bool
}

func (s *nameSet) has(name Name) bool {
	if s.index != nil {
		return s.index[name]
	}
	for i := range s.list {
		if s.list[i].Name == name.Name && s.list[i].Schema == name.Schema {
			return true
		}
	}
	return false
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
