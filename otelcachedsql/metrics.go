// Package otelcachedsql reports what a cache does to OpenTelemetry, as metrics and on spans. Neither has an
// argument or a literal of any statement.
//
//	connector, err := cachedpgx.NewConnector(dsn, cachedsql.Options{Observe: otelcachedsql.Annotate})
//	registration, err := otelcachedsql.RegisterMetrics(connector.Cache())
package otelcachedsql

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/cachedsql/cachedsql"
)

// ScopeName is the instrumentation scope of the metrics.
const ScopeName = "github.com/cachedsql/cachedsql/otelcachedsql"

const (
	outcomeKey = attribute.Key("cachedsql.outcome")
	reasonKey  = attribute.Key("cachedsql.bypass.reason")
	reachKey   = attribute.Key("cachedsql.write.reach")
	tableKey   = attribute.Key("db.collection.name")
	queryKey   = attribute.Key("db.query.text")
)

// maxTables bounds the tables that have series of their own. Later ones share those of otherTables.
const (
	maxTables   = 100
	otherTables = "_OTHER"
)

// An Option configures [RegisterMetrics].
type Option func(*collector)

// WithMeterProvider replaces the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return func(c *collector) { c.provider = provider }
}

// WithAttributes adds attributes to every measurement. Tell several caches apart with one, such as db.namespace.
func WithAttributes(attributes ...attribute.KeyValue) Option {
	return func(c *collector) { c.common = append(c.common, attributes...) }
}

type collector struct {
	cache    *cachedsql.Cache
	provider metric.MeterProvider
	common   []attribute.KeyValue

	reads, writes, invalidated, reloads, verified, differences, faults, byTable metric.Int64ObservableCounter
	entries, memory                                                             metric.Int64ObservableUpDownCounter
	saved, waited                                                               metric.Float64ObservableCounter

	mu sync.Mutex
	// named has the tables with series of their own, which they keep so that no counter falls.
	named map[string]bool
}

// RegisterMetrics reports the cache's counts until the registration is undone. They are read when metrics are
// collected, so queries pay nothing for them.
func RegisterMetrics(cache *cachedsql.Cache, options ...Option) (metric.Registration, error) {
	if cache == nil {
		return nil, errors.New("otelcachedsql: RegisterMetrics needs a cache")
	}
	c := &collector{cache: cache, provider: otel.GetMeterProvider(), named: map[string]bool{}}
	for _, option := range options {
		option(c)
	}

	meter := c.provider.Meter(ScopeName)
	var all instruments
	counter := func(name, unit, description string) metric.Int64ObservableCounter {
		i, err := meter.Int64ObservableCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		return add(&all, i, err)
	}
	level := func(name, unit, description string) metric.Int64ObservableUpDownCounter {
		i, err := meter.Int64ObservableUpDownCounter(name, metric.WithUnit(unit), metric.WithDescription(description))
		return add(&all, i, err)
	}
	seconds := func(name, description string) metric.Float64ObservableCounter {
		i, err := meter.Float64ObservableCounter(name, metric.WithUnit("s"), metric.WithDescription(description))
		return add(&all, i, err)
	}
	c.reads = counter("cachedsql.reads", "{read}", "Reads, by where they were answered.")
	c.writes = counter("cachedsql.writes", "{write}", "Statements that invalidated results, by how much.")
	c.invalidated = counter("cachedsql.invalidated", "{read}", "Misses that found an entry which a write had invalidated.")
	c.reloads = counter("cachedsql.reloads", "{query}", "Queries sent in the background.")
	c.verified = counter("cachedsql.verify.checks", "{read}", "Hits compared with the database.")
	c.differences = counter("cachedsql.verify.differences", "{read}", "Hits that differed from the database.")
	c.faults = counter("cachedsql.faults", "{fault}", "Failures of Redis, of the store and of the cache's own queries.")
	c.byTable = counter("cachedsql.table.statements", "{statement}", "Reads and writes, for each table that they involve.")
	c.entries = level("cachedsql.entry.count", "{entry}", "Entries held in the process.")
	c.memory = level("cachedsql.memory.usage", "By", "Memory that those entries take.")
	c.saved = seconds("cachedsql.saved.time", "An estimate of the time that hits have saved.")
	c.waited = seconds("cachedsql.write.wait.time", "Time that writes have spent making themselves known to readers.")
	if all.err != nil {
		return nil, all.err
	}
	return meter.RegisterCallback(c.collect, all.list...)
}

// instruments gathers what a meter has made, and its errors, so that they can be checked once.
type instruments struct {
	list []metric.Observable
	err  error
}

func add[T metric.Observable](all *instruments, instrument T, err error) T {
	all.list = append(all.list, instrument)
	all.err = errors.Join(all.err, err)
	return instrument
}

func (c *collector) collect(_ context.Context, o metric.Observer) error {
	with := func(attributes ...attribute.KeyValue) metric.ObserveOption {
		return metric.WithAttributes(slices.Concat(c.common, attributes)...)
	}
	count := func(counter metric.Int64ObservableCounter, n uint64, attributes ...attribute.KeyValue) {
		o.ObserveInt64(counter, int64(n), with(attributes...))
	}
	outcome := func(o cachedsql.Outcome) attribute.KeyValue { return outcomeKey.String(o.String()) }

	s := c.cache.Stats()
	for kind, n := range byOutcome(s.Counts) {
		if kind != cachedsql.Bypass && kind != cachedsql.Write {
			count(c.reads, n, outcome(kind))
		}
	}
	for reason, n := range s.BypassReasons {
		count(c.reads, n, outcome(cachedsql.Bypass), reasonKey.String(reason))
	}
	count(c.writes, s.Writes-s.TableWrites-s.WideWrites, reachKey.String("rows"))
	count(c.writes, s.TableWrites, reachKey.String("table"))
	count(c.writes, s.WideWrites, reachKey.String("database"))
	count(c.invalidated, s.Voided)
	count(c.reloads, s.Reloads)
	count(c.verified, s.Verified)
	count(c.differences, s.Differences)
	count(c.faults, s.Faults)
	o.ObserveInt64(c.entries, int64(s.Entries), with())
	o.ObserveInt64(c.memory, s.Bytes, with())
	o.ObserveFloat64(c.saved, s.Saved.Seconds(), with())
	o.ObserveFloat64(c.waited, s.WriteWait.Seconds(), with())
	for table, outcomes := range c.tables() {
		for kind, n := range outcomes {
			if n > 0 {
				count(c.byTable, n, tableKey.String(table), outcome(kind))
			}
		}
	}
	return nil
}

func byOutcome(n cachedsql.Counts) map[cachedsql.Outcome]uint64 {
	return map[cachedsql.Outcome]uint64{
		cachedsql.MemoryHit: n.MemoryHits, cachedsql.SharedHit: n.SharedHits, cachedsql.StaleHit: n.StaleHits,
		cachedsql.Miss: n.Misses, cachedsql.Bypass: n.Bypasses, cachedsql.Write: n.Writes,
	}
}

// tables returns the counts for each table, with those past maxTables summed under otherTables.
func (c *collector) tables() map[string]map[cachedsql.Outcome]uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	stats := c.cache.TableStats()
	tables := map[string]map[cachedsql.Outcome]uint64{otherTables: {}}
	for _, name := range slices.Sorted(maps.Keys(stats)) {
		if c.named[name] || len(c.named) < maxTables {
			c.named[name] = true
			tables[name] = byOutcome(stats[name])
			continue
		}
		for kind, n := range byOutcome(stats[name]) {
			tables[otherTables][kind] += n
		}
	}
	return tables
}
