package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestHandlesShareResultsAndWrites(t *testing.T) {
	const attempts = 5 // A busy machine may cost a hit, but never an answer.
	const want = `A reads 250 from the database
B reads 250 from Redis
B reads 250 from memory
A writes 300
B reads 300 from the database
`
	source := regexp.MustCompile(` from .*`)
	d, server := testenv.PostgreSQL(t).NewDatabase(t), testenv.Redis(t)

	var out strings.Builder
	for attempt := 0; attempt < attempts && out.String() != want; attempt++ {
		out.Reset()
		if err := run(t.Context(), &out, d.DSN, server.Addr); err != nil {
			t.Fatal(err)
		}
		if source.ReplaceAllString(out.String(), "") != source.ReplaceAllString(want, "") {
			break
		}
	}
	if out.String() != want {
		t.Errorf("got:\n%swant:\n%s", &out, want)
	}

	var tables int
	err := d.Open(t).QueryRow("SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'").Scan(&tables)
	if err != nil || tables != 0 {
		t.Errorf("left %d tables (error %v)", tables, err)
	}
}
