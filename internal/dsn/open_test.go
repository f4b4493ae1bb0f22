package dsn_test

import (
	"crypto/rand"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestLooselyTypedParametersTakeEffect(t *testing.T) {
	testenv.Both(t, func(t *testing.T, s *testenv.Server) {
		d, redis, prefix := s.NewDatabase(t), testenv.Redis(t), rand.Text()
		d.Exec(t, "CREATE TABLE t (n INT)", "INSERT INTO t VALUES (7)")
		text := d.With("CACHE_TTL=5M", "Cache_Mode=Hinted ", "cache_prefix="+prefix+" ", "cache_redis="+redis.URL+"/0 \n")
		db, _ := cachetest.Open(t, d.Cached, strings.Replace(text, "@tcp(", "@(", 1), cachedsql.Options{})
		hit := func(query string) bool {
			return cachetest.Hit(db, func() {
				var n int
				if err := db.QueryRow(query).Scan(&n); err != nil || n != 7 {
					t.Fatalf("got %d, %v", n, err)
				}
			})
		}
		testenv.Within(30*time.Second)(t, "a hinted query is a hit", func() bool { return hit("SELECT /* @cache-ttl 60 */ n FROM t") })
		for range 3 {
			if hit("SELECT n FROM t") {
				t.Error("a query without a hint was a hit")
			}
		}
		if keys := redis.Client(t).Keys(t.Context(), "*"+prefix+"*").Val(); len(keys) == 0 {
			t.Error("Redis has no key with the prefix")
		}
	})
}

func TestOpenRefusesAMisplacedParameter(t *testing.T) {
	for driver, head := range map[string]string{"cachedmysql": "u@tcp(h)/db", "cachedpgx": "postgres://u@h/db"} {
		_, err := sql.Open(driver, head+"&cache_redis=redis://default:hunter2@r")
		if !errors.Is(err, cachedsql.ErrInvalidDSN) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", driver, err)
		}
	}
}
