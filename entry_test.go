package cachedsql

import (
	"fmt"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestTheDateIsTrustedUntilJustBeforeAQuarterHour(t *testing.T) {
	for clock, want := range map[string]time.Duration{
		"23:50:00": 598 * time.Second, "23:59:59": -time.Second, "00:00:01": -3 * time.Second, "00:00:02": 896 * time.Second,
	} {
		at, err := time.Parse(time.RFC3339, "2027-01-02T"+clock+"+05:45")
		if got := sameDateFor(at); err != nil || got != want {
			t.Errorf("at %s: got %v, %v; want %v", clock, got, err, want)
		}
	}
}

func TestWhatDependsOnTodayEndsWithTheQuarterHour(t *testing.T) {
	db, _ := mocked(t, Options{})
	if err := db.Ping(); err != nil {
		t.Fatal(err)
	}
	cache, _ := From(db)
	for _, dated := range []bool{false, true} {
		f, err := cache.fragment(t.Context(), fmt.Sprint(dated), "", time.Hour)
		if err != nil {
			t.Fatal(err)
		}
		defer f.close(t.Context())
		if _, bypass := f.claim(t.Context()); bypass != "" {
			t.Fatal(bypass)
		}
		tags := f.sources().result()
		if dated {
			tags = append(tags, plan.Today)
		}
		f.keep(invalidate.Now(), &codec.Result{}, tags)
		f.release(false)
		// On the stroke of a quarter hour nothing dated is kept at all.
		if e := f.fromMemory(); (e != nil && e.life() > 15*time.Minute) == dated {
			t.Errorf("dated %t: got %+v", dated, e)
		}
	}
}
