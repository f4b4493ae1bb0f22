package cachedsqlite

import (
	"fmt"
	"net/url"
	"strings"
	"testing"
)

var splitCases = []struct{ dsn, inner, params string }{
	{"", "", "[]"},
	{"a.db?", "a.db?", "[]"},
	{"cache_ttl=1&b.db", "cache_ttl=1&b.db", "[]"},
	{":memory:?cache_ttl=5s", ":memory:", "[{cache_ttl 5s}]"},
	{"?cache_mode=off", "", "[{cache_mode off}]"},
	{"file:a%20b?cache=shared&cache%5Fttl=1m&_pragma=cache_size(9)", "file:a%20b?cache=shared&_pragma=cache_size(9)", "[{cache_ttl 1m}]"},
	{"a.db?cache_redis=redis://:p+q@h/0?db=1&_fk=1&cache_deny=a%2Cb", "a.db?_fk=1", "[{cache_redis redis://:p+q@h/0?db=1} {cache_deny a,b}]"},
}

func TestSplitDSNTakesOnlyOurParameters(t *testing.T) {
	for _, c := range splitCases {
		inner, params, err := sqliteDialect{}.SplitDSN(c.dsn)
		if err != nil || inner != c.inner || fmt.Sprint(params) != c.params {
			t.Errorf("%q: got %q, %v, %v", c.dsn, inner, params, err)
		}
	}
	if _, _, err := (sqliteDialect{}).SplitDSN("a.db?cache_redis=secret%"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("a bad escape gives %v", err)
	}
}

func FuzzSplitDSN(f *testing.F) {
	for _, c := range splitCases {
		f.Add(c.dsn)
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		inner, params, err := sqliteDialect{}.SplitDSN(dsn)
		if err != nil {
			return
		}
		path, query, _ := strings.Cut(dsn, "?")
		innerPath, innerQuery, _ := strings.Cut(inner, "?")
		if path != innerPath || len(params) == 0 && inner != dsn {
			t.Fatalf("%q became %q", dsn, inner)
		}
		want, _ := url.ParseQuery(query)
		for name := range want {
			if strings.HasPrefix(name, "cache_") {
				delete(want, name)
			}
		}
		if got, _ := url.ParseQuery(innerQuery); got.Encode() != want.Encode() {
			t.Fatalf("the driver would see %v, want %v", got, want)
		}
	})
}

func TestIdentityCoversOptionsThatChangeValues(t *testing.T) {
	identity := func(query string) string {
		_, id, err := sqliteDialect{}.Connector("a.db?" + query)
		if err != nil || id == "" {
			t.Fatalf("%s: %q, %v", query, id, err)
		}
		return id
	}
	seen := map[string]bool{identity(""): true}
	if !seen[identity("_busy_timeout=5&_txlock=immediate")] {
		t.Error("options that change no value change the identity")
	}
	for _, query := range []string{
		"_time_format=sqlite", "_time_integer_format=unix", "_inttotime=1", "_texttotime=1",
		"_timezone=UTC", "_timezone=Asia/Tokyo", "_dqs=0",
	} {
		if seen[identity(query)] {
			t.Errorf("%s is not in the identity", query)
		}
		seen[identity(query)] = true
	}
}

func TestThePathOfADSN(t *testing.T) {
	for dsn, want := range map[string]string{
		"a%20b.db?_fk=1": "a%20b.db", "file:a%20b.db?mode=ro": "a b.db", "file:/d/a%20b": "/d/a b", "file:///d/a": "/d/a",
	} {
		if got := pathOf(dsn); got != want {
			t.Errorf("%s: got %q, want %q", dsn, got, want)
		}
	}
}
