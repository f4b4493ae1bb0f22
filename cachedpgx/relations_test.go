package cachedpgx

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// named reads "schema.name", or a name in public.
func named(text string) catalog.Name {
	if schema, name, ok := strings.Cut(text, "."); ok {
		return catalog.Name{Schema: schema, Name: name}
	}
	return catalog.Name{Schema: "public", Name: text}
}

// relation returns nil if there is none.
func (l *link) relation(t testing.TB, name string) *catalog.Relation {
	t.Helper()
	relations, err := l.Relations(t.Context(), []catalog.Name{named(name), named("missing"), named("bad\x00\xff")})
	check(t, err)
	if len(relations) == 0 {
		return nil
	}
	if len(relations) > 1 || relations[0].Name != named(name) {
		t.Fatalf("asked for %s, got %d relations from %v", name, len(relations), relations[0].Name)
	}
	return relations[0]
}

// printed is SQL as the catalog gives it when the server has printed it.
func printed(text string) catalog.Code {
	return catalog.Code{Text: text, Syntax: pgxDialect{}.Traits().Syntax, Path: []string{"pg_catalog"}}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

func TestRelationKinds(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, decoys, `CREATE TABLE item (id int); CREATE TABLE "It's ""é""" (); CREATE INDEX by_id ON item (id);
			CREATE VIEW v AS SELECT id FROM item; CREATE MATERIALIZED VIEW m AS TABLE item; CREATE SEQUENCE s;
			CREATE FOREIGN DATA WRAPPER w; CREATE SERVER far FOREIGN DATA WRAPPER w; CREATE FOREIGN TABLE f () SERVER far;
			CREATE TYPE pair AS (a int); CREATE TYPE mood AS ENUM ('ok'); CREATE TABLE moody (m mood[]);
			CREATE FUNCTION score(mood) RETURNS int LANGUAGE sql RETURN (SELECT count(*) FROM item);
			CREATE CAST (mood AS int) WITH FUNCTION score AS IMPLICIT`)
		user := db.NewUser(t)
		db.Exec(t, "ALTER ROLE "+user.User+" SET search_path = decoy, pg_catalog, public")
		session := dial(t, db.DSN)
		session.mustRun(t, "CREATE TEMP TABLE scratch (); CREATE TEMP VIEW window_on AS TABLE item")
		temp := testenv.Must(session.Query(t.Context(), "SELECT pg_my_temp_schema()::regnamespace"))[0][0]

		eachRoute(t, user, func(t *testing.T, open func() *link) {
			l := open()
			for name, want := range map[string]catalog.Kind{
				"item": catalog.Table, `It's "é"`: catalog.Table, "m": catalog.Table, "v": catalog.View, "s": catalog.Live,
				"pg_catalog.pg_class": catalog.Live, "pg_catalog.pg_settings": catalog.Live, "information_schema.tables": catalog.Live,
				temp + ".scratch": catalog.Live, temp + ".window_on": catalog.Remote,
				"f": catalog.Remote, "moody": catalog.Remote, "mood": catalog.View,
			} {
				equal(t, name, l.relation(t, name).Kind, want)
			}
			for _, name := range []string{"by_id", "pair", "ITEM", "pg_temp.scratch", "pg_catalog.int4"} {
				equal(t, name, l.relation(t, name), nil)
			}
			view := l.relation(t, "v").Definition
			if !strings.HasSuffix(view.Text, "FROM public.item") || !slices.Equal(view.Path, []string{"pg_catalog"}) {
				t.Errorf("got view %+v", view)
			}
			equal(t, "cast", l.relation(t, "mood").Definition.Text, `SELECT "public"."score"()`)
		})
	})
}

