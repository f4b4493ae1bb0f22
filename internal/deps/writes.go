package deps

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

const anyOp = sql.Insert | sql.Update | sql.Delete | sql.Truncate

// targets follows the relations that a text writes.
func (w *walker) targets(st *sql.Statement, s scope, f frame) {
	var buffer [2]*relation
	f.cascade = st.Cascade
	resolved := false
	for _, target := range st.Targets {
		must := target.Certain || slices.Contains(st.Tables, target.Name)
		found := w.resolve(buffer[:0], target.Name, s, must)
		if must && len(found) == 0 {
			w.widen(invalidate.AllRows)
			w.elsewhere(w.fold(target.Name.Schema, w.env.FoldRelations))
		}
		for _, rel := range found {
			resolved = true
			w.writesByPath = w.writesByPath || target.Name.Schema == ""
			if !f.nested {
				w.touch(rel, named)
			}
			w.write(rel, target.Ops, f)
		}
	}
	if !resolved && (len(st.Targets) > 0 || st.Kind == sql.Write && len(st.Calls) == 0) {
		w.widen(invalidate.AllRows)
		for _, target := range st.Targets {
			w.resolve(buffer[:0], target.Name, s, true)
		}
	}
}

// write follows a change to a relation.
func (w *walker) write(rel *relation, ops sql.Op, f frame) {
	if ops == 0 {
		ops = anyOp
	}
	mayConflict := ops&(sql.Insert|sql.Update) != 0
	if mayConflict && (rel.Replaces || f.replacing) {
		ops |= sql.Delete
	}
	if mayConflict && ops&sql.Delete != 0 && w.st.Syntax.Family == sql.SQLite {
		// A table's own ON CONFLICT REPLACE counts too: the delete triggers that it fires run under REPLACE.
		f.replacing = true
	}
	if len(rel.Children) > 0 && !f.viaChild && ops&sql.Update != 0 {
		// A row that moves is deleted from one partition and inserted into another.
		ops |= sql.Insert | sql.Delete
	}
	w.widen(invalidate.Tagged)
	if f.nested {
		w.touch(rel, written|writtenIndirectly)
		if !w.firstVisit(visit{rel: rel, ops: ops, frame: f}) {
			return
		}
	} else {
		w.touch(rel, written)
	}
	direct := !f.nested
	f.nested = true

	switch rel.Kind {
	case catalog.View:
		w.writeView(rel, ops, f)
	case catalog.Remote:
		w.widen(invalidate.AllRows)
	case catalog.Live, catalog.Table:
	}
	up := f
	up.viaChild = true
	for _, parent := range rel.Parents {
		w.writeLinked(parent, ops, up)
	}
	if !f.viaChild {
		for _, child := range rel.Children {
			w.writeLinked(child, ops, f)
		}
	}
	if f.tablesOnly {
		return
	}
	f.viaChild = false
	if rel.HiddenTriggers != "" {
		w.widen(invalidate.AllRows)
		w.warnHiddenTriggers(rel)
	}
	assigns := w.triggers(rel, ops, f)
	var mutation *boundMutation
	if direct && w.plan.Extent == invalidate.Tagged && !w.incomplete() {
		mutation = bindMutation(w.st.Mutation, w.table(rel, false), assigns)
		w.mutation = mutation
	}
	w.references(rel, ops, mutation, f)
}

func (w *walker) writeLinked(name catalog.Name, ops sql.Op, f frame) {
	if rel := w.linked(name); rel != nil {
		w.write(rel, ops, f)
		return
	}
	w.widen(invalidate.AllRows)
	w.elsewhere(name.Schema)
}

// writeView passes a write on to all that the view reads.
func (w *walker) writeView(view *relation, ops sql.Op, f frame) {
	w.plan.UsesCode = true
	st := view.definition.understood()
	if st == nil {
		w.widen(invalidate.AllRows)
		w.warnHiddenView(view)
		return
	}
	s := w.scopeOf(view.definition, f)
	for _, name := range st.Tables {
		if len(w.resolve(nil, name, s, true)) == 0 {
			w.widen(invalidate.AllRows)
		}
	}
	for _, name := range st.Names {
		for _, rel := range w.resolve(nil, name, s, false) {
			w.write(rel, ops, f)
		}
	}
}

// triggers follows the code that a write runs, and returns the columns of the row that it may set.
func (w *walker) triggers(rel *relation, ops sql.Op, f frame) (assigns []string) {
	var buffer [2]*overloads
	f.trigger = true
	for i, trigger := range rel.Triggers {
		switch c := rel.triggers[i]; {
		case trigger.On&ops == 0:
		case trigger.Calls.Name != "":
			s := w.scopeOf(c, f)
			w.call(trigger.Calls, s, f, false)
			for _, o := range w.routines(buffer[:0], trigger.Calls, s, false) {
				for _, r := range o.others {
					assigns = append(assigns, r.assigns()...)
				}
			}
		case w.run(c, f):
			assigns = append(assigns, c.statement().Assigns...)
			if w.callsStoredRoutine(c, f) {
				assigns = append(assigns, c.statement().Passes...)
			}
		default:
			w.widen(invalidate.AllRows)
		}
	}
	return assigns
}

// callsStoredRoutine reports whether code calls any routine that is not built in.
func (w *walker) callsStoredRoutine(c *code, f frame) bool {
	for _, name := range c.statement().Calls {
		for _, o := range w.routines(nil, name, w.scopeOf(c, f), false) {
			if slices.ContainsFunc(o.others, func(r *routine) bool { return !r.BuiltIn }) {
				return true
			}
		}
	}
	return false
}

// assigns returns the columns that a trigger function may set.
func (r *routine) assigns() []string {
	if r.Behaviour == catalog.AsWritten && r.body.understood() != nil {
		return r.body.statement().Assigns
	}
	return []string{"*"}
}

// references follows the actions of the foreign keys that point to rel. Without a mutation to say which columns
// are updated, any may be.
func (w *walker) references(rel *relation, ops sql.Op, mutation *boundMutation, f frame) {
	for _, ref := range rel.References {
		var action sql.Op
		if ops&sql.Delete != 0 {
			action |= ref.OnDelete
		}
		if ops&sql.Update != 0 && mutation.mayUpdate(ref.Columns) {
			action |= ref.OnUpdate
		}
		if ops&sql.Truncate != 0 && f.cascade {
			action |= sql.Truncate
		}
		if action != 0 {
			w.writeLinked(ref.Child, action, f)
		}
	}
}
