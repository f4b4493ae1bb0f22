package deps_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

var (
	postgres = sql.Syntax{Family: sql.PostgreSQL}
	mysql    = sql.Syntax{Family: sql.MySQL, BackslashEscapes: true}
)

// database is a catalog.Source made by hand, with a planner on top.
type database struct {
	*deps.Planner
	t         testing.TB
	syntax    sql.Syntax
	env       catalog.Env
	relations map[catalog.Name]*catalog.Relation
	routines  []*catalog.Routine

	// before, if set, runs at the start of each call.
	before   func(context.Context) error
	busy     atomic.Bool
	calls    int
	asked    []catalog.Name
	warnings []string
}

func newDatabase(t testing.TB, syntax sql.Syntax) *database {
	db := &database{t: t, syntax: syntax, relations: map[catalog.Name]*catalog.Relation{}}
	db.env = catalog.Env{Database: "db", Path: []string{"pg_catalog", "app"}, RoutinePath: []string{"pg_catalog", "app"}}
	if syntax.Family == sql.MySQL {
		db.env = catalog.Env{
			Path: []string{"app"}, RoutinePath: []string{"", "app"}, FoldRoutines: true,
			Home: "app", HomeOnly: true, NonTransactional: true,
		}
	}
	for name, behaviour := range map[string]catalog.Behaviour{
		"=": catalog.Pure, "count": catalog.Pure, "lower": catalog.Pure, "now": catalog.Volatile,
		"nextval": catalog.Volatile, "current_setting": catalog.ReadsSetting, "set_config": catalog.SetsSession,
	} {
		db.routines = append(db.routines, &catalog.Routine{
			Name: catalog.Name{Schema: db.env.RoutinePath[0], Name: name}, Behaviour: behaviour, BuiltIn: true,
		})
	}
	db.Planner = deps.NewPlanner(db, func(_, message string) { db.warnings = append(db.warnings, message) })
	return db
}

func (db *database) enter(ctx context.Context, names []catalog.Name) error {
	if db.busy.Swap(true) {
		db.t.Error("calls to the source overlap")
	}
	defer db.busy.Store(false)
	db.calls++
	db.asked = append(db.asked, names...)
	if db.before != nil {
		return db.before(ctx)
	}
	return nil
}

func (db *database) Relations(ctx context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	var found []*catalog.Relation
	for _, name := range names {
		if r := db.relations[name]; r != nil {
			found = append(found, r)
		}
	}
	return found, db.enter(ctx, names)
}

func (db *database) Routines(ctx context.Context, names []catalog.Name) ([]*catalog.Routine, error) {
	found := slices.DeleteFunc(slices.Clone(db.routines), func(r *catalog.Routine) bool { return !slices.Contains(names, r.Name) })
	return found, db.enter(ctx, names)
}

// nameOf reads "schema.name", or a name in the schema app.
func nameOf(text string) catalog.Name {
	if schema, name, ok := strings.Cut(text, "."); ok {
		return catalog.Name{Schema: schema, Name: name}
	}
	return catalog.Name{Schema: "app", Name: text}
}

func (db *database) code(text string) catalog.Code {
	return catalog.Code{Text: text, Syntax: db.syntax, Hidden: text == ""}
}

// table returns a table, which it adds if need be.
func (db *database) table(name string) *catalog.Relation {
	n := nameOf(name)
	if db.relations[n] == nil {
		db.relations[n] = &catalog.Relation{Name: n, Key: []int{0}, Columns: []catalog.Column{
			{Name: "id", Type: catalog.Integer, Max: 1000},
			{Name: "a", Type: catalog.Integer, Max: 1000},
			{Name: "b", Type: catalog.Integer, Max: 1000},
		}}
	}
	return db.relations[n]
}

func (db *database) tables(names string) {
	for name := range strings.FieldsSeq(names) {
		db.table(name)
	}
}

