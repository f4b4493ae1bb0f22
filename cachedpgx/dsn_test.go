package cachedpgx

import (
	"database/sql"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/dsntest"
)

var splitCases = []struct {
	dsn, inner string
	params     []string // names and values in turn
}{
	{"", "", nil},
	{"postgres://u:p@h/db?", "postgres://u:p@h/db?", nil},
	{"postgres://u:p@h/db?cache_ttl=1m", "postgres://u:p@h/db", []string{"cache_ttl", "1m"}},
	{"postgresql://h?a=%20&cache%5Fdeny=a%2Cb+c&b=2", "postgresql://h?a=%20&b=2", []string{"cache_deny", "a,b+c"}},
	{"postgres://u:p?cache_x=1@h/db", "postgres://u:p?cache_x=1@h/db", nil},
	{"postgres://h/db?cache_redis=redis%3A%2F%2Fr%2F0%3Fa%3Db&db=1", "postgres://h/db?db=1", []string{"cache_redis", "redis://r/0?a=b"}},
	{"postgres://h?cache_redis=redis://:p%40&w@r/0?a=b&pool_size=3&sslmode=disable&cache_ttl=1s", "postgres://h?sslmode=disable",
		[]string{"cache_redis", "redis://:p%40&w@r/0?a=b&pool_size=3", "cache_ttl", "1s"}},
	{"postgres://h/db?cache_redis=redis://r&password=x", "postgres://h/db?password=x", []string{"cache_redis", "redis://r"}},
	{"host=h cache_ttl = 1m\tuser=u", "host=h user=u", []string{"cache_ttl", "1m"}},
	{`password='a cache_ttl=1 \' b' cache_prefix='it\'s \\ me'`, `password='a cache_ttl=1 \' b' `, []string{"cache_prefix", `it's \ me`}},
	{`password=a\ cache_ttl=1`, `password=a\ cache_ttl=1`, nil},
	{"cache_redis=redis://:p@r/0?a=b&c=d host=h cache_mode=", "host=h ", []string{"cache_redis", "redis://:p@r/0?a=b&c=d", "cache_mode", ""}},
	{"host='unclosed", "host='unclosed", nil},
	{"registeredConnConfig3", "registeredConnConfig3", nil},
	{"registeredConnConfig3 cache_ttl=1m", "registeredConnConfig3", []string{"cache_ttl", "1m"}},
	{"registeredConnConfig3?cache_ttl=1m", "registeredConnConfig3", []string{"cache_ttl", "1m"}},
}

func TestSplitDSNTakesOutOnlyOurParameters(t *testing.T) {
	for _, c := range splitCases {
		inner, params, err := pgxDialect{}.SplitDSN(c.dsn)
		var flat []string
		for _, p := range params {
			flat = append(flat, p.Name, p.Value)
		}
		if err != nil || inner != c.inner || !slices.Equal(flat, c.params) {
			t.Errorf("%s: got %q, %q, %v; want %q, %q", c.dsn, inner, flat, err, c.inner, c.params)
		}
	}
}

func TestSplitDSNRefusesWithoutShowingPasswords(t *testing.T) {
	for _, dsn := range []string{
		"postgres://h/db?cache_redis=redis%3A%2F%2F:secret%zz",
		"postgres://h/db?cache_redis=redis://r?db=1&password=secret",
		"user='x cache_redis=redis://:secret@r",
		"stray cache_redis=redis://:secret@r",
		"pgx://h/db?cache_redis=redis://:secret@r",
	} {
		if _, _, err := (pgxDialect{}).SplitDSN(dsn); err == nil || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got error %v", dsn, err)
		}
	}
}

func TestBadDSNFailsAsOnThePlainDriver(t *testing.T) {
	const dsn = "postgres://u:secret@h:port/db"
	connector, identity, err := pgxDialect{}.Connector(dsn)
	if err != nil || identity != "" {
		t.Fatalf("got identity %q, error %v", identity, err)
	}
	plain := testenv.Must(sql.Open("pgx", dsn))
	defer plain.Close()
	_, err = connector.Connect(t.Context())
	if err == nil || err.Error() != plain.Ping().Error() || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want %v", err, plain.Ping())
	}
}

func TestIdentityFollowsOptionsThatChangeValues(t *testing.T) {
	base := identity("host=a password=secret")
	if base == "" || strings.Contains(base, "secret") || identity("") == "" || identity("registeredConnConfig0") != "" {
		t.Errorf("identities: %q, %q, %q", base, identity(""), identity("registeredConnConfig0"))
	}
	if other := identity("postgres://b/?application_name=x"); other != base {
		t.Errorf("%q differs from %q", other, base)
	}
	for _, dsn := range []string{"default_query_exec_mode=exec", "app.tenant=1", "options='-c app.tenant=1'"} {
		if identity(dsn) == base {
			t.Errorf("%s is not in the identity", dsn)
		}
	}
}

