package deps

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// calls follows every routine that a text may run, with or without parentheses.
func (w *walker) calls(st *sql.Statement, s scope, f frame) {
	var buffer [4]*overloads
	for _, name := range st.Calls {
		if name == sql.EventTriggers {
			w.plan.UsesCode = true // also if there are none, since another process may make one
			w.serverCode(name, f)
		} else {
			w.call(name, s, f, st.Procedure)
		}
	}
	// A symbol that the catalog lacks is syntax, such as :: or =>.
	for _, symbol := range st.Operators {
		for _, o := range w.routines(buffer[:0], sql.Name{Name: symbol}, s, false) {
			for _, r := range o.others {
				w.routine(r, f, false)
			}
		}
	}
	if st.Syntax.Family != sql.PostgreSQL {
		return
	}
	for _, name := range st.Names {
		if name.Schema == "" {
			continue
		}
		for _, o := range w.routines(buffer[:0], sql.Name{Name: name.Name}, s, false) {
			for _, r := range o.others {
				if r.Attribute {
					w.routine(r, f, false)
				}
			}
		}
	}
}

// serverCode follows the triggers that a name stands for, if there are any.
func (w *walker) serverCode(name catalog.Name, f frame) {
	if o := lookUp(w.cache.routines, name, &w.wantRoutines); o != nil {
		for _, r := range o.others {
			w.routine(r, f, false)
		}
	}
}

// checkServerTriggers rules out a query whose result may be changed by triggers that run with no statement to announce
// them. If they change a session, that is any query: a hit takes an undialled connection to be like the last.
func (w *walker) checkServerTriggers() {
	other := newWalker(&sql.Statement{Syntax: w.st.Syntax}, w.env)
	other.cache, other.started = w.cache, w.started
	other.serverCode(catalog.ServerTriggers, frame{})
	w.wantRelations = append(w.wantRelations, other.wantRelations...)
	w.wantRoutines = append(w.wantRoutines, other.wantRoutines...)

	unbounded := other.plan.Extent > invalidate.Tagged || other.plan.Effects != 0
	for _, t := range w.touched {
		// Schemas are not compared, since each account that logs in has a path of its own.
		if unbounded || slices.ContainsFunc(other.touched, func(o touched) bool {
			return o.use&written != 0 && o.rel.Name.Name == t.rel.Name.Name
		}) {
			w.bypass(bypass.LoginTrigger)
		}
	}
}

// call follows every overload of a name, since choosing one would take the types of the arguments.
func (w *walker) call(name sql.Name, s scope, f frame, procedure bool) {
	var buffer [4]*overloads
	found := w.routines(buffer[:0], name, s, true)
	if len(found) == 0 {
		w.anything(f)
		w.elsewhere(w.fold(name.Schema, w.env.FoldRelations))
	}
	for _, o := range found {
		for _, r := range o.others {
			w.routine(r, f, procedure)
		}
	}
}

func (w *walker) routine(r *routine, f frame, procedure bool) {
	w.plan.UsesCode = w.plan.UsesCode || !r.BuiltIn
	switch r.Behaviour {
	case catalog.Pure:
	case catalog.ReadsSetting:
		if !f.policy {
			w.bypass(bypass.ReadsSetting)
		}
	case catalog.Volatile:
		w.bypass(bypass.VolatileFunction)
	case catalog.SetsSession:
		w.bypass(bypass.ChangesSession)
		w.affect(sql.Settings | sql.Naming)
	case catalog.AsWritten:
		w.needsDate = true // The types of its parameters and result are not known.
		if !w.run(r.body, f.within(r.body.Path)) {
			w.hiddenRoutine(r, f, procedure)
		} else if !r.Declared {
			w.bypass(bypass.UndeclaredFunction)
		}
	default:
		w.hiddenRoutine(r, f, true)
	}
}

// hiddenRoutine stands for a routine that cannot be followed. Only on PostgreSQL can a function do all that a
// procedure can.
func (w *walker) hiddenRoutine(r *routine, f frame, procedure bool) {
	w.bypass(bypass.UnreadableDefinition)
	if !r.body.Hidden && r.Behaviour == catalog.AsWritten {
		// Even where writes are refused, and in a trigger, it can change settings.
		w.affect(r.body.statement().Effects & (sql.Settings | sql.Naming))
	}
	if r.ReadOnly {
		return
	}
	w.elsewhere(r.Name.Schema)
	if procedure || w.st.Syntax.Family == sql.PostgreSQL {
		w.anything(f)
		return
	}
	w.widen(invalidate.AllRows)
	if !f.trigger && w.st.Syntax.Family == sql.MySQL {
		w.affect(sql.Settings)
	}
}

// anything stands for code that may do whatever its setting allows. A trigger cannot commit, and is taken to
// leave the schema alone: otherwise every write to its table would reload the catalog.
func (w *walker) anything(f frame) {
	if f.trigger {
		w.widen(invalidate.AllRows)
		return
	}
	w.widen(invalidate.Schema)
	w.affect(sql.UnknownEffects)
	w.plan.Tx = sql.TxUnclear
}
