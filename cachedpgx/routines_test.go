package cachedpgx

import (
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func (l *link) routines(t *testing.T, name string) []*catalog.Routine {
	t.Helper()
	routines, err := l.Routines(t.Context(), []catalog.Name{named(name), named("missing")})
	check(t, err)
	if len(routines) == 0 || slices.ContainsFunc(routines, func(r *catalog.Routine) bool { return r.Name != named(name) }) {
		t.Fatalf("asked for %s, got %v", name, routines)
	}
	return routines
}

func TestCompiledRoutinesAreClassified(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE EXTENSION pg_trgm; CREATE EXTENSION pgcrypto; CREATE EXTENSION tablefunc; CREATE EXTENSION dblink;
			CREATE DOMAIN whole AS int; CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
			CREATE OPERATOR ### (RIGHTARG = regclass, FUNCTION = nextval)`)
		l := dial(t, db.NewUser(t).DSN)
		for want, names := range map[catalog.Behaviour]string{
			catalog.Pure: `.lower .count .json_agg .row_number .to_char .date_trunc .concat .timezone .extract .generate_series
				.int4 .date .text .uuid .= .|| .@@ % similarity digest whole total`,
			catalog.ReadsSetting: ".current_setting",
			catalog.Volatile:     ".now .age .random .nextval .txid_current .has_table_privilege .pg_advisory_lock .regclass gen_salt ###",
			catalog.SetsSession:  ".set_config set_limit",
			catalog.Anything:     ".query_to_xml .table_to_xml .ts_stat crosstab dblink_exec",
		} {
			for name := range strings.FieldsSeq(names) {
				builtIn := name[0] == '.'
				if builtIn {
					name = "pg_catalog" + name
				}
				got := catalog.Pure
				for _, r := range l.routines(t, name) {
					got = max(got, r.Behaviour)
					equal(t, name+" is built in", r.BuiltIn, builtIn)
				}
				equal(t, name, got, want)
			}
		}
		equal(t, "row.to_json", l.routines(t, "pg_catalog.to_json")[0].Attribute, true)
		equal(t, "row.age", slices.ContainsFunc(l.routines(t, "pg_catalog.age"), func(r *catalog.Routine) bool { return r.Attribute }), false)
	})
}

func TestUsersRoutinesShowTheirCode(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, `CREATE TABLE item (id int); CREATE SCHEMA far;
			CREATE FUNCTION plain(item) RETURNS int LANGUAGE sql STABLE AS 'SELECT 1';
			CREATE FUNCTION pathed() RETURNS int LANGUAGE plpgsql SET search_path = "$user", "A, ""b""", FAR, pg_temp AS 'BEGIN END';
			CREATE FUNCTION definer() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 2';
			CREATE FUNCTION parsed() RETURNS int LANGUAGE sql BEGIN ATOMIC DELETE FROM item RETURNING id; END;
			CREATE FUNCTION defaulted(a int DEFAULT parsed()) RETURNS int LANGUAGE sql IMMUTABLE AS 'SELECT 3';
			CREATE FUNCTION step(int, int) RETURNS int LANGUAGE sql AS 'SELECT 4';
			CREATE AGGREGATE total(int) (SFUNC = step, STYPE = int);
			CREATE OPERATOR far.### (LEFTARG = int, RIGHTARG = int, FUNCTION = step);
			CREATE DOMAIN checked AS int CHECK (step(VALUE, 1) > 0);
			CREATE LANGUAGE foreign_tongue HANDLER plpgsql_call_handler;
			CREATE FUNCTION alien() RETURNS int LANGUAGE foreign_tongue STABLE AS 'x'`)
		user := db.NewUser(t)
		l := dial(t, user.DSN)
		for name, want := range map[string][]string{
			"plain":          {"SELECT 1"},
			"definer":        {"SELECT 2"},
			"parsed":         {"BEGIN ATOMIC DELETE FROM public.item RETURNING item.id; END"},
			"defaulted":      {"SELECT 3", "SELECT public.parsed()"},
			"total":          {"SELECT 4"},
			"pg_catalog.###": {"SELECT 4"},
			"checked":        {`SELECT "public"."step"()`},
		} {
			var bodies []string
			for _, r := range l.routines(t, name) {
				if r.Behaviour != catalog.Pure {
					equal(t, name, r.Behaviour, catalog.AsWritten)
					bodies = append(bodies, strings.Join(strings.Fields(r.Body.Text), " "))
				}
			}
			equal(t, name, bodies, want)
		}
		equal(t, "plain", *l.routines(t, "plain")[0], catalog.Routine{
			Name: named("plain"), Behaviour: catalog.AsWritten, Attribute: true, Declared: true,
			Body: catalog.Code{Text: "SELECT 1", Syntax: pgxDialect{}.Traits().Syntax, Variables: []catalog.Column{{Name: "$1"}}},
		})
		pathed := l.routines(t, "pathed")[0]
		equal(t, "path", pathed.Body.Path, []string{"pg_catalog", `A, "b"`, "far"})
		equal(t, "VOLATILE is declared", pathed.Declared, false)
		alien := l.routines(t, "alien")[0]
		equal(t, "another language may do anything", alien.Body.Hidden && !alien.ReadOnly, true)

		db.Exec(t, "CREATE SCHEMA "+user.User)
		for name, want := range map[string]bool{"pathed": true, "definer": true, "plain": false} {
			equal(t, name+` is hidden once "$user" can match`, l.routines(t, name)[0].Body.Hidden, want)
		}
	})
}
