package cachedpgx

import (
	"context"
	"database/sql/driver"
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// decoys take the place of built-ins for any statement that leaves their names unqualified.
const decoys = `CREATE SCHEMA decoy;
	CREATE FUNCTION decoy.never(oid, oid) RETURNS bool LANGUAGE sql RETURN false;
	CREATE OPERATOR decoy.= (LEFTARG = oid, RIGHTARG = oid, FUNCTION = decoy.never);
	CREATE FUNCTION decoy.current_setting(text) RETURNS text LANGUAGE sql RETURN 'decoy';
	CREATE TABLE decoy.pg_class (); CREATE TABLE decoy.pg_locks (); CREATE TABLE decoy.text ()`

func TestSessionIsTheSameByEveryRoute(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, decoys)
		user := db.NewUser(t)
		db.Exec(t, "ALTER ROLE "+user.User+" SET search_path = decoy, missing, pg_catalog, public")
		want := testenv.Must(dial(t, user.DSN).Session(t.Context()))
		path := []string{"decoy", "pg_catalog", "public"}
		if !reflect.DeepEqual(want.Env, catalog.Env{Database: db.Name, Path: path, RoutinePath: path}) ||
			want.Unsafe != "" || want.Opaque || !want.ReadCommitted || want.Syntax != (pgxDialect{}).Traits().Syntax {
			t.Fatalf("got %+v", want)
		}
		same := func(t *testing.T, l *link) {
			if got := testenv.Must(l.Session(t.Context())); !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		eachRoute(t, user, func(t *testing.T, open func() *link) { same(t, open()) })
		for _, mode := range []string{"cache_describe", "describe_exec", "exec", "simple_protocol"} {
			same(t, dialWrapped(t, user.With("default_query_exec_mode="+mode, "application_name=x", "statement_timeout=9000")))
		}

		admin := testenv.Must(dial(t, db.DSN).Session(t.Context()))
		other := testenv.Must(dial(t, db.Server.NewDatabase(t).DSN).Session(t.Context()))
		if admin.Database != want.Database || admin.Key == want.Key || other.Database == want.Database {
			t.Errorf("user %+v, administrator %+v, other database %+v", want, admin, other)
		}
	})
}

func TestSessionFollowsSettings(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		l := dial(t, db.DSN)
		seen := map[string]bool{testenv.Must(l.Session(t.Context())).Key: true}
		for _, set := range []string{
			"SET TimeZone = 'Asia/Tokyo'", "SET DateStyle = German", "SET extra_float_digits = -3", "SET search_path = ''",
			"SET pg_trgm.similarity_threshold = 0.9", "LOAD 'plpgsql'; SET plpgsql.check_asserts = off",
			"SET standard_conforming_strings = off", "SET client_encoding = SJIS", "SET ROLE pg_monitor",
			"SET default_transaction_isolation = serializable; BEGIN; SET LOCAL bytea_output = escape",
		} {
			l.mustRun(t, set)
			key := testenv.Must(l.Session(t.Context())).Key
			if seen[key] {
				t.Errorf("%s leaves the key as it was", set)
			}
			seen[key] = true
		}
		if s := testenv.Must(l.Session(t.Context())); !s.Syntax.BackslashEscapes || !s.Syntax.Foreign || s.ReadCommitted || s.Unsafe == "" {
			t.Errorf("got %+v", s)
		}
	})
}

func TestRestartAndRecoveryChangeTheSession(t *testing.T) {
	server := testenv.StartPostgreSQL(t)
	db := server.NewDatabase(t)
	before := testenv.Must(dial(t, db.DSN).Session(t.Context()))
	db.Exec(t, "COPY (SELECT WHERE false) TO '"+server.Dir+"/data/standby.signal'")
	server.Restart()
	if after := testenv.Must(dial(t, db.DSN).Session(t.Context())); after.Database == before.Database || !after.Replica || before.Replica {
		t.Errorf("before %+v, after %+v", before, after)
	}
}

func TestTemporaryObjectsAreNoticed(t *testing.T) {
	eachServer(t, func(t *testing.T, db *testenv.Database) {
		db.Exec(t, decoys, "CREATE TABLE item (id int)", "CREATE FUNCTION f() RETURNS int LANGUAGE sql RETURN 1")
		item := catalog.Name{Schema: "public", Name: "item"}
		for _, c := range []struct {
			script                string
			hides, opaque, unsafe bool
		}{
			{script: "CREATE TEMP TABLE other (id serial PRIMARY KEY)"},
			{script: "CREATE TEMP TABLE item (id int)", hides: true},
			{script: "CREATE TEMP VIEW v AS TABLE item", opaque: true},
			{script: "CREATE TEMP TABLE other (id int DEFAULT f())", opaque: true},
			{script: "CREATE TEMP TABLE child () INHERITS (item)", hides: true, unsafe: true},
		} {
			l := dial(t, db.With("search_path=decoy,pg_catalog,public"))
			before := testenv.Must(l.Session(t.Context()))
			l.mustRun(t, c.script)
			s := testenv.Must(l.Session(t.Context()))
			if hides := testenv.Must(l.Temporary(t.Context(), item)); hides != c.hides || s.Opaque != c.opaque ||
				(s.Unsafe != "") != c.unsafe || s.Key != before.Key || !slices.Equal(s.Env.Path, before.Env.Path) {
				t.Errorf("%s: hides %t, session %+v", c.script, hides, s)
			}
		}
	})
}

