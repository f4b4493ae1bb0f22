//go:build go1.27

package cachedpgx

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/resultset"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// Destinations that pgx fills through its own interfaces.
type (
	integer struct{ pgtype.Int8 }
	counted struct{ Got pgtype.Int8 }
	stamped struct{ Got pgtype.Timestamptz }
	pair    struct {
		A int
		B string
	}
)

func (c *counted) ScanInt64(v pgtype.Int8) error              { c.Got = v; return nil }
func (s *stamped) ScanTimestamptz(v pgtype.Timestamptz) error { s.Got = v; return nil }

func TestGo127ReplayedValuesScanAsOnThePlainDriver(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	db.Exec(t, `CREATE TYPE "Pair" AS (a int, b text); CREATE TYPE mood AS ENUM ('ok')`)
	values := []string{
		"ARRAY[1, 2]", "ARRAY[1, NULL]", "ARRAY[[1], [2]]", "'{}'::int[]", "NULL::int[]", "ARRAY['a,b', '']", "ARRAY['ok'::mood]",
		"ARRAY['2024-02-29 01:02+09'::timestamptz]", "int4range(1, 5)", `(1, 'x')::"Pair"`, `'{"a": 1}'::jsonb`, `'[1, 2]'::json`,
		"'null'::jsonb", "NULL::jsonb", "'<a/>'::xml", "'00000000-0000-0000-0000-000000000001'::uuid", "''::text", "1.50",
		"7::int2", "7::int8", "NULL::int", "7::oid", "0.1::float4", "true", `'\x00ff'::bytea`, "''::bytea",
		"'2024-02-29'::date", "'infinity'::date", "'-infinity'::timestamp", "'2024-02-29 01:02+09'::timestamptz", "'infinity'::timestamptz",
	}
	destinations := []any{
		[]int64{}, []*int32{}, [][]int{}, [2]int{}, new([]int), []string{}, []time.Time{}, []any{}, [16]byte{}, map[string]any{},
		pair{}, new(pair), counted{}, stamped{}, pgtype.Array[int]{}, pgtype.FlatArray[byte]{}, pgtype.Range[pgtype.Int4]{},
		pgtype.PreallocBytes{}, integer{}, "", 0, new(0), []byte{}, time.Time{}, sql.NullString{},
	}
	for _, mode := range []string{"cache_statement", "simple_protocol"} {
		connector := stdlib.GetConnector(*testenv.Must(pgx.ParseConfig(db.With("default_query_exec_mode=" + mode))),
			stdlib.OptionAfterConnect(func(ctx context.Context, c *pgx.Conn) error {
				loaded, err := c.LoadType(ctx, `"Pair"`)
				loaded.Name = "Pair"
				c.TypeMap().RegisterType(loaded)
				return err
			}))
		plain, l := sql.OpenDB(connector), connect(t, connector)
		defer plain.Close()
		for _, value := range values {
			rows := testenv.Must(l.Dialled.(driver.QueryerContext).QueryContext(t.Context(), "SELECT "+value, nil))
			column, cells := resultset.Columns(rows)[0], make([]driver.Value, 1)
			check(t, errors.Join(rows.Next(cells), rows.Close()))

			for _, sample := range destinations {
				if !reproducible(mode, value, sample) {
					continue
				}
				want, got := reflect.New(reflect.TypeOf(sample)).Interface(), reflect.New(reflect.TypeOf(sample)).Interface()
				wantErr := errors.Unwrap(plain.QueryRow("SELECT " + value).Scan(want))
				var err error
				if (pgxDialect{}).Native(got) {
					err = pgxDialect{}.Scan(func(bool) (dialect.Link, error) { return l, nil }, &column, cells[0], got)
				} else {
					err = sql.ConvertAssign(driver.ScanContext{}, got, cells[0])
				}
				if fmt.Sprint(err) != fmt.Sprint(wantErr) || !reflect.DeepEqual(got, want) {
					t.Errorf("%s, %s into %T: got %v, %v; want %v, %v", mode, value, got, got, err, want, wantErr)
				}
			}
		}
	}
}

// reproducible leaves out the two cases in which no replay could match pgx.
func reproducible(mode, value string, sample any) bool {
	switch sample.(type) {
	case pgtype.FlatArray[byte], pgtype.PreallocBytes:
		// The server's own spelling of an instant is lost once it is a time.Time.
		return mode != "simple_protocol" || !strings.HasSuffix(value, "+09'::timestamptz")
	case [2]int, [16]byte, pair, counted, stamped, pgtype.Array[int], pgtype.Range[pgtype.Int4]:
		// For a NULL that does not fit the destination, pgx tries other types in the random order of a map.
		return !strings.HasPrefix(value, "NULL::int")
	}
	return true
}

func TestGo127BuiltInArraysScanWithoutAConnection(t *testing.T) {
	undialled := func(dial bool) (dialect.Link, error) {
		if dial {
			return nil, errors.New("the scan asked for a connection")
		}
		return nil, nil
	}
	var got []int
	check(t, pgxDialect{}.Scan(undialled, &codec.Column{DatabaseType: "_INT4"}, "{1,2}", &got))
	equal(t, "array", got, []int{1, 2})
}

func TestGo127ArrayScansIntoASliceOnAHit(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t)
	db.Exec(t, "CREATE TABLE item AS SELECT ARRAY[1, 2] AS sizes")
	cachedDB := db.OpenCached(t)
	cache, _ := cachedsql.From(cachedDB)
	for deadline := time.Now().Add(10 * time.Second); cache.Stats().Hits == 0; {
		var got []int64
		check(t, cachedDB.QueryRow("SELECT sizes FROM item").Scan(&got))
		if !reflect.DeepEqual(got, []int64{1, 2}) || time.Now().After(deadline) {
			t.Fatalf("got %v with %+v", got, cache.Stats())
		}
	}
}
