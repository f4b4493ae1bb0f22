package cachedsql

// Stats is a snapshot of what a cache has done since it was opened. Every SELECT that writes nothing counts as
// one hit, miss or bypass.
type Stats struct {
	// Hits is the sum of MemoryHits, from the process, and SharedHits, from Redis.
	Hits, MemoryHits, SharedHits uint64
	// Misses went to the database, and their results were stored if they were complete and small enough.
	Misses uint64
	// Bypasses went to the database with nothing stored. BypassReasons has the count for each reason.
	Bypasses      uint64
	BypassReasons map[string]uint64
	// Writes counts the statements that invalidated something.
	Writes uint64
	// Faults counts failed or late calls to Redis, damaged entries, and failures of the cache's own queries.
	Faults uint64

	// Entries and Bytes measure the in-process tier.
	Entries int
	Bytes   int64
}

// Stats returns the cache's counts.
func (c *Cache) Stats() Stats {
	stats := Stats{BypassReasons: map[string]uint64{}, Faults: c.faults.Load()}
	c.shapes.mu.RLock()
	stats.add(&c.shapes.other)
	for _, s := range c.shapes.byText {
		stats.add(s)
	}
	c.shapes.mu.RUnlock()
	stats.Hits = stats.MemoryHits + stats.SharedHits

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

func (stats *Stats) add(s *shape) {
	stats.MemoryHits += s.memoryHits.Load()
	stats.SharedHits += s.sharedHits.Load()
	stats.Misses += s.misses.Load()
	stats.Writes += s.writes.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	for reason, n := range s.bypasses {
		stats.Bypasses += n
		stats.BypassReasons[reason] += n
	}
}
