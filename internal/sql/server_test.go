package sql_test

import (
	dbsql "database/sql"
	"testing"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const marker = 424242

// reaches reports whether a query runs and gives the marker.
func reaches(db *dbsql.DB, query string) bool {
	var got int
	return db.QueryRow(query).Scan(&got) == nil && got == marker
}

func quote(word string, f sql.Family) string {
	if f == sql.MySQL {
		return "`" + word + "`"
	}
	return `"` + word + `"`
}

func TestReservedWordsNameNoTable(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		d := s.NewDatabase(t)
		db := d.Open(t)
		for _, word := range append(sql.ReservedWords(d.Family), "ordinary") {
			query := "WITH " + quote(word, d.Family) + " AS (SELECT 424242 AS a) SELECT a FROM " + word
			if got := reaches(db, query); got != (word == "ordinary") {
				t.Errorf("%s names a table: %t", word, got)
			}
		}
	})
}

func TestSyntaxWordsCallNoFunction(t *testing.T) {
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		d := s.NewDatabase(t)
		definition := map[sql.Family]string{
			sql.MySQL:      "(a int) RETURNS int DETERMINISTIC RETURN 424242",
			sql.PostgreSQL: "(a int) RETURNS int RETURN 424242",
		}[d.Family]
		if definition == "" {
			return // SQLite has no stored functions
		}
		db := d.Open(t)
		for _, word := range append(sql.SyntaxWords(d.Family), "ordinary") {
			if _, err := db.Exec("CREATE FUNCTION " + quote(word, d.Family) + definition); err != nil {
				t.Fatal(err)
			}
			for _, query := range []string{"SELECT " + word + "(1)", "SELECT 0 + " + word + " (1)"} {
				st := sql.Analyze(query, sql.Syntax{Family: d.Family})
				if called := reaches(db, query); called && len(st.Calls) == 0 || !called && word == "ordinary" {
					t.Errorf("%s: calls the function: %t, listed: %v", query, called, st.Calls)
				}
			}
		}
	})
}

func TestClockKnowsEveryTimeZone(t *testing.T) {
	db := testenv.PostgreSQL(t).NewDatabase(t).Open(t)
	rows, err := db.Query(`SELECT abbrev FROM pg_timezone_abbrevs UNION SELECT unnest(ARRAY[name, abbrev]) FROM pg_timezone_names`)
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	zones := 0
	for ; rows.Next(); zones++ {
		var zone string
		if err := rows.Scan(&zone); err != nil {
			t.Fatal(err)
		}
		if !sql.Clock("today "+zone, sql.PostgreSQL) || !sql.Clock(zone+" now", sql.PostgreSQL) {
			t.Errorf("%s is taken for prose", zone)
		}
	}
	if err := rows.Err(); err != nil || zones < 100 {
		t.Fatalf("read %d zones: %v", zones, err)
	}
}
