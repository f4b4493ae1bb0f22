package dsn_test

import (
	"testing"

	"github.com/cachedsql/cachedsql/internal/dsn"
	"github.com/cachedsql/cachedsql/internal/testenv/dsntest"
)

func TestSQLiteDSNsAsPeopleTypeThem(t *testing.T) {
	dsntest.Run(t, dsn.SplitSQLite, dsntest.Form{
		Heads: []string{"shop.db", ":memory:", "file:shop.db", "file:///data/cache_ttl=1/shop.db", `C:\data\shop`},
		Inner: []string{"cache_size=2000", "_pragma=cache_size=-64000", "cache=shared", "_pragma=busy_timeout(5000)"},
	})
}

func TestSQLiteRefusesMisplacedParameters(t *testing.T) {
	dsntest.Refuses(t, dsn.SplitSQLite, map[string]string{
		"shop.db&cache_ttl=1m":                     "cache_ttl would be read as part of the file name",
		"shop.db&cache_redis=redis://:hunter2@r/0": "part of the file name",
		"shop.db?_fk=1?cache_mode=off":             "part of another parameter",
		"shop.db?_cache_mode=off":                  "part of another parameter",
		"shop.db?cache_prefix=hunter2%":            "write it as %25",
	})
}

func TestSQLiteFileNamesMayLookLikeParameters(t *testing.T) {
	dsntest.LeavesAlone(t, dsn.SplitSQLite,
		"cache_ttl=1.db", "/data/a&cache_ttl=1/shop.db", "file:a&cache_ttl%3D1.db", "my_cache_ttl=1.db", "shop.db?CACHE_SIZE=9&cache_spill=0")
}
