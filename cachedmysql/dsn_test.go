package cachedmysql

import (
	"encoding/json"
	"net/url"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv/dsntest"
)

var splitCases = []struct {
	dsn, inner string
	params     []string
}{
	{"", "", nil},
	{"u:p@tcp(h)/db?", "u:p@tcp(h)/db?", nil},
	{"/db?cache_ttl=5s", "/db", []string{"cache_ttl", "5s"}},
	{"/?a=%27b&cache_deny=x%2Cy&c=d&cache_off", "/?a=%27b&c=d", []string{"cache_deny", "x,y", "cache_off", ""}},
	{"u@tcp(h)/db?cache_redis=redis%3A%2F%2Fh%2F0", "u@tcp(h)/db", []string{"cache_redis", "redis://h/0"}},
	{"u@tcp(h)/db?cache_redis=redis://u:p%40+@h:6379/0?x=y&parseTime=true", "u@tcp(h)/db?parseTime=true",
		[]string{"cache_redis", "redis://u:p%40+@h:6379/0?x=y"}},
	{"/db?cache_redis=redis://h?db=1&dialer_retries=2&pipeline_pool_size=3&disable_identity=1&read_buffer_size=8192", "/db?read_buffer_size=8192",
		[]string{"cache_redis", "redis://h?db=1&dialer_retries=2&pipeline_pool_size=3&disable_identity=1"}},
	{"/db?cache_redis=redis://:a&b=c@h/0?protocol=2&pool_size=3&timeout=1s&cache_ttl=1s", "/db?timeout=1s",
		[]string{"cache_redis", "redis://:a&b=c@h/0?protocol=2&pool_size=3", "cache_ttl", "1s"}},
	{"u@unix(/run/my.sock)/db?cache_redis=unix://u:p@/run/r.sock", "u@unix(/run/my.sock)/db", []string{"cache_redis", "unix://u:p@/run/r.sock"}},
	{"u@cloud-sql(a:b:c)/db?cache_prefix=a/b", "u@cloud-sql(a:b:c)/db", []string{"cache_prefix", "a/b"}},
	{"u:a/b?cache_x=1&c@d@tcp(h)/db", "u:a/b?cache_x=1&c@d@tcp(h)/db", nil},
	{"u:a@/b?cache_x=1@/db?cache_mode=off", "u:a@/b?cache_x=1@/db", []string{"cache_mode", "off"}},
	{"u:@/?cache_redis=x@tcp([::1]:1)/db?cache_redis=redis://h", "u:@/?cache_redis=x@tcp([::1]:1)/db", []string{"cache_redis", "redis://h"}},
	{"u@tcp(h)/cache_db?query_cache_type=0", "u@tcp(h)/cache_db?query_cache_type=0", nil},
}

func TestSplitDSNTakesOutOnlyCacheParameters(t *testing.T) {
	for _, c := range splitCases {
		inner, params, err := mysqlDialect{}.SplitDSN(c.dsn)
		var got []string
		for _, p := range params {
			got = append(got, p.Name, p.Value)
		}
		if err != nil || inner != c.inner || !reflect.DeepEqual(got, c.params) {
			t.Errorf("%s: got %q, %q, %v", c.dsn, inner, got, err)
		}
	}
}

func FuzzSplitDSN(f *testing.F) {
	for _, c := range splitCases {
		f.Add(c.dsn, "p")
	}
	f.Fuzz(func(t *testing.T, text, value string) {
		if inner, _, err := (mysqlDialect{}).SplitDSN(text); err == nil {
			_, _, _ = mysqlDialect{}.Connector(inner) // must not panic
		}
		if len(text)+3*len(value) > maxDSN/2 {
			return
		}
		// Any text may be the password.
		plain := "u:" + text + "@tcp(h:1)/db?parseTime=true"
		inner, params, err := mysqlDialect{}.SplitDSN(plain + "&cache_redis=redis://:pw@r:1/0&cache_prefix=" + url.QueryEscape(value))
		want := []dialect.Param{{Name: "cache_redis", Value: "redis://:pw@r:1/0"}, {Name: "cache_prefix", Value: value}}
		if err != nil || inner != plain || !reflect.DeepEqual(params, want) {
			t.Fatalf("got %q, %q, %v", inner, params, err)
		}
	})
}

