package cachedsql

import (
	"cmp"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/usage"
)

// Counts says what became of some statements. Every SELECT that writes nothing, and every [Fetch], counts as one
// hit, miss or bypass.
type Counts struct {
	// Hits is the sum of the three kinds of hit that [Outcome] describes.
	Hits, MemoryHits, SharedHits, StaleHits uint64
	// Misses includes the Voided ones, which found an entry that a write had invalidated.
	Misses, Voided uint64
	// BypassReasons divides up the Bypasses.
	Bypasses      uint64
	BypassReasons map[string]uint64
	// Writes counts the statements that invalidated something. Of those, TableWrites invalidated the whole of a
	// table, and WideWrites all tables.
	Writes, TableWrites, WideWrites uint64
	// Reloads counts the queries sent in the background.
	Reloads uint64
	// Verified counts the hits that the database showed to be right or wrong, and Differences the wrong ones.
	Verified, Differences uint64
	// Saved is an estimate: each hit counts for what such a query has lately taken on the database, or what a
	// value of Fetch has taken to build.
	Saved time.Duration
}

// Stats is a snapshot of what a cache has done since it was opened. It has no argument and no literal.
type Stats struct {
	Counts
	// WriteWait is the time that writes have spent telling other processes and waiting for their leases.
	WriteWait time.Duration
	// Faults counts failed or late calls to Redis, damaged entries, and failures of the cache's own queries.
	Faults uint64
	// Entries and Bytes measure the in-process tier.
	Entries int
	Bytes   int64
}

// StatementStats are the counts for the statements that differ only in their values.
type StatementStats struct {
	// Shape is the text with ? for each value. It is empty for statements past the first 2,048 shapes.
	Shape string
	// Tables has the tables and views that it reads or writes, as "schema.name".
	Tables []string
	Counts
	// VoidedBy divides up the Voided misses by the Shape of the write that caused them. The empty one stands for
	// writes that are not known, such as those of other processes.
	VoidedBy map[string]uint64
}

// Stats returns the cache's totals.
func (c *Cache) Stats() Stats {
	totals := c.engine.Totals()
	stats := Stats{WriteWait: totals.WriteWait, Faults: totals.Faults, Entries: totals.Entries, Bytes: totals.Bytes}
	for _, s := range c.engine.Shapes().List() {
		stats.add(countsOf(s.Tally()))
	}
	return stats
}

// StatementStats returns the counts for each shape of statement that has run, busiest first.
func (c *Cache) StatementStats() []StatementStats {
	var all []StatementStats
	for _, s := range c.engine.Shapes().List() {
		tally := s.Tally()
		stats := StatementStats{Shape: s.Text, Counts: countsOf(tally), VoidedBy: tally.Causes}
		for _, table := range tally.Tables {
			stats.Tables = append(stats.Tables, qualified(table))
		}
		if stats.Calls() > 0 {
			all = append(all, stats)
		}
	}
	slices.SortFunc(all, func(a, b StatementStats) int {
		return cmp.Or(cmp.Compare(b.Calls(), a.Calls()), cmp.Compare(a.Shape, b.Shape))
	})
	return all
}

// TableStats returns the counts by "schema.name". A statement counts for each of its tables.
func (c *Cache) TableStats() map[string]Counts {
	tables := map[string]Counts{}
	for _, s := range c.StatementStats() {
		for _, table := range s.Tables {
			total := tables[table]
			total.add(s.Counts)
			tables[table] = total
		}
	}
	return tables
}

func countsOf(t usage.Tally) Counts {
	n := &t.Counts
	return Counts{
		Hits:       n[usage.MemoryHit] + n[usage.SharedHit] + n[usage.StaleHit],
		MemoryHits: n[usage.MemoryHit], SharedHits: n[usage.SharedHit], StaleHits: n[usage.StaleHit],
		Misses: n[usage.Miss], Voided: sum(t.Causes), Bypasses: sum(t.Bypasses), BypassReasons: t.Bypasses,
		Writes: n[usage.Write], TableWrites: n[usage.TableWrite], WideWrites: n[usage.WideWrite],
		Reloads: n[usage.Reload], Verified: n[usage.Verified], Differences: n[usage.Difference], Saved: t.Saved,
	}
}

func qualified(table catalog.Name) string {
	if table.Schema == "" {
		return table.Name
	}
	return table.Schema + "." + table.Name
}

func sum(counts map[string]uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

// Calls returns the number of reads and writes.
func (n Counts) Calls() uint64 { return n.Hits + n.Misses + n.Bypasses + n.Writes }

// HitRate returns the share of reads that were hits, or 0 if there were none.
func (n Counts) HitRate() float64 { return float64(n.Hits) / float64(max(n.Calls()-n.Writes, 1)) }

func (n *Counts) add(more Counts) {
	n.Hits += more.Hits
	n.MemoryHits += more.MemoryHits
	n.SharedHits += more.SharedHits
	n.StaleHits += more.StaleHits
	n.Misses += more.Misses
	n.Voided += more.Voided
	n.Bypasses += more.Bypasses
	n.Writes += more.Writes
	n.TableWrites += more.TableWrites
	n.WideWrites += more.WideWrites
	n.Reloads += more.Reloads
	n.Verified += more.Verified
	n.Differences += more.Differences
	n.Saved += more.Saved
	for reason, count := range more.BypassReasons {
		if n.BypassReasons == nil {
			n.BypassReasons = map[string]uint64{}
		}
		n.BypassReasons[reason] += count
	}
}
