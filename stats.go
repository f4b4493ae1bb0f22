package cachedsql

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/cachedsql/cachedsql/internal/catalog"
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
	stats := Stats{Faults: c.faults.Load(), WriteWait: time.Duration(c.writeWait.Load())}
	for _, s := range c.shapes.list() {
		stats.add(s.total())
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for _, db := range c.databases {
		if db.realm != nil {
			stats.Faults += db.tracker.Faults()
		}
	}
	if c.shared != nil {
		stats.Faults += c.shared.Faults()
	}
	if c.memory != nil {
		stats.Entries, stats.Bytes = c.memory.Len(), c.memory.Bytes()
	}
	return stats
}

// StatementStats returns the counts for each shape of statement that has run, busiest first.
func (c *Cache) StatementStats() []StatementStats {
	var all []StatementStats
	for _, s := range c.shapes.list() {
		if stats := s.stats(); stats.Calls() > 0 {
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

func (all *shapes) list() []*shape {
	all.mu.RLock()
	defer all.mu.RUnlock()
	return append(slices.Collect(maps.Values(all.byText)), &all.other)
}

func (s *shape) total() Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := Counts{
		MemoryHits: s.counts[MemoryHit].Load(), SharedHits: s.counts[SharedHit].Load(), StaleHits: s.counts[StaleHit].Load(),
		Misses: s.counts[Miss].Load(), BypassReasons: maps.Clone(s.bypasses), Reloads: s.reloads.Load(),
		TableWrites: s.tableWrites.Load(), WideWrites: s.wideWrites.Load(), Writes: s.counts[Write].Load(),
		Differences: s.differences.Load(), Verified: s.verified.Load(),
	}
	n.Hits, n.Bypasses, n.Voided = n.MemoryHits+n.SharedHits+n.StaleHits, sum(s.bypasses), sum(s.voidedBy)
	// Hits are priced here so that they need not be one by one, and only once so that the sum never falls.
	s.saved += time.Duration(n.Hits-s.priced) * s.usualCost()
	s.priced, n.Saved = n.Hits, s.saved
	return n
}

func (s *shape) stats() StatementStats {
	stats := StatementStats{Shape: s.text, Counts: s.total()}
	s.mu.Lock()
	defer s.mu.Unlock()
	stats.VoidedBy = maps.Clone(s.voidedBy)
	for _, table := range s.tables {
		stats.Tables = append(stats.Tables, qualified(table))
	}
	return stats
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