func TestResetReportsAnythingButAPing(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	var hook func(context.Context, *pgx.Conn) error
	l := connect(t, stdlib.GetConnector(*testenv.Must(pgx.ParseConfig(db.DSN)),
		stdlib.OptionShouldPing(func(context.Context, stdlib.ShouldPingParams) bool { return true }),
		stdlib.OptionResetSession(func(ctx context.Context, c *pgx.Conn) error { return hook(ctx, c) })))

	hook = func(context.Context, *pgx.Conn) error { return nil }
	if testenv.Must(l.Reset(t.Context())) {
		t.Error("a ping counts as a change")
	}
	if !testenv.Must(pgxDialect{}.Link(wrap(l.Dialled), dialect.Settings{}).Reset(t.Context())) {
		t.Error("a reset that could not be watched counts as no change")
	}
	for _, text := range []string{"-- ping\nSET ROLE NONE", "SELECT 1", "SELECT 1"} { // the last is already prepared
		hook = func(ctx context.Context, c *pgx.Conn) error {
			rows, _ := c.Query(ctx, text)
			rows.Close()
			return rows.Err()
		}
		if !testenv.Must(l.Reset(t.Context())) {
			t.Errorf("%q went unnoticed", text)
		}
	}
	l.mustRun(t, "BEGIN")
	if _, err := l.Reset(t.Context()); !errors.Is(err, driver.ErrBadConn) {
		t.Errorf("inside a transaction: got %v", err)
	}
}

func TestResetLeavesAUsersTracer(t *testing.T) {
	l := dial(t, testenv.PostgreSQL(t).NewDatabase(t).DSN)
	var trace sendWatch
	l.pgx.PgConn().Frontend().Trace(&trace, pgproto3.TracerOptions{SuppressTimestamps: true})
	changed := testenv.Must(l.Reset(t.Context()))
	if l.mustRun(t, "SELECT 1"); !changed || !trace.sent.Load() {
		t.Errorf("counts as a change: %v; still traced: %v", changed, trace.sent.Load())
	}
}

func TestAFailedLookAtTypesSparesTheTransaction(t *testing.T) {
	l := dial(t, testenv.PostgreSQL(t).NewDatabase(t).DSN)
	l.mustRun(t, "BEGIN; CREATE TABLE item (id int)")
	if _, err := l.FreshTypes(t.Context(), "SELECT FROM gone WHERE id = $1"); err == nil {
		t.Error("a missing table has types")
	}
	equal(t, "types", testenv.Must(l.FreshTypes(t.Context(), "SELECT FROM item WHERE id = $1")), []uint32{pgtype.Int4OID})
}

type rawWrapper struct{ wrapper }

func (w rawWrapper) Raw() driver.Conn { return w.Conn }

func TestStatusAndOutcomeComeFromTheConnection(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	conn := dial(t, db.DSN).Dialled
	l := pgxDialect{}.Link(rawWrapper{wrap(conn)}, dialect.Settings{}).(*link)
	hidden := pgxDialect{}.Link(wrap(conn), dialect.Settings{})
	for _, step := range []struct {
		script string
		want   dialect.TxStatus
	}{{"BEGIN", dialect.TxOpen}, {"SELECT 1/0", dialect.TxFailed}, {"ROLLBACK", dialect.TxIdle}} {
		if _, err := l.Run(t.Context(), step.script); err != nil && (!l.Settled(err) || !hidden.Settled(err)) {
			t.Errorf("%v is not settled", err)
		}
		if got := l.TxStatus(t.Context()); got != step.want || hidden.TxStatus(t.Context()) != dialect.TxUnknown || !l.Alive() {
			t.Errorf("after %s: got status %d", step.script, got)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if _, err := l.Run(ctx, "SELECT pg_sleep(30)"); l.Settled(err) || hidden.Settled(err) || l.Alive() || l.TxStatus(ctx) != dialect.TxUnknown {
		t.Errorf("a statement abandoned with %v counts as over", err)
	}
	if _, err := l.Run(t.Context(), "SELECT 1"); !l.Settled(err) {
		t.Errorf("a statement never sent, with %v, is not settled", err)
	}
}

func BenchmarkSession(b *testing.B) {
	l := dial(b, testenv.PostgreSQL(b).NewDatabase(b).DSN)
	for b.Loop() {
		testenv.Must(l.Session(b.Context()))
	}
}