func TestColumnsAndKeys(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
			CREATE DOMAIN whole AS int;
			CREATE TABLE t (gone int, a int2, b int8 UNIQUE, c uuid, d text, e varchar(7), f text COLLATE loose, g char(3), h whole,
				i int GENERATED ALWAYS AS (a + 1) STORED, PRIMARY KEY (c, a) INCLUDE (b), UNIQUE (g) DEFERRABLE);
			ALTER TABLE t DROP gone;
			CREATE UNIQUE INDEX ON t (a) WHERE a > 0; CREATE UNIQUE INDEX ON t (d text_pattern_ops);
			CREATE UNIQUE INDEX ON t (e) INCLUDE (a); CREATE UNIQUE INDEX ON t (f COLLATE "C");
			CREATE TABLE late (id int PRIMARY KEY DEFERRABLE);
			CREATE TABLE base (id int PRIMARY KEY); CREATE TABLE heir () INHERITS (base);
			CREATE TABLE sale (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF sale DEFAULT`)
		l := dial(t, db.NewUser(t).DSN)
		equal(t, "columns", l.relation(t, "t").Columns, []catalog.Column{
			{Name: "a", Type: catalog.Integer, Min: math.MinInt16, Max: math.MaxInt16},
			{Name: "b", Type: catalog.Integer, Min: math.MinInt64, Max: math.MaxInt64, Unique: true},
			{Name: "c", Type: catalog.UUID},
			{Name: "d", Type: catalog.ExactText},
			{Name: "e", Type: catalog.ExactText, Max: 7, Unique: true},
			{Name: "f", Type: catalog.Text},
			{Name: "g", Type: catalog.Text},
			{Name: "h"},
			{Name: "i", Type: catalog.Integer, Min: math.MinInt32, Max: math.MaxInt32, Computed: true},
		})
		for name, want := range map[string][]int{"t": {2, 0}, "late": nil, "base": nil, "sale": {0}, "low": {0}} {
			equal(t, "key of "+name, l.relation(t, name).Key, want)
		}
		equal(t, "children", l.relation(t, "base").Children, []catalog.Name{named("heir")})
		equal(t, "parents", l.relation(t, "low").Parents, []catalog.Name{named("sale")})

		db.Exec(t, `CREATE FUNCTION alike(varchar, varchar) RETURNS bool LANGUAGE sql IMMUTABLE RETURN lower($1) = lower($2);
			CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = alike)`)
		equal(t, "type under a user's =", l.relation(t, "t").Columns[4].Type, catalog.Other)
	})
}

func TestTimesWithAZoneAreFoundInAnyType(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE DOMAIN opening AS timetz; CREATE TABLE direct (a timetz); CREATE TABLE nested (a opening[]);
			CREATE TABLE dated (a timestamptz, b time)`)
		l := dial(t, db.DSN)
		for name, want := range map[string]bool{"direct": true, "nested": true, "dated": false} {
			equal(t, name, l.relation(t, name).TimeOfDay, want)
		}
		equal(t, "cast", l.relation(t, "opening").Definition.Text, `SELECT "pg_catalog"."timetz"()`)
	})
}

