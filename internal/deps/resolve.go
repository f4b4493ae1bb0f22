package deps

import (
	"slices"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// scope gives meaning to the unqualified names in one piece of text.
type scope struct {
	path, routinePath []string
	// every is set if the order of path is not known, so that a match in any of its schemas counts.
	every bool
	// variables are those of the code.
	variables []catalog.Column
}

// scopeOf returns the scope of code that runs in f.
func (w *walker) scopeOf(c *code, f frame) scope {
	switch {
	case c.Path != nil:
		return scope{path: c.Path, routinePath: c.Path, variables: c.Variables}
	case f.schemas == "":
		return scope{path: w.env.Path, routinePath: w.env.RoutinePath, variables: c.Variables}
	}
	more := strings.Split(f.schemas, "\x00")[1:]
	return scope{
		path: slices.Concat(w.env.Path, more), routinePath: slices.Concat(w.env.RoutinePath, more), every: true,
		variables: c.Variables,
	}
}

// within returns the frame of what a routine with its own path runs. That path may be in force for the whole
// call or only for the routine's text, so code without a path is resolved both ways.
func (f frame) within(path []string) frame {
	for _, schema := range path {
		if !strings.Contains(f.schemas+"\x00", "\x00"+schema+"\x00") {
			f.schemas += "\x00" + schema
		}
	}
	return f
}

// fold puts a name in the catalog's letter case. SQLite ignores the case of ASCII letters only.
func (w *walker) fold(name string, ignoreCase bool) string {
	switch {
	case !ignoreCase:
		return name
	case w.st.Syntax.Family != sql.SQLite:
		return strings.ToLower(name)
	}
	return sql.Lower(name)
}

// resolve appends the relations that a name in the text may stand for. If there is none and there must be,
// the name is due to be looked up again.
func (w *walker) resolve(dst []*relation, name sql.Name, s scope, must bool) []*relation {
	if name.Schema != "" {
		s.path = []string{w.fold(name.Schema, w.env.FoldRelations)}
	}
	base, before := w.fold(name.Name, w.env.FoldRelations), len(dst)
	for _, schema := range s.path {
		if rel := lookUp(w.cache.relations, catalog.Name{Schema: schema, Name: base}, &w.wantRelations); rel != nil {
			dst = append(dst, rel)
			if !s.every {
				break
			}
		}
	}
	if must && len(dst) == before {
		recheck(w, w.cache.relations, s.path, base, &w.wantRelations)
	}
	return dst
}

// linked returns a relation that the catalog itself has named, or nil if the account cannot see it.
func (w *walker) linked(name catalog.Name) *relation {
	rel := lookUp(w.cache.relations, name, &w.wantRelations)
	if rel == nil {
		recheck(w, w.cache.relations, []string{name.Schema}, name.Name, &w.wantRelations)
	}
	return rel
}

// routines appends the routines that a name may stand for, as resolve does relations.
func (w *walker) routines(dst []*overloads, name sql.Name, s scope, must bool) []*overloads {
	path, outer := s.routinePath, w.env.RoutinePath
	if name.Schema != "" {
		path, outer = []string{w.fold(name.Schema, w.env.FoldRelations)}, nil
	}
	base, before := w.fold(name.Name, w.env.FoldRoutines), len(dst)
	for _, schema := range path {
		if o := lookUp(w.cache.routines, catalog.Name{Schema: schema, Name: base}, &w.wantRoutines); o != nil {
			dst = append(dst, o)
		}
	}
	// The path of a piece of code need not list the schema of the built-ins.
	for _, schema := range outer {
		if slices.Contains(path, schema) {
			continue
		}
		o := lookUp(w.cache.routines, catalog.Name{Schema: schema, Name: base}, &w.wantRoutines)
		if o != nil && (o.pure || slices.ContainsFunc(o.others, func(r *routine) bool { return r.BuiltIn })) {
			dst = append(dst, o)
		}
	}
	if must && len(dst) == before {
		recheck(w, w.cache.routines, path, base, &w.wantRoutines)
	}
	return dst
}

func lookUp[T comparable](entries map[catalog.Name]entry[T], name catalog.Name, want *[]catalog.Name) T {
	e, known := entries[name]
	if !known {
		*want = append(*want, name)
	}
	return e.value
}

// recheck notes that the plan lacks a name, and asks for it wherever it has not been looked for lately.
func recheck[T comparable](w *walker, entries map[catalog.Name]entry[T], path []string, base string, want *[]catalog.Name) {
	w.plan.Provisional = true
	if w.started.IsZero() {
		w.started = time.Now()
	}
	for _, schema := range path {
		name := catalog.Name{Schema: schema, Name: base}
		if e, known := entries[name]; known && w.started.Sub(e.at) >= recheckAfter {
			*want = append(*want, name)
		}
	}
}
