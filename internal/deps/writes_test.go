package deps_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestForeignKeyActionsAreFollowedToAnyDepth(t *testing.T) {
	db := newDatabase(t, postgres)
	db.reference("post", "author", sql.Delete, sql.Update)
	db.reference("reply", "post", sql.Delete, 0)
	db.reference("reply", "reply", sql.Delete, 0)
	db.reference("pinned", "reply", sql.Update, 0)
	db.reference("guarded", "author", 0, 0)
	db.reference("beyond", "pinned", sql.Delete, 0)

	p := db.writes("DELETE FROM author WHERE id = 1", "author pinned post reply")
	check(t, "Direct", fmt.Sprint(p.Direct), "[{app author}]")
	db.writes("INSERT INTO author VALUES (1, 2, 3)", "author")
	db.writes("UPDATE author SET a = 1", "author")
	db.writes("UPDATE author SET id = 1", "author post")
	db.writes("UPDATE author SET (id, a) = (1, 2)", "author post")
	db.writes("TRUNCATE author", "author")
	db.writes("TRUNCATE author CASCADE", "author beyond guarded pinned post reply")

	db.invalidates("DELETE FROM author WHERE id = 1", "SELECT a FROM author WHERE id = 2", false)
	db.invalidates("DELETE FROM author WHERE id = 1", "SELECT a FROM post WHERE id = 2", true)
	db.invalidates("DELETE FROM reply WHERE id = 1", "SELECT a FROM reply WHERE id = 2", true)
}

func TestReplacingTableDeletesOnInsert(t *testing.T) {
	db := newDatabase(t, sql.Syntax{Family: sql.SQLite})
	db.reference("post", "author", sql.Delete, 0)
	db.table("author").Replaces = true
	db.writes("INSERT INTO author VALUES (1, 2, 3)", "author post")
	db.invalidates("INSERT INTO author VALUES (1, 2, 3)", "SELECT a FROM author WHERE id = 2", true)
}

func TestTriggersFireByOperation(t *testing.T) {
	db := newDatabase(t, mysql)
	db.tables("audit total")
	db.trigger("item", sql.Insert, "INSERT INTO audit VALUES (NOW(), NEW.a, 0)")
	db.trigger("audit", sql.Insert, "BEGIN UPDATE total SET a = a + 1; INSERT INTO item VALUES (1, 2, 3); END")
	db.trigger("item", sql.Update, "SET NEW.b = NOW()")
	db.trigger("item", sql.Delete, "")

	db.writes("INSERT INTO item VALUES (1, 2, 3)", "audit item total")
	db.writes("UPDATE item SET a = 1", "item")
	p := db.reaches("DELETE FROM item", invalidate.AllRows)
	check(t, "Tx", p.Tx, sql.TxNone)
	check(t, "Effects", p.Effects, 0)

	const update = "UPDATE item SET a = 1 WHERE id = 1"
	db.invalidates(update, "SELECT a FROM item WHERE id = 2", false)
	db.invalidates(update, "SELECT count(b) FROM item", true)
	db.invalidates(update, "SELECT count(*) FROM item", false)
}

func TestTriggerRoutinesSetOnlyWhatTheyAssign(t *testing.T) {
	db := newDatabase(t, postgres)
	calls := func(table, routine string) {
		r := db.table(table)
		r.Triggers = append(r.Triggers, catalog.Trigger{On: sql.Insert | sql.Update, Calls: nameOf(routine)})
	}
	db.function("helper", "BEGIN RETURN 1; END")
	db.function("stamp", "BEGIN NEW.b := helper(); RETURN NEW; END")
	db.function("swap", "BEGIN RETURN OLD; END")
	db.function("compiled", "").Behaviour = catalog.Volatile
	db.function("hidden", "")
	calls("stamped", "stamp")
	db.trigger("stamped", sql.Insert|sql.Update, "SELECT nextval(), helper()")
	calls("swapped", "swap")
	calls("native", "compiled")
	calls("opaque", "hidden")
	calls("lost", "absent")

	db.invalidates("UPDATE stamped SET a = 1 WHERE id = 1", "SELECT a FROM stamped WHERE id = 2", false)
	db.invalidates("INSERT INTO stamped VALUES (1, 1, 1)", "SELECT count(*) FROM stamped WHERE a = 2", false)
	db.invalidates("INSERT INTO stamped VALUES (1, 1, 1)", "SELECT count(*) FROM stamped WHERE b = 2", true)
	db.invalidates("UPDATE swapped SET a = 1 WHERE id = 1", "SELECT a FROM swapped WHERE id = 2", true)
	db.invalidates("UPDATE native SET a = 1 WHERE id = 1", "SELECT a FROM native WHERE id = 2", true)
	db.reaches("UPDATE opaque SET a = 1", invalidate.AllRows)
	db.reaches("UPDATE lost SET a = 1", invalidate.AllRows)
}

func TestWritesPassThroughViews(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("shop audit")
	db.reference("part", "item", sql.Delete, 0)
	db.view("listing", "SELECT * FROM item JOIN shop USING (id)")
	db.view("front", "SELECT * FROM listing")
	db.trigger("front", sql.Insert, "INSERT INTO audit VALUES (1)")

	db.writes("DELETE FROM front", "front item listing part shop")
	db.writes("INSERT INTO front VALUES (1)", "audit front item listing shop")
	db.invalidates("UPDATE front SET a = 1 WHERE id = 1", "SELECT b FROM item WHERE id = 2", true)
	db.invalidates("UPDATE item SET a = 1 WHERE id = 1", "SELECT b FROM front WHERE id = 2", true)
	db.invalidates("UPDATE item SET a = 1 WHERE id = 1", "SELECT i.b FROM item i, front WHERE i.id = 2", true)
}