func TestForeignKeysAreSeenFromTheirTarget(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE TABLE shop (id int PRIMARY KEY, code int, UNIQUE (code, id)) PARTITION BY RANGE (id);
			CREATE TABLE part PARTITION OF shop DEFAULT; CREATE SCHEMA far;
			CREATE TABLE a (s int REFERENCES shop ON DELETE CASCADE);
			CREATE TABLE far.b (x int, y int, FOREIGN KEY (y, x) REFERENCES shop (code, id) ON DELETE SET NULL ON UPDATE CASCADE)`)
		l := dial(t, db.NewUser(t).DSN)
		for _, name := range []string{"shop", "part"} {
			relation := l.relation(t, name)
			slices.SortFunc(relation.References, func(a, b catalog.Reference) int { return strings.Compare(a.Child.Name, b.Child.Name) })
			equal(t, name, relation.References, []catalog.Reference{
				{Child: named("a"), Columns: []string{"id"}, ChildColumns: []string{"s"}, OnDelete: sql.Delete},
				{Child: named("far.b"), Columns: []string{"code", "id"}, ChildColumns: []string{"y", "x"}, OnDelete: sql.Update, OnUpdate: sql.Update},
			})
			equal(t, "triggers", relation.Triggers, nil)
		}
	})
}

func TestAllCodeThatAWriteRunsIsListed(t *testing.T) {
	const insert, update, remove = sql.Insert, sql.Update, sql.Delete
	calls := func(on sql.Op, name string) catalog.Trigger { return catalog.Trigger{On: on, Calls: named(name)} }
	runs := func(on sql.Op, text string) catalog.Trigger {
		return catalog.Trigger{On: on, Code: printed(text)}
	}
	onWrite := []catalog.Trigger{runs(insert|update, `SELECT "public"."f"()`)}
	cases := []struct {
		script string
		want   []catalog.Trigger
	}{
		{"CREATE TABLE t (id serial CHECK (id > 0), at date DEFAULT now())", nil},
		{"CREATE TABLE t (id int DEFAULT f(1))", onWrite},
		{"CREATE TABLE t (id int CHECK (### id > 0))", onWrite},
		{"CREATE TABLE t (id int GENERATED ALWAYS AS (f(1)) STORED)", onWrite},
		{"CREATE TABLE t (id int); CREATE INDEX ON t (f(id))", onWrite},
		{"CREATE TABLE t (id int); CREATE INDEX ON t (id) WHERE f(id) > 0", onWrite},
		{"CREATE TABLE t (id int) PARTITION BY LIST (f(id))", onWrite},
		{"CREATE DOMAIN d AS int CHECK (f(VALUE) > 0); CREATE DOMAIN e AS d[]; CREATE TYPE c AS (e e); CREATE TABLE t (c c)", onWrite},
		{"CREATE DOMAIN g AS int DEFAULT f(1); CREATE TABLE t (id g)", onWrite},
		{"CREATE TABLE t (s text DEFAULT set_config('a.b', 'c', false))", []catalog.Trigger{runs(insert|update, `SELECT "pg_catalog"."set_config"()`)}},
		{`CREATE TABLE t (id int); CREATE TRIGGER x AFTER DELETE ON t FOR EACH ROW WHEN (f(OLD.id) > 0) EXECUTE FUNCTION fire();
			ALTER TABLE t DISABLE TRIGGER x`, []catalog.Trigger{calls(remove, "fire"), runs(remove, `SELECT "public"."f"()`)}},
		{"CREATE TABLE t (); CREATE TRIGGER x AFTER TRUNCATE ON t EXECUTE FUNCTION fire()", []catalog.Trigger{calls(sql.Truncate, "fire")}},
		{"CREATE TABLE t (); CREATE CONSTRAINT TRIGGER x AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION fire()",
			[]catalog.Trigger{{On: insert, Calls: named("fire"), Deferred: true}}},
		{`CREATE TABLE whole (id int) PARTITION BY LIST (id); CREATE TABLE t PARTITION OF whole DEFAULT;
			CREATE TRIGGER x AFTER INSERT ON whole FOR EACH ROW EXECUTE FUNCTION fire()`, []catalog.Trigger{calls(insert|update, "fire")}},
		{`CREATE TABLE t ("At" timestamp); CREATE TRIGGER x BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION moddatetime("At")`,
			[]catalog.Trigger{runs(update, `BEGIN NEW."At" := NULL; RETURN NEW; END`)}},
		{`CREATE TABLE t (v tsvector, s text);
			CREATE TRIGGER x BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(v, 'pg_catalog.simple', s)`,
			[]catalog.Trigger{runs(insert, `BEGIN NEW."v" := NULL; RETURN NEW; END`)}},
		{`CREATE TABLE t (s text); CREATE RULE "DO" AS ON DELETE TO t WHERE old.s = ' DO ' DO INSTEAD (DELETE FROM log; SELECT 1 AS a)`,
			[]catalog.Trigger{runs(remove, `SELECT ( old . s = ' DO ' :: text ); DELETE FROM public . log ; SELECT 1 AS a`)}},
		{"CREATE TABLE t (); CREATE RULE r AS ON UPDATE TO t DO ALSO DELETE FROM log", []catalog.Trigger{runs(update, "SELECT true; DELETE FROM public . log")}},
		{"CREATE VIEW t AS TABLE log; CREATE RULE r AS ON INSERT TO t DO INSTEAD NOTHING", []catalog.Trigger{runs(insert, "SELECT true")}},
	}
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE EXTENSION moddatetime; CREATE TABLE log (id int);
			CREATE FUNCTION f(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN 1; END';
			CREATE OPERATOR ### (RIGHTARG = int, FUNCTION = f);
			CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END'`)
		admin, l := dial(t, db.DSN), dial(t, db.NewUser(t).DSN)
		for i, c := range cases {
			admin.mustRun(t, fmt.Sprintf("CREATE SCHEMA s%d; SET search_path = s%[1]d, public; %s", i, c.script))
			equal(t, c.script, l.relation(t, fmt.Sprintf("s%d.t", i)).Triggers, c.want)
		}
	})
}

func TestPoliciesAreListed(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE TABLE t (id int); ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON t USING (id > 1) WITH CHECK (id > 2)`)
		relation := dial(t, db.NewUser(t).DSN).relation(t, "t")
		equal(t, "row security", relation.RowSecurity, true)
		want := []catalog.Code{printed("(id > 1)"), printed("(id > 2)")}
		want[0].Variables, want[1].Variables = relation.Columns, relation.Columns
		equal(t, "policies", relation.Policies, want)
	})
}

func TestCatalogDoesNotWaitForATransaction(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, "CREATE TABLE t (id serial CHECK (id > 0)); CREATE VIEW v AS TABLE t")
		dial(t, db.DSN).mustRun(t, "BEGIN; TRUNCATE t")
		l := dial(t, db.DSN)
		if _, err := l.Relations(t.Context(), []catalog.Name{named("v")}); err == nil {
			t.Error("a view over a locked table was printed")
		}
		equal(t, "locked table", l.relation(t, "t").Kind, catalog.Table)
	})
}

func BenchmarkCatalogAmong5000Tables(b *testing.B) {
	db := testenv.PostgreSQL(b).NewDatabase(b)
	db.Exec(b, `DO $$ BEGIN FOR i IN 1..5000 LOOP
		EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, up int REFERENCES t%s)', i, greatest(i - 1, 1)); COMMIT; END LOOP; END $$`)
	l := dial(b, db.DSN)
	b.Run("relation", func(b *testing.B) {
		for b.Loop() {
			l.relation(b, "t2500")
		}
	})
	b.Run("routines", func(b *testing.B) {
		for b.Loop() {
			testenv.Must(l.Routines(b.Context(), []catalog.Name{named("pg_catalog.="), named("pg_catalog.count"), named("=")}))
		}
	})
}
