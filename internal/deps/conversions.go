package deps

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// conversions rules out a text that may take unseen text for a date, since that may be the word "now".
func (w *walker) conversions(st *sql.Statement, s scope) {
	for _, c := range st.Conversions {
		temporal := c.Type == sql.Name{} ||
			slices.ContainsFunc(w.routines(nil, c.Type, s, false), func(o *overloads) bool { return o.temporal })
		if temporal && !w.provesNoText(c.Operand, st, s) {
			w.bypass(bypass.TextAsTime)
		}
	}
}

func (w *walker) provesNoText(o sql.Operand, st *sql.Statement, s scope) bool {
	if o.Opaque {
		return false
	}
	// A user's function may return anything, and t.name calls one if t has no such column.
	for _, name := range slices.Concat(o.Routines, o.Columns) {
		for _, found := range w.routines(nil, sql.Name{Name: name}, s, false) {
			if slices.ContainsFunc(found.others, func(r *routine) bool { return r.Behaviour == catalog.AsWritten }) {
				return false
			}
		}
	}
	// Which table a column is from is not followed, so all of its name must agree.
	temporal := map[string]bool{}
	note := func(columns []catalog.Column) {
		for _, c := range columns {
			others, seen := temporal[c.Name]
			temporal[c.Name] = c.Temporal && (others || !seen)
		}
	}
	note(s.variables)
	for _, name := range st.Tables {
		for _, rel := range w.resolve(nil, name, s, false) {
			note(rel.Columns)
		}
	}
	for _, name := range st.Names {
		if slices.ContainsFunc(s.variables, func(v catalog.Column) bool { return v.Name != "" && v.Name == name.Schema }) {
			temporal[name.Name] = false // It may be a field of that variable.
		}
	}
	return !slices.ContainsFunc(o.Columns, func(name string) bool { return !temporal[name] })
}
