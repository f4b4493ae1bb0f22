package bench

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// BenchmarkPolling is the mixed load with and without polling for outside writes.
func BenchmarkPolling(b *testing.B) {
	const seconds, turns = 4, 3
	out := newTable(b, "The mixed load with 1% writes; medians of turns", "database", "no polling/s", "polling/s", "lost", "hit share without", "with")
	for _, s := range servers(b) {
		d := seeded(b, s)
		var runs [2][]outcome
		for turn := range 2 * turns {
			i := (turn + 1) / 2 % 2 // Neither always comes first.
			params := onRedis(b, fmt.Sprint("cache_no_polling=", i == 0))
			runs[i] = append(runs[i], newJob(d, params, 16, 0.01, seconds*time.Second).start(2)())
		}
		for _, outcomes := range runs {
			slices.SortFunc(outcomes, func(a, b outcome) int { return int(a.Calls) - int(b.Calls) })
		}
		off, on := runs[0][turns/2], runs[1][turns/2]
		out.row(s.Name, off.Calls/seconds, on.Calls/seconds, fmt.Sprintf("%.1f%%", 100-100*float64(on.Calls)/float64(off.Calls)),
			percent(off.Hits, off.Reads), percent(on.Hits, on.Reads))
	}
}
