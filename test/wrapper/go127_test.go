//go:build go1.27

package wrapper

import (
	"slices"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestGo127ArraysScanIntoSlices(t *testing.T) {
	d := shop(t, testenv.PostgreSQL(t))
	const query = "SELECT ARRAY[id, price] FROM item, generate_series(1, 20) WHERE id = 10"
	for name, params := range map[string][]string{
		"memory": nil, "redis": onRedis(t, "cache_memory=0"), "too large": {"cache_max_result=200"}, "bypass": {"cache_mode=off"},
	} {
		t.Run(name, func(t *testing.T) {
			db := d.OpenCached(t, params...)
			read := func() {
				rows, n := must(db.Query(query)), 0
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
