package deps_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

const anyState = sql.Settings | sql.Naming | sql.Temporary

func TestNamesResolveThroughThePath(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item shop other.item other.extra")
	db.reads("SELECT * FROM item", "item")
	db.reads("SELECT * FROM other.item", "other.item")
	db.reads("SELECT shop FROM item", "item shop")
	db.env.Path = []string{"other", "app"}
	db.reads("SELECT * FROM item, shop, extra", "other.extra other.item shop")
}

func TestLetterCaseFollowsTheServer(t *testing.T) {
	db := newDatabase(t, mysql)
	db.tables("item Item")
	db.reads("SELECT LOWER(a) FROM Item", "Item")
	db.env.FoldRelations = true
	db.reads("SELECT a FROM APP.Item", "item")

	db = newDatabase(t, sql.Syntax{Family: sql.SQLite})
	db.env.FoldRelations = true
	db.tables("Ét ét")
	db.reads("SELECT a FROM ÉT", "Ét")
}

func TestViewsAreFollowedToTheirTables(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item other.item stored")
	db.view("inner_view", "SELECT * FROM item").Definition.Path = []string{"other"}
	db.view("outer_view", "SELECT * FROM inner_view, stored, outer_view")
	db.table("stored").Definition = db.code("SELECT * FROM item")

	p := db.reads("SELECT * FROM outer_view", "other.item stored")
	check(t, "UsesCode", p.UsesCode, true)
	check(t, "Direct", fmt.Sprint(p.Direct), "[{app outer_view}]")
	check(t, "Relations", len(p.Relations), 4)
	check(t, "UsesCode of a table", db.reads("SELECT * FROM stored", "stored").UsesCode, false)
}

func TestUnsafeReadsBypass(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item")
	db.table("pg_catalog.pg_class").Kind = catalog.Live
	db.table("far").Kind = catalog.Remote
	db.inherit("far", "parted")
	db.view("timed", "SELECT now() FROM item")
	db.view("locked", "SELECT * FROM item FOR UPDATE")
	db.view("constant", "SELECT 1")
	db.view("dangling", "SELECT * FROM gone")
	for text, reason := range map[string]string{
		"SELECT * FROM pg_class":                "system table",
		"SELECT * FROM far":                     "foreign table",
		"SELECT * FROM parted":                  "foreign table",
		"SELECT * FROM timed":                   "volatile function",
		"SELECT * FROM locked":                  "locking read",
		"SELECT * FROM dangling":                "unknown table",
		"SELECT current_setting('x') FROM item": "reads a setting",
		"SELECT * FROM constant":                "no table",
		"SELECT 1":                              "no table",
		"SELECT NOW()":                          "no table",
		"SELECT lower('A')":                     "no table",
		"SHOW timezone":                         "not a query",
		"SELECT 1; SELECT * FROM item":          "not a query",
	} {
		db.bypasses(text, reason)
	}
}

func TestFunctionsAreJudgedByTheirBodies(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item log")
	db.function("total", "SELECT count(*) FROM item")
	db.function("loose", "SELECT count(*) FROM item").Declared = false
	db.function("ping", "SELECT pong()")
	db.function("pong", "SELECT ping() FROM item")
	db.function("noted", "BEGIN INSERT INTO log VALUES (1); RETURN 1; END")
	db.function("opaque", "").ReadOnly = true
	db.function("overloaded", "SELECT 1")
	db.function("overloaded", "DELETE FROM log")
	db.view("noting", "SELECT noted()")

	check(t, "UsesCode", db.reads("SELECT total()", "item").UsesCode, true)
	db.reads("SELECT ping()", "item")
	db.bypasses("SELECT loose()", "function not declared stable")
	db.bypasses("SELECT opaque() FROM item", "unreadable definition")
	db.writes("SELECT noted() FROM item", "log")
	db.writes("SELECT * FROM noting", "log")
	db.writes("SELECT overloaded()", "log")
	db.writes("INSERT INTO item SELECT * FROM noting", "item log")
}

func TestOperatorsAndAttributesAreCalls(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item rate")
	db.function("###", "SELECT a FROM rate")
	db.function("gross", "SELECT a FROM rate").Attribute = true
	db.function("b", "")
	db.reads("SELECT a ### 1 FROM item", "item rate")
	db.reads("SELECT i.gross FROM item i", "item rate")
	check(t, "Provisional", db.reads("SELECT i.b::text FROM item i", "item").Provisional, false)
}

func TestHiddenCodeMayDoWhatItsKindAllows(t *testing.T) {
	pg := newDatabase(t, postgres)
	pg.function("hidden", "")
	pg.function("dynamic", "BEGIN EXECUTE 'x'; END")
	pg.function("moving", "BEGIN SET search_path = other; RETURN 1; END")
	pg.function("creating", "CREATE VIEW v AS SELECT 1")
	my := newDatabase(t, mysql)
	my.function("hidden", "")
	for text, db := range map[string]*database{
		"SELECT hidden()": pg, "SELECT dynamic()": pg, "SELECT moving()": pg, "SELECT creating()": pg,
		"SELECT absent()": pg, "CALL hidden()": my,
	} {
		p := db.reaches(text, invalidate.Schema)
		check(t, text+": Effects", p.Effects, anyState)
		check(t, text+": Tx", p.Tx, sql.TxUnclear)
		check(t, text+": Provisional", p.Provisional, text == "SELECT absent()")
	}
	p := my.reaches("SELECT hidden()", invalidate.AllRows)
	check(t, "Tx", p.Tx, sql.TxNone)
	check(t, "Immediate", p.Immediate, true)
}

