package main

import (
	"encoding/json"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9/logging"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) {
	logging.Disable()
	testenv.Main(m)
}

type outcome struct {
	code           int
	stdout, stderr string
}

func cli(t *testing.T, args ...string) outcome {
	t.Helper()
	var stdout, stderr strings.Builder
	code := run(t.Context(), args, &stdout, &stderr)
	return outcome{code, stdout.String(), stderr.String()}
}

func (o outcome) want(t *testing.T, code int, texts ...string) outcome {
	t.Helper()
	for _, text := range append(texts, "") {
		if o.code != code || !strings.Contains(o.stdout+o.stderr, text) {
			t.Fatalf("want exit code %d and %q, got %d:\n%s%s", code, text, o.code, o.stdout, o.stderr)
		}
	}
	return o
}

func decode[T any](t *testing.T, o outcome) (report T) {
	t.Helper()
	if err := json.Unmarshal([]byte(o.stdout), &report); err != nil {
		t.Fatalf("%v in %s%s", err, o.stdout, o.stderr)
	}
	return report
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	t.Setenv("CACHEDSQL_DSN", "app:hunter2@/shop")
	for name := range commands {
		cli(t, "help").want(t, 0, name)
		help := cli(t, name, "--help").want(t, 0, "Usage: cachedsql "+name, "-json", "-dsn", "Example:\n")
		if help != cli(t, "help", name) || strings.Contains(help.stdout, "hunter2") {
			t.Errorf("the help of %s is %s", name, help.stdout)
		}
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Setenv("CACHEDSQL_DRIVER", "")
	t.Setenv("CACHEDSQL_DSN", "")
	cli(t).want(t, exitUsage, "must be a command")
	cli(t, "frobnicate").want(t, exitUsage, "must be a command")
	cli(t, "status", "--dsn", "x").want(t, exitUsage, "CACHEDSQL_DRIVER")
	cli(t, "status", "--driver", "cachedpgx").want(t, exitUsage, "CACHEDSQL_DSN")
	cli(t, "status", "--loud").want(t, exitUsage, "-loud")

	missing := filepath.Join(t.TempDir(), "typo.db")
	t.Setenv("CACHEDSQL_DRIVER", "cachedsqlite")
	t.Setenv("CACHEDSQL_DSN", "file:"+missing+"?cache_ttl=1s")
	cli(t, "status", "item").want(t, exitUsage, "only flags")
	cli(t, "explain").want(t, exitUsage, "needs a statement")
	cli(t, "invalidate").want(t, exitUsage, "either tables or --all")
	cli(t, "invalidate", "item", "--all").want(t, exitUsage, "either tables or --all")
	cli(t, "doctor").want(t, exitFailure, "no such file")
	if _, err := os.Stat(missing); err == nil {
		t.Error("the database was created")
	}
}

func TestNoPasswordIsPrinted(t *testing.T) {
	// This server hangs up on everyone.
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		for c, err := listener.Accept(); err == nil; c, err = listener.Accept() {
			c.Close()
		}
	}()
	addr := listener.Addr().String()
	d := shop(t, testenv.PostgreSQL(t))
	for _, args := range [][]string{
		{"status", "--driver=cachedpgx", "--dsn=postgres://app:hunter2@" + addr + "/shop"},
		{"doctor", "--driver=cachedpgx", "--dsn=postgres://app:hunter2@" + addr + "/shop?sslmode=perhaps"},
		{"doctor", "--driver=cachedpgx", "--dsn=postgres://app:hunter2%zz@" + addr + "/shop"},
		{"status", "--driver=cachedpgx", "--dsn=port=none password='hunter2"},
		{"doctor", "--driver=cachedmysql", "--dsn=app:hunter2@tcp(" + addr + ")/shop?timeout=soon", "--json"},
		{"status", "--driver=cachedsqlite", "--dsn=app:hunter2@tcp(" + addr + ")/shop"},
		{"status", "--driver=cachedsqlite", "--dsn=postgres://app:hunter2@" + addr + "/shop"},
		{"status", "--driver=postgres://app:hunter2@db/shop"},
		{"status", "--timeout=postgres://app:hunter2@db/shop"},
		{"postgres://app:hunter2@db/shop"},
		{"invalidate", "--driver=cachedpgx", "--dsn", d.DSN, "app:hunter2@tcp(db)/shop"},
		{"doctor", "--driver=cachedpgx", "--dsn", d.With("cache_redis=redis://nobody:hunter2@" + testenv.Redis(t).Addr)},
	} {
		if o := cli(t, args...); o.code == 0 || strings.Contains(o.stdout+o.stderr, "hunter2") {
			t.Errorf("%q gave %+v", args, o)
		}
	}
}
