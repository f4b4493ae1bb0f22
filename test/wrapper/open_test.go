package wrapper

import (
	"database/sql"
	osexec "os/exec"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

var dsnStarts = map[string]string{
	"cachedmysql":  "app:hunter2@tcp(127.0.0.1:1)/shop?",
	"cachedpgx":    "postgres://app:hunter2@127.0.0.1:1/shop?",
	"cachedsqlite": "file:shop.db?",
}

func TestBadParametersFailOpenByName(t *testing.T) {
	for driver, start := range dsnStarts {
		for param, says := range map[string][]string{
			"cache_tll=1m":                             {"cache_tll", "cache_ttl"},
			"cache_ttl=30":                             {"cache_ttl", "30s"},
			"cache_ttl=-1s":                            {"cache_ttl", "positive"},
			"cache_mode=sometimes":                     {"cache_mode", "auto, hinted, off or shadow"},
			"cache_verify=2":                           {"cache_verify", "0.01"},
			"cache_prefix=a{b}":                        {"cache_prefix", "braces"},
			"cache_memory=lots":                        {"cache_memory", "64MiB"},
			"cache_max_result=0":                       {"cache_max_result", "512KiB"},
			"cache_deny=a,,b":                          {"cache_deny", "commas"},
			"cache_no_hidden_triggers=maybe":           {"cache_no_hidden_triggers", "true or false"},
			"cache_redis=http://u:hunter2@h":           {"cache_redis", "redis://"},
			"cache_redis=redis://u:hunter2@h:port/0":   {"cache_redis", "redis://"},
			"cache_redis=redis+sentinel://u:hunter2@h": {"cache_redis", "master_name"},
			"cache_redis:redis://u:hunter2@h":          {"cache_redis"},
		} {
			_, err := sql.Open(driver, start+param)
			if err == nil {
				t.Errorf("%s takes %s", driver, param)
				continue
			}
			for _, text := range says {
				if !strings.Contains(err.Error(), text) || strings.Contains(err.Error(), "hunter2") {
					t.Errorf("%s with %s: %v", driver, param, err)
				}
			}
		}
	}
}

func TestOpenStartsNothing(t *testing.T) {
	for driver, start := range dsnStarts {
		for _, dsn := range []string{"", start + "cache_redis=redis://127.0.0.1:1/0&cache_ttl=5m&cache_memory=1GiB"} {
			running := goleak.IgnoreCurrent()
			db := testenv.Must(sql.Open(driver, dsn))
			goleak.VerifyNone(t, running, goleak.IgnoreTopFunction("database/sql.(*DB).connectionOpener"))
			if err := db.Close(); err != nil {
				t.Error(err)
			}
		}
	}
}

func TestOneDriverLinksNoOther(t *testing.T) {
	inner := map[string]string{"cachedmysql": "go-sql-driver", "cachedpgx": "jackc", "cachedsqlite": "modernc.org"}
	for name := range inner {
		deps := string(testenv.Must(osexec.CommandContext(t.Context(), "go", "list", "-deps", "../../"+name).Output()))
		for other, path := range inner {
			if strings.Contains(deps, path) != (other == name) {
				t.Errorf("%s and %s", name, path)
			}
		}
	}
}
