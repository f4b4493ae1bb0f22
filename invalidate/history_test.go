package invalidate

import (
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/clock"
)

func TestOnlyWritesThroughTheDriverAccountForChanges(t *testing.T) {
	tracker := localSite(t).tracker()
	table := Table("", "", "written")
	neighbour := table ^ 1<<45 // in the same slot
	change := func(extent Extent) Change {
		return Change{Extent: extent, Tables: []Tag{table}, Tags: []Tag{table.Part([]byte("1"))}, Generation: tracker.Generation()}
	}
	var since time.Duration
	expect := func(step string, written, others, altered bool) {
		t.Helper()
		tracker.CatchUp(t.Context())
		got := [...]bool{tracker.WrittenSince(table, since, since), tracker.WrittenSince(neighbour, since, since), tracker.SchemaChangedSince(since)}
		if want := [...]bool{written, others, altered}; got != want {
			t.Errorf("%s: got %v, want %v", step, got, want)
		}
	}
	for _, extent := range []Extent{Tagged, AllRows, Schema} {
		since = clock.Now()
		if err := tracker.Invalidate(t.Context(), change(extent)); err != nil {
			t.Fatal(err)
		}
		expect("invalidated", false, false, false)
		w, err := tracker.Open(t.Context(), change(extent))
		if err != nil {
			t.Fatal(err)
		}
		since = clock.Now()
		expect("open", true, extent > Tagged, extent == Schema)
		w.Close()
		expect("closed", true, extent > Tagged, extent == Schema)
	}
}