func TestInheritanceIsFollowedBothWays(t *testing.T) {
	db := newDatabase(t, postgres)
	db.tables("audit")
	db.inherit("old", "event")
	db.inherit("recent", "event")
	db.inherit("today", "recent")
	db.inherit("today", "urgent")
	db.inherit("other", "urgent")
	db.trigger("old", sql.Insert, "INSERT INTO audit VALUES (1)")
	db.reference("note", "old", sql.Delete, 0)

	db.reads("SELECT * FROM event", "event old recent today")
	db.writes("DELETE FROM today", "event recent today urgent")
	db.writes("UPDATE old SET a = 1", "event old")
	db.writes("UPDATE event SET a = 1", "audit event note old recent today urgent")
	db.invalidates("UPDATE old SET a = 1 WHERE id = 1", "SELECT b FROM event WHERE id = 2", true)
	db.invalidates("UPDATE event SET a = 1 WHERE id = 1", "SELECT b FROM old WHERE id = 2", true)
}

func TestUnseenTablesMayBeAnything(t *testing.T) {
	db := newDatabase(t, mysql)
	db.table("far").Kind = catalog.Remote
	db.table("one").HiddenTriggers = "grant TRIGGER"
	db.table("two").HiddenTriggers = "grant TRIGGER"
	db.table("parent").References = []catalog.Reference{{Child: nameOf("other.unseen"), OnDelete: sql.Delete}}

	db.reads("SELECT * FROM one", "one")
	check(t, "warnings after a read", len(db.warnings), 0)
	for _, table := range []string{"far", "one", "two", "parent", "absent"} {
		p := db.reaches("DELETE FROM "+table, invalidate.AllRows)
		check(t, table+": Provisional", p.Provisional, table == "parent" || table == "absent")
	}
	if len(db.warnings) != 1 || !strings.Contains(db.warnings[0], "grant TRIGGER") {
		t.Errorf("warnings: %q", db.warnings)
	}
	check(t, "OtherSchemas", fmt.Sprint(db.plan("DELETE FROM parent").OtherSchemas), "[other]")
}

func TestOtherSchemasAreNotCachedAndTheirWritesAreListed(t *testing.T) {
	db := newDatabase(t, mysql)
	db.tables("item other.item")
	db.table("heap").NonTransactional = true
	db.trigger("source", sql.Insert, "INSERT INTO other.item VALUES (1, 2, 3)")

	db.bypasses("SELECT * FROM other.item", "other schema")
	for text, want := range map[string]string{
		"UPDATE item i JOIN heap h ON i.id = h.id SET i.a = 1": "[]",
		"INSERT INTO source VALUES (1, 2, 3)":                  "[other]",
		"DELETE FROM other.absent":                             "[other]",
		"ALTER TABLE app.item ADD c INT":                       "[]",
		"DROP DATABASE IF EXISTS other":                        "[other]",
		"RENAME TABLE a.t TO b.t, c.t TO d.t":                  "[a b d c]",
		"ALTER TABLE other.item ADD c INT":                     "[other]",
	} {
		check(t, text, fmt.Sprint(db.plan(text).OtherSchemas), want)
	}
	check(t, "Immediate", db.writes("DELETE FROM heap", "heap").Immediate, true)
	check(t, "Immediate", db.writes("DELETE FROM item", "item").Immediate, false)

	db.env.Path = []string{"used"}
	p := db.reaches("DROP TABLE a.t, b.t, c.t, d.t, e.t, f.t, g.t, h.t, i.t, j.t", invalidate.Schema)
	if len(p.OtherSchemas) > 8 || p.OtherSchemas[0] != "used" {
		t.Errorf("OtherSchemas: %q", p.OtherSchemas)
	}
}

func TestTableLeavesOutTriggersAndCascades(t *testing.T) {
	db := newDatabase(t, postgres)
	db.inherit("part", "item")
	db.reference("note", "item", sql.Delete, 0)
	db.trigger("item", sql.Delete, "")
	db.view("items", "SELECT * FROM item")

	p, err := db.Table(t.Context(), sql.Name{Name: "items"}, &db.env)
	if err != nil {
		t.Fatal(err)
	}
	check(t, "Extent", p.Extent, invalidate.Tagged)
	check(t, "tags", db.names(p.AppendWriteTags(nil, nil)), "item items part")

	_, err = db.Table(t.Context(), sql.Name{Name: "absent"}, &db.env)
	check(t, "error", fmt.Sprint(err), `no table "absent"`)
}

func TestBlindPlanAssumesTheWorst(t *testing.T) {
	for text, want := range map[string]invalidate.Extent{
		"SELECT 1":           invalidate.Nothing,
		"BEGIN":              invalidate.Nothing,
		"SELECT * FROM item": invalidate.AllRows,
		"DELETE FROM item":   invalidate.AllRows,
		"SELECT f()":         invalidate.Schema,
		"DROP TABLE item":    invalidate.Schema,
	} {
		p := deps.WithoutCatalog(sql.Analyze(text, postgres), &catalog.Env{})
		check(t, text, p.Extent, want)
		check(t, text+" bypasses", p.Bypass != "", true)
	}
}
