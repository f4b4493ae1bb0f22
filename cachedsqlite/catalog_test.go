package cachedsqlite

import (
	"crypto/rand"
	"database/sql/driver"
	"math"
	"reflect"
	"testing"

	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql/internal/catalog"
	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const (
	auditTrigger = `CREATE TRIGGER "insert" /* DELETE */ AFTER UPDATE OF id ON PARENT BEGIN DELETE FROM pair; END`
	testSchema   = `
		CREATE TABLE Parent (ID INTEGER PRIMARY KEY, name TEXT UNIQUE, price REAL, twice INT AS (id * 2));
		CREATE TABLE "it's" (a INTEGER PRIMARY KEY DESC REFERENCES PARENT ON DELETE CASCADE ON UPDATE SET NULL,
			b TEXT COLLATE NOCASE UNIQUE ON CONFLICT /**/ REPLACE, FOREIGN KEY (a, b) REFERENCES pair (Y, x));
		CREATE TABLE pair (x, y, PRIMARY KEY (y, x)) WITHOUT ROWID;
		CREATE UNIQUE INDEX partial ON parent (price) WHERE price > 0;
		CREATE VIEW "as" (n) AS SELECT id AS n FROM parent;
		CREATE VIRTUAL TABLE docs USING fts5 (body);
		CREATE TABLE docs_archive (n);
		ATTACH ':memory:' AS other; CREATE TABLE other.elsewhere (n);` + auditTrigger
)

func inMain(name string) catalog.Name { return catalog.Name{Schema: "main", Name: name} }

func eachSource(t *testing.T, test func(t *testing.T, describe func(catalog.Name) *catalog.Relation)) {
	for name, source := range map[string]catalog.Source{
		"private": connect(t, ":memory:", testSchema),
		"file":    connect(t, newPath(t)+noSync, testSchema).watch(),
	} {
		t.Run(name, func(t *testing.T) {
			test(t, func(name catalog.Name) *catalog.Relation {
				if found := testenv.Must(source.Relations(t.Context(), []catalog.Name{name})); len(found) > 0 {
					return found[0]
				}
				return nil
			})
		})
	}
}

func TestRelationsAreDescribed(t *testing.T) {
	const lo, hi = math.MinInt64, math.MaxInt64
	eachSource(t, func(t *testing.T, describe func(catalog.Name) *catalog.Relation) {
		for _, want := range []*catalog.Relation{{
			Name: inMain("parent"), Key: []int{0},
			Columns: []catalog.Column{
				{Name: "id", Type: catalog.Integer, Min: lo, Max: hi, Unique: true, AutoIncrement: true},
				{Name: "name", Type: catalog.ExactText, Unique: true},
				{Name: "price"},
				{Name: "twice", Type: catalog.Integer, Min: lo, Max: hi, Computed: true},
			},
			References: []catalog.Reference{{
				Child: inMain("it's"), Columns: []string{"id"}, ChildColumns: []string{"a"},
				OnDelete: sql.Delete, OnUpdate: sql.Update,
			}},
			Triggers: []catalog.Trigger{{On: sql.Update, Code: catalog.Code{Text: auditTrigger, Syntax: sqlitedb.Syntax}}},
		}, {
			Name: inMain("it's"), Key: []int{0}, Replaces: true,
			Columns: []catalog.Column{
				{Name: "a", Type: catalog.Integer, Min: lo, Max: hi, Unique: true},
				{Name: "b", Type: catalog.Text},
			},
		}, {
			Name: inMain("pair"), Key: []int{1, 0}, Columns: []catalog.Column{{Name: "x"}, {Name: "y"}},
			References: []catalog.Reference{{Child: inMain("it's"), Columns: []string{"y", "x"}, ChildColumns: []string{"a", "b"}}},
		}, {
			Name: inMain("as"), Kind: catalog.View,
			Definition: catalog.Code{Text: "SELECT id AS n FROM parent ", Syntax: sqlitedb.Syntax},
		}} {
			if got := describe(want.Name); !reflect.DeepEqual(got, want) {
				t.Errorf("got  %+v\nwant %+v", got, want)
			}
		}
	})
}

func TestOnlyOrdinaryTablesOfMainAreCacheable(t *testing.T) {
	eachSource(t, func(t *testing.T, describe func(catalog.Name) *catalog.Relation) {
		for name, want := range map[string]catalog.Kind{
			"docs": catalog.Remote, "docs_data": catalog.Live, "docs_archive": catalog.Table,
			"sqlite_master": catalog.Live, "pragma_table_info": catalog.Live, "dbstat": catalog.Live,
			"sqlite_dbpage": catalog.Remote, "json_each": catalog.Table, "json_tree": catalog.Table,
		} {
			if got := describe(inMain(name)); got == nil || got.Kind != want {
				t.Errorf("%s: %+v, want kind %d", name, got, want)
			}
		}
		for _, name := range []catalog.Name{inMain("elsewhere"), inMain("partial"), {Schema: "other", Name: "parent"}} {
			if got := describe(name); got != nil {
				t.Errorf("%v: %+v", name, got)
			}
		}
	})
}

func one(*sqlite.FunctionContext, []driver.Value) (driver.Value, error) { return int64(1), nil }

// withFunction connects through a driver that has one more function.
func withFunction(t *testing.T, name string, deterministic bool) client {
	var d sqlite.Driver
	if err := d.RegisterFunction(name, &sqlite.FunctionImpl{NArgs: -1, Scalar: one, Deterministic: deterministic}); err != nil {
		t.Fatal(err)
	}
	return attach(t, testenv.Must(d.Open(":memory:")))
}

func TestOnlyDeterministicFunctionsArePure(t *testing.T) {
	withFunction(t, "Steady", true)
	withFunction(t, "moody", false)
	c := withFunction(t, "soundex", false)
	for want, names := range map[catalog.Behaviour][]string{
		catalog.Pure: {
			"abs", "count", "max", "row_number", "group_concat", "date", "strftime", "coalesce", "iif",
			"json_extract", "json_group_array", "json_each", "like", "printf", "sqrt", "steady",
		},
		catalog.Volatile: {
			"random", "randomblob", "changes", "total_changes", "last_insert_rowid", "current_timestamp",
			"sqlite_offset", "pragma_table_info", "moody", "soundex",
		},
	} {
		for _, name := range names {
			if got := testenv.Must(c.Routines(t.Context(), []catalog.Name{{Name: name}})); len(got) != 1 || got[0].Behaviour != want {
				t.Errorf("%s: %+v, want behaviour %d", name, got[0], want)
			}
		}
	}
}

func TestFunctionThatStopsBeingPureChangesTheSchema(t *testing.T) {
	w := newWatched(t, "wal")
	name := rand.Text()
	withFunction(t, name, true)
	w.expect("quiet")
	withFunction(t, name, false)
	w.expect("schema", "quiet")
}

func TestVolatileOperatorIsUnsafe(t *testing.T) {
	if withFunction(t, "regexp", true).session().Unsafe != "" || withFunction(t, "regexp", false).session().Unsafe == "" {
		t.Error("REGEXP is judged wrongly")
	}
}
