package dashboard

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/bypass"
)

// maxRows bounds each of the report's lists, and maxExamples the statements shown for a reason.
const (
	maxRows     = 25
	maxExamples = 3
)

// A report is all that the page shows.
type report struct {
	Status  *cachedsql.Status
	Stats   cachedsql.Stats
	History []sample
	// Queries has the busiest cacheable reads, and Wrong those that differed from the database.
	Queries, Wrong []query
	Uncached       []uncached
	Writes         []write
	// Unexplained counts the misses after writes that are not among this handle's.
	Unexplained uint64
	Tables      []table
}

type query struct {
	cachedsql.StatementStats
	// Culprit is the write of this handle that has invalidated most of its results, if there is one.
	Culprit string
}

type uncached struct {
	Reason string
	bypass.Explanation
	Count    uint64
	Examples []example
}

type example struct {
	Shape string
	Count uint64
	// Never is set if no result of the shape has been stored.
	Never bool
}

type write struct {
	cachedsql.StatementStats
	// Caused counts the misses that it has caused in this process.
	Caused uint64
}

type table struct {
	Name string
	cachedsql.Counts
}

func newReport(cache *cachedsql.Cache, status *cachedsql.Status, h *history) *report {
	r := &report{Status: status, Stats: cache.Stats(), History: h.list()}
	statements := cache.StatementStats()
	caused := map[string]uint64{}
	for _, s := range statements {
		q := query{StatementStats: s}
		var most uint64
		for _, shape := range slices.Sorted(maps.Keys(s.VoidedBy)) {
			n := s.VoidedBy[shape]
			caused[shape] += n
			if shape != "" && n > most {
				q.Culprit = shape
				most = n
			}
		}
		if s.Hits+s.Misses > 0 {
			r.Queries = append(r.Queries, q)
		}
		if s.Differences > 0 {
			r.Wrong = append(r.Wrong, q)
		}
	}
	// The empty shape stands for writes that are not known by name.
	r.Unexplained = caused[""]
	delete(caused, "")
	for _, s := range statements {
		if s.Writes > 0 {
			r.Writes = append(r.Writes, write{s, caused[s.Shape]})
		}
	}
	tables := cache.TableStats()
	for _, name := range slices.Sorted(maps.Keys(tables)) {
		r.Tables = append(r.Tables, table{name, tables[name]})
	}

	r.Queries = top(r.Queries, maxRows, query.Calls)
	r.Wrong = top(r.Wrong, maxRows, func(q query) uint64 { return q.Differences })
	r.Writes = top(r.Writes, maxRows, func(w write) uint64 { return w.Caused })
	r.Tables = top(r.Tables, maxRows, table.Calls)
	r.Uncached = byReason(r.Stats.BypassReasons, statements)
	return r
}

func byReason(counts map[string]uint64, statements []cachedsql.StatementStats) (all []uncached) {
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		var examples []example
		for _, s := range statements {
			if n := s.BypassReasons[name]; n > 0 {
				examples = append(examples, example{s.Shape, n, s.Hits+s.Misses == 0})
			}
		}
		examples = top(examples, maxExamples, func(e example) uint64 { return e.Count })
		all = append(all, uncached{name, bypass.Reason(name).Explain(), counts[name], examples})
	}
	return top(all, maxRows, func(u uncached) uint64 { return u.Count })
}

// top returns the n items with most weight. Equal ones keep their order.
func top[T any](items []T, n int, weight func(T) uint64) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(weight(b), weight(a)) })
	return append([]T{}, items[:min(len(items), n)]...) // A nil slice would be null in JSON.
}
