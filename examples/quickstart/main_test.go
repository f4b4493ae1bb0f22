package main

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	rightAnswers  = regexp.MustCompile(`(?m)^(\w+ +\S+  customer 64 spent 3293\n){2}write .*\n(\w+ +\S+  customer 1234 spent 50000\n){2}`)
	rightOutcomes = regexp.MustCompile(`(?m)^miss .*\nhit .*\nwrite .*\nmiss .*\nhit .*\n\nStats: 2 hits, 2 misses, 0 bypasses$`)
)

// checkOutput runs the program, and expects right answers and a miss and a hit on each side of the write.
func checkOutput(t *testing.T, where target) {
	t.Helper()
	testenv.NewSavings(t).Check(1, func(int) string {
		var out strings.Builder
		if err := run(t.Context(), &out, where); err != nil {
			t.Fatal(err)
		}
		if !rightAnswers.MatchString(out.String()) {
			t.Fatalf("wrong answers:\n%s", &out)
		}
		if !rightOutcomes.MatchString(out.String()) {
			return "not a miss and a hit on each side of the write:\n" + out.String()
		}
		return ""
	})
}

func TestNeedsNoServerAndLeavesNoFile(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	checkOutput(t, target{})
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("left %v (error %v)", left, err)
	}
}

func TestLeavesServersAsTheyWere(t *testing.T) {
	t.Run("mariadb", func(t *testing.T) {
		d := testenv.MariaDB(t).NewDatabase(t)
		checkOutputAndTables(t, d, target{mysql: d.DSN}, "DATABASE()")
	})
	t.Run("postgres and redis", func(t *testing.T) {
		d, server := testenv.PostgreSQL(t).NewDatabase(t), testenv.StartRedis(t)
		client := server.Client(t)
		if err := client.Set(t.Context(), "mine", 1, 0).Err(); err != nil {
			t.Fatal(err)
		}
		checkOutputAndTables(t, d, target{postgres: d.DSN, redis: server.URL}, "'public'")
		if keys, err := client.Keys(t.Context(), "*").Result(); err != nil || strings.Join(keys, " ") != "mine" {
			t.Errorf("Redis has %q (error %v), want only mine", keys, err)
		}
	})
}

func checkOutputAndTables(t *testing.T, d *testenv.Database, where target, schema string) {
	t.Helper()
	d.Exec(t, "CREATE TABLE orders (id INT)", "INSERT INTO orders VALUES (7)")
	checkOutput(t, where)
	var tables, sum int
	query := "SELECT COUNT(*), (SELECT SUM(id) FROM orders) FROM information_schema.tables WHERE table_schema = " + schema
	if err := d.Open(t).QueryRow(query).Scan(&tables, &sum); err != nil || tables != 1 || sum != 7 {
		t.Errorf("%d tables, and orders sums to %d (error %v); want 1 and 7", tables, sum, err)
	}
}

func TestNamesTheBadFlag(t *testing.T) {
	for want, where := range map[string]target{
		"not both":            {mysql: "a", postgres: "b"},
		"-redis needs -mysql": {redis: "c"},
		"-redis needs a URL":  {mysql: "a", redis: "redis://:secret@%"},
	} {
		err := run(t.Context(), new(strings.Builder), where)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
