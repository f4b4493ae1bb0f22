package plan

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/invalidate"
)

const anyOp = sqltext.Insert | sqltext.Update | sqltext.Delete | sqltext.Truncate

// targets follows the relations that a text writes.
func (w *walker) targets(st *sqltext.Statement, s scope, f frame) {
	var buffer [2]*relation
	f.cascade = st.Cascade
	resolved := false
	for _, target := range st.Targets {
		must := target.Certain || slices.Contains(st.Tables, target.Name)
		found := w.resolve(buffer[:0], target.Name, s, must)
		if must && len(found) == 0 {
			w.reach(invalidate.AllRows)
			w.elsewhere(w.fold(target.Name.Schema, w.env.FoldRelations))
		}
		for _, rel := range found {
			resolved = true
			w.pathWrite = w.pathWrite || target.Name.Schema == ""
			if !f.nested {
				w.touch(rel, named)
			}
			w.write(rel, target.Ops, f)
		}
	}
	if !resolved && (len(st.Targets) > 0 || st.Kind == sqltext.Write && len(st.Calls) == 0) {
		w.reach(invalidate.AllRows)
		for _, target := range st.Targets {
			w.resolve(buffer[:0], target.Name, s, true)
		}
	}
}

// write follows a change to a relation.
func (w *walker) write(rel *relation, ops sqltext.Op, f frame) {
	if ops == 0 {
		ops = anyOp
	}
	if rel.Replaces && ops&(sqltext.Insert|sqltext.Update) != 0 {
		ops |= sqltext.Delete
	}
	if len(rel.Children) > 0 && !f.upward && ops&sqltext.Update != 0 {
		// A row that moves is deleted from one partition and inserted into another.
		ops |= sqltext.Insert | sqltext.Delete
	}
	w.reach(invalidate.Tagged)
	if f.nested {
		w.touch(rel, written|writtenIndirectly)
		if !w.first(visit{rel: rel, ops: ops, frame: f}) {
			return
		}
	} else {
		w.touch(rel, written)
	}
	f.nested = true

	switch rel.Kind {
	case catalog.View:
		w.writeView(rel, ops, f)
	case catalog.Remote:
		w.reach(invalidate.AllRows)
	case catalog.Live, catalog.Table:
	}
	up := f
	up.upward = true
	for _, parent := range rel.Parents {
		w.writeLinked(parent, ops, up)
	}
	if !f.upward {
		for _, child := range rel.Children {
			w.writeLinked(child, ops, f)
		}
	}
	if f.inert {
		return
	}
	f.upward = false
	if rel.Blind != "" {
		w.reach(invalidate.AllRows)
		w.warnings = append(w.warnings, warning{about: rel})
	}
	w.triggers(rel, ops, f)
	w.references(rel, ops, f)
}

func (w *walker) writeLinked(name catalog.Name, ops sqltext.Op, f frame) {
	if rel := w.linked(name); rel != nil {
		w.write(rel, ops, f)
		return
	}
	w.reach(invalidate.AllRows)
	w.elsewhere(name.Schema)
}

// writeView passes a write on to all that the view reads.
func (w *walker) writeView(view *relation, ops sqltext.Op, f frame) {
	w.plan.UsesCode = true
	st := view.definition.understood()
	if st == nil {
		w.reach(invalidate.AllRows)
		w.warnHiddenView(view)
		return
	}
	s := w.scopeOf(view.definition, f)
	for _, name := range st.Tables {
		if len(w.resolve(nil, name, s, true)) == 0 {
			w.reach(invalidate.AllRows)
		}
	}
	for _, name := range st.Names {
		for _, rel := range w.resolve(nil, name, s, false) {
			w.write(rel, ops, f)
		}
	}
}

func (w *walker) triggers(rel *relation, ops sqltext.Op, f frame) {
	f.trigger = true
	for i, trigger := range rel.Triggers {
		if trigger.On&ops == 0 {
			continue
		}
		c := rel.triggers[i]
		switch {
		case trigger.Calls.Name != "":
			w.call(trigger.Calls, w.scopeOf(c, f), f, false)
		case !w.run(c, f):
			w.reach(invalidate.AllRows)
		}
	}
}

// references follows the actions of the foreign keys that point to rel.
func (w *walker) references(rel *relation, ops sqltext.Op, f frame) {
	for _, ref := range rel.References {
		var action sqltext.Op
		if ops&sqltext.Delete != 0 {
			action |= ref.OnDelete
		}
		if ops&sqltext.Update != 0 {
			action |= ref.OnUpdate
		}
		if ops&sqltext.Truncate != 0 && f.cascade {
			action |= sqltext.Truncate
		}
		if action != 0 {
			w.writeLinked(ref.Child, action, f)
		}
	}
}