func TestHiddenViewMayWriteAndWarnsOnce(t *testing.T) {
	db := newDatabase(t, mysql)
	db.view("secret", "")
	for _, text := range []string{"SELECT * FROM secret", "SELECT a FROM secret", "UPDATE secret SET a = 1"} {
		check(t, "Immediate", db.reaches(text, invalidate.AllRows).Immediate, true)
	}
	if len(db.warnings) != 1 || !strings.Contains(db.warnings[0], "SHOW VIEW") {
		t.Errorf("warnings: %q", db.warnings)
	}
}

func TestRowSecurityNeedsAScope(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("member")
	db.function("tenant", "SELECT current_setting('app.tenant')")
	secure := func(table, policy string) {
		r := db.table(table)
		r.RowSecurity, r.Policies = true, []catalog.Code{db.code(policy)}
	}
	secure("doc", "a = tenant() AND b IN (SELECT b FROM member)")
	secure("offer", "a > now()")
	db.view("docs", "SELECT * FROM doc")

	check(t, "NeedsCallerScope", db.reads("SELECT * FROM docs", "doc member").NeedsCallerScope, true)
	check(t, "NeedsCallerScope without a policy", db.reads("SELECT * FROM member", "member").NeedsCallerScope, false)
	db.bypasses("SELECT tenant() FROM doc", "reads a setting")
	db.bypasses("SELECT * FROM offer", "volatile function")
	db.invalidates("UPDATE doc SET a = 1 WHERE id = 1", "SELECT count(*) FROM doc", true)
}

func TestCodeWithoutAPathUsesThoseOfItsCallers(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item other.item")
	db.function("total", "SELECT count(*) FROM item")
	db.function("pinned", "SELECT app.total(), lower('A')").Body.Path = []string{"other"}
	db.reads("SELECT total()", "item")
	db.reads("SELECT pinned()", "item other.item")
}

func TestEffectsOfCodeReachThePlan(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("item")
	db.function("local_zone", "BEGIN SET LOCAL timezone = 'UTC'; END")
	db.function("zone", "BEGIN SET timezone = 'UTC'; END")
	db.function("commits", "BEGIN DELETE FROM item; COMMIT; END")
	db.function("wanders", "BEGIN PERFORM set_config('search_path', 'x', false); DELETE FROM item; END")

	check(t, "local", db.plan("SELECT local_zone()").Effects, sql.Settings|sql.Local)
	check(t, "lasting", db.plan("SELECT local_zone(), zone()").Effects, sql.Settings)
	check(t, "set_config", db.bypasses("SELECT set_config('a', 'b', true)", "no table").Effects, sql.Settings|sql.Naming)
	check(t, "Tx", db.writes("CALL commits()", "item").Tx, sql.TxUnclear)
	db.reaches("SELECT wanders()", invalidate.AllRows)
	db.reaches("SET search_path = other; DELETE FROM item", invalidate.Schema)
}

func TestTagsStayWithinTheirBound(t *testing.T) {
	db := newDatabase(t, postgres)
	for i := range invalidate.MaxTags {
		db.inherit(fmt.Sprint("huge", i), "huge")
		if i < invalidate.MaxTags-2 {
			db.inherit(fmt.Sprint("big", i), "big")
		}
	}
	db.bypasses("SELECT * FROM huge", "too many tables")
	db.reaches("DELETE FROM huge", invalidate.AllRows)

	p := db.plan("SELECT * FROM big")
	tags := p.ReadTags(nil, nil)
	check(t, "Bypass", p.Bypass, "")
	check(t, "tags", len(tags), invalidate.MaxTags)
	check(t, "tags start with Reads", slices.Equal(tags[:len(p.Reads)], p.Reads), true)
}

func TestTangledRoutinesAreGivenUp(t *testing.T) {
	db := newDatabase(t, postgres)
	const routines = 12
	for i := range routines {
		db.function(fmt.Sprint("f", i), "SELECT app.every()").Body.Path = []string{fmt.Sprint("s", i)}
		db.function("every", fmt.Sprintf("SELECT app.f%d()", i))
	}
	db.reaches("SELECT every()", invalidate.Schema)
}

func TestATimeWithoutADateDependsOnToday(t *testing.T) {
	for syntax, texts := range map[sql.Syntax][]string{
		mysql:    {"CAST(a AS TIME)", "CONVERT(a, time(3))", "TIME '10:00'"},
		postgres: {"a::timetz", "a::time with time zone", "TIME WITH TIME ZONE '10:00'", "a AT TIME ZONE 'CET'", `a::pg_catalog."timetz"`},
	} {
		db := newDatabase(t, syntax)
		db.table("item").Columns[1].Temporal = true
		db.table("shift").TimeOfDay = true
		dated := func(query string) bool { return slices.Contains(db.plan(query).ReadTags(nil, nil), deps.Today) }
		check(t, "a plain query", dated("SELECT created_time FROM item"), false)
		check(t, "a column", dated("SELECT a FROM shift"), true)
		for i, text := range texts {
			query, view := "SELECT "+text+" FROM item", fmt.Sprint("v", i)
			db.view(view, query)
			check(t, text, dated(query), true)
			check(t, text+" in a view", dated("SELECT a FROM "+view), true)
		}
		db.env.ClockSkewed = true
		check(t, "a column, by another clock", db.plan("SELECT a FROM shift").Bypass, "clocks differ")
		check(t, "a plain query, by another clock", db.plan("SELECT a FROM item").Bypass, "")
	}
}
