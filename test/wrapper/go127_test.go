//go:build go1.27

package wrapper

import (
	"context"
	"database/sql"
	"encoding/json"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestGo127ArraysScanIntoSlices(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	const query = "SELECT ARRAY[id, price] FROM item, generate_series(1, 20) WHERE id = 10"
	for name, params := range map[string][]string{
		"memory": nil, "redis": testenv.OnRedis(t, "cache_memory=0"), "too large": {"cache_max_result=200"}, "bypass": {"cache_mode=off"},
	} {
		t.Run(name, func(t *testing.T) {
			db := d.OpenCached(t, params...)
			read := func() {
				rows, n := testenv.Must(db.Query(query)), 0
				for ; rows.Next(); n++ {
					var got []int64
					if err := rows.Scan(&got); err != nil || !slices.Equal(got, []int64{10, 100}) {
						t.Fatalf("row %d: %v, %v", n, got, err)
					}
				}
				if rows.Err() != nil || n != 20 {
					t.Fatal(n, rows.Err())
				}
			}
			read()
			if name == "memory" || name == "redis" {
				hits(t, db, read)
			}
		})
	}
}

func TestGo127HitsUseTheUsersCodecs(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	replace := stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "jsonb", OID: pgtype.JSONBOID, Codec: &pgtype.JSONBCodec{
			Marshal:   json.Marshal,
			Unmarshal: func(_ []byte, into any) error { return json.Unmarshal([]byte(`{"codec":1}`), into) },
		}})
		return nil
	})
	inner := stdlib.GetConnector(*testenv.Must(pgx.ParseConfig(d.DSN)), replace)
	db := sql.OpenDB(testenv.Must(cachedpgx.Wrap(inner, cachedsql.Options{})))
	defer func() { _ = db.Close() }()
	hits(t, db, func() {
		var got map[string]int
		if err := db.QueryRow("SELECT to_jsonb(item) FROM item").Scan(&got); err != nil || got["codec"] != 1 {
			t.Fatal(got, err)
		}
	})
}
