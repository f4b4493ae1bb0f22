package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestHandlesShareResultsAndWrites(t *testing.T) {
	const want = `A reads 250 from the database
B reads 250 from Redis
B reads 250 from memory
A writes 300
B reads 300 from the database
`
	source := regexp.MustCompile(` from .*`)
	d, server := testenv.PostgreSQL(t).NewDatabase(t), testenv.Redis(t)

	testenv.NewSavings(t).Check(3, func(int) string {
		var out strings.Builder
		if err := run(t.Context(), &out, d.DSN, server.Addr); err != nil {
			t.Fatal(err)
		}
		if source.ReplaceAllString(out.String(), "") != source.ReplaceAllString(want, "") {
			t.Fatalf("wrong answers:\n%swant:\n%s", &out, want)
		}
		if out.String() != want {
			return "answers from the wrong places:\n" + out.String()
		}
		return ""
	})

	var tables int
	err := d.Open(t).QueryRow("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'").Scan(&tables)
	if err != nil || tables != 0 {
		t.Errorf("left %d tables (error %v)", tables, err)
	}
}
