package main

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestScrapeShowsHitsAndMisses(t *testing.T) {
	db, err := openShop(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	handler, err := metrics(db)
	if err != nil {
		t.Fatal(err)
	}
	if err := shop(t.Context(), db); err != nil {
		t.Fatal(err)
	}
	w := httptest.NewRecorder()
	handler.ServeHTTP(w, httptest.NewRequest("GET", "/metrics", nil))
	for _, want := range []string{
		`cachedsql_reads_total{cachedsql_outcome="memory_hit"} 17`,
		`cachedsql_reads_total{cachedsql_outcome="miss"} 3`,
		`cachedsql_writes_total{cachedsql_write_reach="rows"} 1`,
		"cachedsql_verify_differences_total 0",
		"cachedsql_saved_time_seconds_total ",
		"cachedsql_memory_usage_bytes ",
	} {
		if !strings.Contains(w.Body.String(), "\n"+want) {
			t.Fatalf("no %s in:\n%s", want, w.Body)
		}
	}
}
