package orms

import (
	dbsql "database/sql"
	"database/sql/driver"
	"errors"
	"testing"

	"github.com/XSAM/otelsql"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"modernc.org/sqlite"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

// A tracer records otelsql's spans.
type tracer struct {
	spans   *tracetest.SpanRecorder
	options []otelsql.Option
}

func newTracer(options ...otelsql.Option) tracer {
	spans := tracetest.NewSpanRecorder()
	return tracer{spans, append(options, otelsql.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))}
}

// queries counts the runs of a text that otelsql has seen.
func (tr tracer) queries(text string) (n uint64) {
	for _, span := range tr.spans.Ended() {
		for _, attribute := range span.Attributes() {
			isQuery := span.Name() == string(otelsql.MethodConnQuery) || span.Name() == string(otelsql.MethodStmtQuery)
			if isQuery && attribute.Value.AsString() == text {
				n++
			}
		}
	}
	return n
}

const tracedQuery = "SELECT name FROM authors WHERE id = 1"

func firstName(db *dbsql.DB) (name string, err error) {
	err = db.QueryRow(tracedQuery).Scan(&name)
	return name, err
}

var commenter = []otelsql.Option{otelsql.WithSQLCommenter(true), otelsql.WithTextMapPropagator(propagation.TraceContext{})}

// exercise has a traced handle read, write and commit, and returns the cache's counts.
func exercise(t *testing.T, d *testenv.Database, db *dbsql.DB, cache *cachedsql.Cache) cachedsql.Stats {
	closeAtEnd(t, db)
	createAuthors(t, d)
	rename := d.Rebind(renameAuthor)
	got := follows(t, pair[*dbsql.DB]{db, d.Open(t), cache}, firstName,
		func(db *dbsql.DB) error { _, err := db.Exec(rename, "direct", 1); return err },
		func(db *dbsql.DB) error { return queries{db: db}.execInTx(t.Context(), rename, "committed", 1) },
		func(db *dbsql.DB) error {
			stmt, err := db.Prepare(rename)
			must(t, err)
			_, err = stmt.Exec("prepared", 1)
			return errors.Join(err, stmt.Close())
		},
	)
	equal(t, "name", got, "prepared")
	return cache.Stats()
}

func TestOtelsqlAboveTracesHitsToo(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		connector, err := cachetest.NewConnector(d.Cached, cachedDSN(t, d), cachedsql.Options{})
		must(t, err)
		tr := newTracer()
		db, cache := traceAbove(connector, tr.options...)
		stats := exercise(t, d, db, cache)
		equal(t, "spans", tr.queries(tracedQuery), stats.Hits+stats.Misses+stats.Bypasses)
	})
}

func TestOtelsqlCommentsAboveLeaveNothingToHit(t *testing.T) {
	t.Parallel()
	d := testenv.SQLite(t).NewDatabase(t)
	createAuthors(t, d)
	connector, err := cachetest.NewConnector(d.Cached, d.DSN, cachedsql.Options{})
	must(t, err)
	db, cache := traceAbove(connector, newTracer(commenter...).options...)
	closeAtEnd(t, db)
	for range 3 {
		agree(t, pair[*dbsql.DB]{db, d.Open(t), cache}, firstName)
	}
	equal(t, "misses", cache.Stats().Misses, 3)
}

// otelsql.Open finds the driver by opening it with an empty DSN.
func TestOtelsqlOpensTheDriverByName(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		createAuthors(t, d)
		tr := newTracer()
		db, err := otelsql.Open(d.Cached, cachedDSN(t, d), tr.options...)
		must(t, err)
		closeAtEnd(t, db)
		name, err := firstName(db)
		must(t, err)
		equal(t, "name", name, "ann")
		equal(t, "spans", tr.queries(tracedQuery), 1)
	})
}

func TestOtelsqlBelowTracesWhatReachesTheDatabase(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]otelsql.Option{
		"spans":    nil,
		"comments": commenter,
	} {
		t.Run(name, func(t *testing.T) {
			eachDatabase(t, func(t *testing.T, d *testenv.Database) {
				tr, plain := newTracer(options...), d.Open(t).Driver()
				var opts cachedsql.Options
				if d.Family == sql.SQLite {
					plain = withConnector{plain}
				} else {
					opts.RedisURL, opts.Prefix = testenv.Redis(t).URL, d.Server.Name+d.Name
				}
				traced, err := tracedConnector(plain, d.DSN, tr.options...)
				must(t, err)
				connector, err := d.OpenCached(t).Driver().(*cachedsql.Driver).Wrap(traced, opts)
				must(t, err)
				stats := exercise(t, d, dbsql.OpenDB(connector), connector.Cache())
				equal(t, "spans", tr.queries(tracedQuery), stats.Misses+stats.Bypasses)
			})
		})
	}
}

// withConnector gives connectors to a driver that has only Open, as SQLite's has.
type withConnector struct{ driver.Driver }

func (withConnector) OpenConnector(dsn string) (driver.Connector, error) {
	return sqlite.NewConnector(dsn)
}
