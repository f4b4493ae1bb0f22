package deps

import (
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// maxSteps bounds a walk. Routines with paths of their own can reach each other in very many ways.
const maxSteps = 1 << 16

// walker follows one statement through what the cache holds. It does no I/O: it lists the names that it
// lacks, and its findings count only if there are none.
type walker struct {
	st    *sql.Statement
	env   *catalog.Env
	cache *cache
	// started is when the plan was begun. A missing name that was looked up long before it is looked up again.
	started time.Time

	// These are the names that the cache lacks.
	wantRelations, wantRoutines []catalog.Name

	plan *Plan
	// touched has every relation met so far, in order.
	touched []touched
	seen    map[visit]struct{}
	// lasting is set once a setting may change for longer than the transaction.
	lasting bool
	// writesByPath is set once the path has decided which table is written.
	writesByPath bool
	// needsDate is set once a time of day without a date may be in play.
	needsDate bool

	// inFrom has the relation behind each of a query's Tables.
	inFrom []namedRelation
	// mutation is what the statement's own text does to its table, if that is understood.
	mutation *boundMutation
}

type namedRelation struct {
	name     sql.Name
	relation *catalog.Relation
}

// use is a set of ways in which a plan involves a relation.
type use uint8

const (
	// named is for a relation in the statement's own text.
	named use = 1 << iota
	read
	// readIndirectly and writtenIndirectly go with read and written when more than the text is behind them.
	readIndirectly
	written
	writtenIndirectly
)

type touched struct {
	rel *relation
	use use
}

// A frame says how the walk has reached a relation or a piece of code, as far as that changes what it can do.
type frame struct {
	// schemas has those in the paths of the routines now running, each after a NUL.
	schemas string
	// nested is set for all but the statement's own text.
	nested bool
	// policy and trigger are set within a row-level security policy, and within a trigger.
	policy, trigger bool
	// cascade is set for TRUNCATE ... CASCADE.
	cascade bool
	// replacing is set below a SQLite write that may resolve a conflict by REPLACE. That policy overrides those
	// of the statements in the triggers that it fires, at any depth.
	replacing bool
	// viaChild is set for a table that changes only through one of its children.
	viaChild bool
	// tablesOnly leaves out triggers and foreign keys.
	tablesOnly bool
}

// visit is one step of a walk: code to run, or a relation to write with ops, or to read without.
type visit struct {
	code  *code
	rel   *relation
	ops   sql.Op
	frame frame
}

func newWalker(st *sql.Statement, env *catalog.Env) *walker {
	w := &walker{st: st, env: env, plan: &Plan{Tx: st.Tx, Bypass: st.Volatile, Delayed: st.Delayed}, needsDate: st.TimeOfDay}
	w.affect(st.Effects)
	return w
}

func (w *walker) incomplete() bool { return len(w.wantRelations)+len(w.wantRoutines) > 0 }

// firstVisit reports whether the step is new. It is what ends cycles.
func (w *walker) firstVisit(v visit) bool {
	if _, seen := w.seen[v]; seen {
		return false
	}
	if len(w.seen) == maxSteps {
		w.anything(frame{})
		return false
	}
	if w.seen == nil {
		w.seen = map[visit]struct{}{}
	}
	w.seen[v] = struct{}{}
	return true
}

func (w *walker) touch(rel *relation, u use) {
	for i := range w.touched {
		if w.touched[i].rel == rel {
			w.touched[i].use |= u
			return
		}
	}
	w.touched = append(w.touched, touched{rel, u})
}

func (w *walker) bypass(reason bypass.Reason) {
	if w.plan.Bypass == "" {
		w.plan.Bypass = reason
	}
}

func (w *walker) widen(to invalidate.Extent) { w.plan.Extent = max(w.plan.Extent, to) }

func (w *walker) affect(e sql.Effects) {
	w.plan.Effects |= e
	w.lasting = w.lasting || e&(sql.Settings|sql.Local) == sql.Settings
}

// start walks the statement itself.
func (w *walker) start() {
	st := w.st
	w.statement(st, scope{path: w.env.Path, routinePath: w.env.RoutinePath}, frame{})
	switch {
	case st.Effects&sql.Naming != 0 && (w.writesByPath || w.plan.UsesCode):
		// A script has changed the meaning of its own names.
		w.anything(frame{})
		w.guessElsewhere()
	case w.plan.Effects&sql.Naming != 0 && w.writesByPath:
		w.widen(invalidate.AllRows)
	}
	if st.Kind == sql.Read && st.Syntax.Family == sql.PostgreSQL {
		w.checkServerTriggers()
	}
}

// statement walks the text of the statement or of code.
func (w *walker) statement(st *sql.Statement, s scope, f frame) {
	var buffer [2]*relation
	for _, name := range st.Tables {
		found := w.resolve(buffer[:0], name, s, true)
		if len(found) == 0 {
			w.bypass(bypass.UnknownTable)
		}
		if len(found) > 0 && !f.nested && st.Kind == sql.Read {
			w.inFrom = append(w.inFrom, namedRelation{name, found[0].Relation})
		}
		w.readAll(found, f)
	}
	if st.Kind != sql.Harmless || f.nested {
		for _, name := range st.Names {
			w.readAll(w.resolve(buffer[:0], name, s, false), f)
		}
	}
	w.calls(st, s, f)
	w.conversions(st, s)
	w.targets(st, s, f)
}

func (w *walker) readAll(relations []*relation, f frame) {
	for _, rel := range relations {
		w.read(rel, f)
	}
}

// read follows a relation that a query reads.
func (w *walker) read(rel *relation, f frame) {
	if f.nested {
		w.touch(rel, read|readIndirectly)
	} else {
		w.touch(rel, read|named)
	}
	if w.env.HomeOnly && rel.Name.Schema != w.env.Home && rel.Kind != catalog.Live {
		w.bypass(bypass.OtherSchema)
	}
	w.bypass(rel.Bypass)
	w.needsDate = w.needsDate || rel.TimeOfDay
	plain := rel.Kind == catalog.Table && !rel.RowSecurity && len(rel.Children) == 0
	if plain || !w.firstVisit(visit{rel: rel, frame: f}) {
		return
	}
	f.nested = true
	switch rel.Kind {
	case catalog.Live:
		w.bypass(bypass.SystemTable)
	case catalog.Remote:
		w.bypass(bypass.ForeignTable)
	case catalog.View:
		w.readView(rel, f)
	case catalog.Table:
	}
	for _, name := range rel.Children {
		if child := w.linked(name); child != nil {
			w.read(child, f)
		} else {
			w.bypass(bypass.UnknownTable)
		}
	}
	if rel.RowSecurity {
		w.plan.NeedsCallerScope = true
		f.policy = true
		for _, policy := range rel.policies {
			if !w.run(policy, f) {
				w.hiddenQuery()
			}
		}
	}
}

func (w *walker) readView(view *relation, f frame) {
	w.plan.UsesCode = true
	if w.run(view.definition, f) {
		return
	}
	w.hiddenQuery()
	w.warnHiddenView(view)
}

// hiddenQuery stands for a query in the catalog that cannot be followed. It may call a function that writes.
func (w *walker) hiddenQuery() {
	w.bypass(bypass.UnreadableDefinition)
	if w.st.Syntax.Family != sql.SQLite {
		w.widen(invalidate.AllRows)
	}
}

// understood returns the analysis of code, or nil if the code cannot be followed.
func (c *code) understood() *sql.Statement {
	if c.Hidden {
		return nil
	}
	if st := c.statement(); st.Kind != sql.Unknown && st.Effects&sql.Naming == 0 {
		return st
	}
	return nil
}

// run follows code, and reports false if it cannot.
func (w *walker) run(c *code, f frame) bool {
	st := c.understood()
	if st == nil {
		return false
	}
	f.nested, f.viaChild, f.cascade = true, false, false
	if !w.firstVisit(visit{code: c, frame: f}) {
		return true
	}
	w.bypass(st.Volatile)
	w.affect(st.Effects)
	w.needsDate = w.needsDate || st.TimeOfDay
	w.plan.Delayed = w.plan.Delayed || st.Delayed
	if st.Tx != sql.TxNone && !f.trigger {
		w.plan.Tx = sql.TxUnclear
	}
	w.statement(st, w.scopeOf(c, f), f)
	return true
}