func TestBadDSNsAreRefusedWithoutThePassword(t *testing.T) {
	for dsn, want := range map[string]string{
		"u:secret@tcp(h)/db?strict=true":   "sql_mode",
		"u:secret@tcp(h)/db?parseTime=yes": "invalid bool value: yes",
		"u:secret@tcp(h)":                  "invalid DSN",
		"u:secret/x@tcp(h)":                "invalid DSN",
		"u:x/%secret@tcp(h)":               "invalid DSN",
		"u:x@/?tls=secret@tcp(h)":          "invalid DSN",
		"/db?cache_redis=%secret":          "cache_",
		strings.Repeat("secret/", maxDSN):  "longer than",
	} {
		inner, _, err := mysqlDialect{}.SplitDSN(dsn)
		if err == nil {
			_, _, err = mysqlDialect{}.Connector(inner)
		}
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%.40s: got %v, want %q", dsn, err, want)
		}
	}
}

func TestIdentityFollowsTheOptionsThatChangeValues(t *testing.T) {
	identityOf := func(dsn string) string {
		_, id, err := mysqlDialect{}.Connector(dsn)
		if err != nil || id == "" {
			t.Fatalf("%q: %q, %v", dsn, id, err)
		}
		return id
	}
	seen := map[string]bool{identityOf(""): true}
	if !seen[identityOf("u:p@tcp(h:1)/db?timeout=1s&tls=true")] {
		t.Error("the account, address or transport changed the identity")
	}
	for _, param := range strings.Fields(`parseTime=true loc=Local charset=latin1 collation=utf8mb4_bin columnsWithAlias=true
		tinyInt1IsBool=true timeTruncate=1s interpolateParams=true multiStatements=true sql_mode=ANSI`) {
		id := identityOf("/?" + param)
		if seen[id] {
			t.Errorf("%s does not change the identity", param)
		}
		seen[id] = true
	}

	east, west := mysql.NewConfig(), mysql.NewConfig()
	east.Loc, west.Loc = time.FixedZone("Local", 3600), time.FixedZone("Local", -3600)
	if identity(east) == identity(west) {
		t.Error("two zones named Local share an identity")
	}
}

func TestJSONArgumentsHaveDistinctKeys(t *testing.T) {
	seen := map[string]bool{}
	for _, arg := range []json.RawMessage{nil, {}, []byte("1"), []byte("null")} {
		key, ok := mysqlDialect{}.AppendArg(nil, arg)
		if !ok || seen[string(key)] {
			t.Errorf("%q: key %q, %v", arg, key, ok)
		}
		seen[string(key)] = true
	}
	if _, ok := (mysqlDialect{}).AppendArg(nil, struct{}{}); ok {
		t.Error("an unknown type got a key")
	}
}

func TestDSNsAsPeopleTypeThem(t *testing.T) {
	dsntest.Run(t, mysqlDialect{}.SplitDSN, dsntest.Form{
		Heads: []string{
			"/", "/db", "root@/db", "root@(host:3306)/db", "u:p@tcp/db", "u:p@tcp(h:1)/", "u:a/b?c&d@e@tcp([::1]:1)/db",
			"u@unix(/run/my.sock)/db", "u:cache_ttl=1@cloud-sql(a:b:c)/db",
		},
		Inner: []string{"parseTime=true", "loc=Europe%2FParis", "query_cache_type=0", "connectionAttributes=owner:me@corp"},
	})
}

func TestMisplacedParametersAreRefused(t *testing.T) {
	dsntest.Refuses(t, mysqlDialect{}.SplitDSN, map[string]string{
		"u@tcp(h)/db&cache_redis=redis://:hunter2@r/0":                 "cache_redis would be read as part of the database name",
		"u@tcp(h)/db&cache_reddis=redis://:hunter2@r":                  "a Redis URL would be read as part of the database name",
		"u@tcp(h)/db?parseTime=true?cache_redis=redis://:hunter2@r":    "part of another parameter",
		"u@tcp(h)/db?cache_prefix=a;parseTime=true":                    "another parameter would be read as part of the value",
		"u@tcp(h)?cache_redis=redis://:hunter2@r/0":                    "the user or the address",
		"u:p@tcp(h)?cache_redis=unix://:hunter2@/run/r.sock":           "the user or the address",
		"u:hunter2@tcp(h)?cache_ttl=1m":                                "the user or the address",
		"u@tcp(h&cache_ttl=1m)/db":                                     "the user or the address",
		"u@tcp(h)/db?cache_redis=redis://r&password=hunter2":           "is a parameter of Redis",
		"u@tcp(h)/db?cache_redis=redis://:hunter2@r?cache_mode=Hinted": "cache_mode would be read",
	})
}

func TestPasswordsAndPathsMayLookLikeParameters(t *testing.T) {
	dsntest.LeavesAlone(t, mysqlDialect{}.SplitDSN,
		"u:a&cache_redis=redis://r@tcp(h)/db", "u:a?cache_ttl=1@/db", "u@unix(/tmp/a&cache_ttl=1/my.sock)/db", "u@tcp(h)/cache_ttl")
}
