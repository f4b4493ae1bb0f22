package cachedpgx

// These tests fail when pgx moves something private that this package reads.

import (
	"database/sql/driver"
	"reflect"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestPgxsStatementsAreInReach(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	const text = "SELECT $1::int4"
	expect := func(what string, l *link, want [][]uint32) {
		t.Helper()
		if got, ok := l.CachedTypes(text); !ok || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %t; want %v", what, got, ok, want)
		}
	}
	for _, mode := range []string{"cache_statement", "cache_describe"} {
		l := dial(t, db.With("default_query_exec_mode="+mode))
		expect(mode+", before use", l, nil)
		testenv.Must(l.Dialled.(driver.ExecerContext).ExecContext(t.Context(), text, []driver.NamedValue{{Ordinal: 1, Value: 1}}))
		expect(mode, l, [][]uint32{{pgtype.Int4OID}})
	}
	l := dial(t, db.With("default_query_exec_mode=exec", "statement_cache_capacity=0", "description_cache_capacity=0"))
	expect("without caches", l, nil)
	testenv.Must(l.pgx.Prepare(t.Context(), text, text))
	expect("prepared by the user", l, [][]uint32{{pgtype.Int4OID}})
}

func TestStatementsOutOfReachAreNotTakenForNone(t *testing.T) {
	type (
		prepared = map[string]*pgconn.StatementDescription
		cache    struct {
			m map[string]struct{ renamed int }
		}
		conn struct {
			preparedStatements               prepared
			statementCache, descriptionCache any
		}
	)
	for name, moved := range map[string]any{
		"no fields":         struct{}{},
		"no caches":         struct{ preparedStatements prepared }{},
		"another key":       struct{ preparedStatements map[int]int }{},
		"a nil entry":       conn{preparedStatements: prepared{"text": nil}},
		"no map":            conn{statementCache: struct{}{}},
		"no description":    conn{descriptionCache: cache{m: map[string]struct{ renamed int }{"text": {renamed: 1}}}},
		"a hidden pgx.Conn": (*conn)(nil),
	} {
		if kept, ok := keptTypes(reflect.ValueOf(moved), "text"); ok {
			t.Errorf("%s: got %v as if it were certain", name, kept)
		}
	}
}

func TestPgxsTracerIsInReach(t *testing.T) {
	if !dial(t, testenv.PostgreSQL(t).NewDatabase(t).DSN).canTrace() {
		t.Error("every reset counts as a change of the session")
	}
}

func TestPgxsTypeNamesAreInReach(t *testing.T) {
	types := pgtype.NewMap()
	types.RegisterType(&pgtype.Type{Name: "Pair", OID: 99999, Codec: pgtype.TextCodec{}})
	if oid, ok := registeredOID(types, "PAIR"); !ok || oid != 99999 {
		t.Errorf("got %d, %t", oid, ok)
	}
}