// FuzzSplitDSN takes pgx's parser as the judge of what a DSN says.
func FuzzSplitDSN(f *testing.F) {
	for _, c := range splitCases {
		f.Add(c.dsn)
	}
	f.Fuzz(func(t *testing.T, dsn string) {
		inner, params, err := pgxDialect{}.SplitDSN(dsn)
		if err != nil {
			return
		}
		if len(params) == 0 && inner != dsn {
			t.Fatalf("rewritten as %q", inner)
		}
		// These would have pgx read files, or are where an unescaped Redis URL is read differently on purpose.
		if slices.ContainsFunc([]string{"ssl", "file", "service", "redis"}, func(s string) bool { return strings.Contains(dsn, s) }) ||
			strings.HasPrefix(dsn, handlePrefix) {
			return
		}
		whole, err := pgx.ParseConfig(dsn)
		if err != nil {
			return
		}
		rest, err := pgx.ParseConfig(inner)
		if err != nil {
			t.Fatalf("%q: %v", inner, err)
		}
		maps.DeleteFunc(whole.RuntimeParams, func(name, _ string) bool {
			return slices.ContainsFunc(params, func(p dialect.Param) bool { return p.Name == strings.ToLower(strings.TrimSpace(name)) })
		})
		if !maps.Equal(whole.RuntimeParams, rest.RuntimeParams) || whole.Password != rest.Password || whole.Host != rest.Host {
			t.Fatalf("%q says something else", inner)
		}
		for name := range rest.RuntimeParams {
			if strings.HasPrefix(name, "cache_") {
				t.Fatalf("%s is left in %q", name, inner)
			}
		}
	})
}

func TestURLsAsPeopleTypeThem(t *testing.T) {
	dsntest.Run(t, pgxDialect{}.SplitDSN, dsntest.Form{
		Heads: []string{"postgres://h/db", "postgres://u@h", "postgresql://u:p@h:5432/db", "postgres:///", "postgres://u:a&cache_ttl=1@a,b/db"},
		Inner: []string{"sslmode=disable", "user=me@corp", "plan_cache_mode=auto", "options=-c%20app.cache_ttl%3D1", "sslrootcert=/etc/ca.pem"},
	})
}

func TestKeywordsAsPeopleTypeThem(t *testing.T) {
	dsntest.Run(t, pgxDialect{}.SplitDSN, dsntest.Form{
		Heads:    []string{"host=h", "host=/run/postgresql", "host=h password=p", "dbname='a b'"},
		Inner:    []string{"sslmode=disable", "password='a cache_ttl=1'", "user=me@corp", "options='-c plan_cache_mode=auto'"},
		Keywords: true,
	})
}

func TestMisplacedParametersAreRefused(t *testing.T) {
	dsntest.Refuses(t, pgxDialect{}.SplitDSN, map[string]string{
		"postgres://u@h/db&cache_redis=redis://default:hunter2@r":        "cache_redis would be read as part of the host or the database name",
		"postgres://h/db?sslmode=disable?cache_redis=redis://:hunter2@r": "part of another parameter",
		"postgres://h/db?password=hunter2;cache_ttl=1m":                  "cache_ttl would be read as part of a password",
		"postgres://h/db?options=-c%20cache_ttl%3D1m":                    "part of another parameter",
		"postgres://h?cache_ttl=1m&password=hunter2@x":                   "write / before the ?",
		"postgres://h:5432?cache_ttl=1m&password=hunter2@x":              "write / before the ?",
		"postgres://h/db?cache_deny=job;sslmode=require":                 "another parameter would be read as part of the value",
		"postgres://h/db cache_redis=redis://:hunter2@r":                 "write ? before the first parameter",
		" postgres://h/db?cache_redis=redis://:hunter2@r":                "must start with postgres://",
		"host=h password= cache_redis=redis://:hunter2@r":                "cache_redis would be read as part of a password",
		"host=h password= cache_ttl=1m":                                  "'' for an empty value",
		"host= cache_ttl=1m":                                             "part of a host",
		"host=h cache_prefix= cache_redis=redis://:hunter2@r":            "part of the value",
		"host=h cache_prefix= sslmode=require":                           "part of the value",
		"host=h options='-c cache_redis=redis://:hunter2@r'":             "part of another parameter",
		"host=h cache_redis=redis://:a hunter2@r":                        "neither a postgres:// URL nor",
		"registeredConnConfig0&cache_redis=redis://:hunter2@r":           "cache_redis would be read",
	})
}

func TestPasswordsAndPathsMayLookLikeParameters(t *testing.T) {
	dsntest.LeavesAlone(t, pgxDialect{}.SplitDSN,
		"postgres://u:a&cache_redis=b@h/db", "postgres://h/db?password=a%26cache_ttl%3D1", "postgres://h/cache_ttl",
		"password='a cache_redis=redis://r'", "password=cache_ttl=1", "password= secret",
		"sslkey=/keys/cache_ttl=1/key.pem", "passfile='/a cache_ttl=1'", "plan_cache_mode=auto app.cache_ttl=1")
}