// view adds a view, which is hidden if it has no text. The same goes for function and trigger.
func (db *database) view(name, text string) *catalog.Relation {
	r := db.table(name)
	r.Kind, r.Definition = catalog.View, db.code(text)
	return r
}

func (db *database) function(name, text string) *catalog.Routine {
	r := &catalog.Routine{Name: nameOf(name), Behaviour: catalog.AsWritten, Body: db.code(text), Declared: true}
	db.routines = append(db.routines, r)
	return r
}

func (db *database) trigger(table string, on sql.Op, text string) {
	r := db.table(table)
	r.Triggers = append(r.Triggers, catalog.Trigger{On: on, Code: db.code(text)})
}

func (db *database) reference(child, parent string, onDelete, onUpdate sql.Op) {
	r := db.table(parent)
	r.References = append(r.References, catalog.Reference{
		Child: db.table(child).Name, Columns: []string{"id"}, ChildColumns: []string{"a"}, OnDelete: onDelete, OnUpdate: onUpdate,
	})
}

func (db *database) inherit(child, parent string) {
	c, p := db.table(child), db.table(parent)
	c.Parents, p.Children = append(c.Parents, p.Name), append(p.Children, c.Name)
}

func (db *database) plan(text string) *deps.Plan {
	db.t.Helper()
	p, err := db.Plan(db.t.Context(), sql.Analyze(text, db.syntax), &db.env)
	if err != nil {
		db.t.Fatalf("%s: %v", text, err)
	}
	return p
}

func (db *database) tag(name catalog.Name) invalidate.Tag {
	return invalidate.Table(db.env.Database, name.Schema, name.Name)
}

// names returns the tables behind whole-table tags, sorted and without the schema app.
func (db *database) names(tags []invalidate.Tag) string {
	var names []string
	for _, tag := range tags {
		if tag == deps.Today {
			continue
		}
		found := "?"
		for name := range db.relations {
			if db.tag(name) == tag {
				found = strings.TrimPrefix(name.Schema+"."+name.Name, "app.")
			}
		}
		names = append(names, found)
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

func (db *database) reads(text, tables string) *deps.Plan {
	db.t.Helper()
	p := db.plan(text)
	if got := db.names(p.Reads); got != tables || p.Bypass != "" || p.Extent != invalidate.Nothing {
		db.t.Errorf("%s: reads %q with bypass %q and reach %d, want %q", text, got, p.Bypass, p.Extent, tables)
	}
	return p
}

func (db *database) bypasses(text, reason string) *deps.Plan {
	db.t.Helper()
	p := db.plan(text)
	if string(p.Bypass) != reason || p.Extent != invalidate.Nothing {
		db.t.Errorf("%s: bypass %q with reach %d, want %q and no write", text, p.Bypass, p.Extent, reason)
	}
	return p
}

func (db *database) reaches(text string, reach invalidate.Extent) *deps.Plan {
	db.t.Helper()
	p := db.plan(text)
	if p.Extent != reach || p.Bypass == "" {
		db.t.Errorf("%s: reach %d with bypass %q, want %d", text, p.Extent, p.Bypass, reach)
	}
	return p
}

func (db *database) writes(text, tables string) *deps.Plan {
	db.t.Helper()
	p := db.reaches(text, invalidate.Tagged)
	if got := db.names(p.Writes); got != tables {
		db.t.Errorf("%s: writes %q, want %q", text, got, tables)
	}
	return p
}

// invalidates checks whether a write and a read share a tag.
func (db *database) invalidates(write, read string, want bool) {
	db.t.Helper()
	tags := db.plan(read).ReadTags(nil, nil)
	got := slices.ContainsFunc(db.reaches(write, invalidate.Tagged).AppendWriteTags(nil, nil), func(tag invalidate.Tag) bool {
		return slices.Contains(tags, tag)
	})
	if got != want {
		db.t.Errorf("%s invalidates %s: %t, want %t", write, read, got, want)
	}
}

func check[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
