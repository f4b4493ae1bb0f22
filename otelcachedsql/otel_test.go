package otelcachedsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedsqlite"
)

const (
	cacheable = "SELECT id FROM item WHERE name = 'hunter2' OR name = ?"
	volatile  = "SELECT random() FROM item WHERE name = ?"
)

func open(t *testing.T, opts cachedsql.Options) (run func(context.Context, string, ...any), _ *cachedsql.Cache) {
	connector, err := cachedsqlite.NewConnector(filepath.Join(t.TempDir(), "shop.db?_pragma=synchronous(off)"), opts)
	if err != nil {
		t.Fatal(err)
	}
	db := sql.OpenDB(connector)
	t.Cleanup(func() { db.Close() })
	run = func(ctx context.Context, query string, args ...any) {
		t.Helper()
		rows, err := db.QueryContext(ctx, query, args...)
		if err != nil {
			t.Fatal(err)
		}
		for rows.Next() {
		}
	}
	run(t.Context(), "CREATE TABLE item (id INTEGER PRIMARY KEY, name TEXT)")
	return run, connector.Cache()
}

// collect registers the metrics and returns each series under its name and attributes.
func collect(t *testing.T, cache *cachedsql.Cache, options ...Option) map[string]float64 {
	reader := sdkmetric.NewManualReader()
	registration, err := RegisterMetrics(cache, append(options, WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))...)
	if err != nil {
		t.Fatal(err)
	}
	var data metricdata.ResourceMetrics
	if err := errors.Join(reader.Collect(t.Context(), &data), registration.Unregister()); err != nil {
		t.Fatal(err)
	}
	series := map[string]float64{}
	for _, m := range data.ScopeMetrics[0].Metrics {
		switch sum := m.Data.(type) {
		case metricdata.Sum[int64]:
			for _, p := range sum.DataPoints {
				series[m.Name+" "+encode(p.Attributes.ToSlice())] = float64(p.Value)
			}
		case metricdata.Sum[float64]:
			series[m.Name] = sum.DataPoints[0].Value
		}
	}
	return series
}

func encode(attributes []attribute.KeyValue) string {
	set := attribute.NewSet(attributes...)
	return set.Encoded(attribute.DefaultEncoder())
}

func TestMetricsFollowTheCounts(t *testing.T) {
	run, cache := open(t, cachedsql.Options{})
	for range 4 {
		run(t.Context(), cacheable, "hunter2")
	}
	run(t.Context(), "INSERT INTO item VALUES (1, 'hunter2')")
	run(t.Context(), cacheable, "hunter2")
	run(t.Context(), volatile, "hunter2")

	series := collect(t, cache, WithAttributes(attribute.String("db.namespace", "shop")))
	for name, want := range map[string]float64{
		"cachedsql.reads cachedsql.outcome=memory_hit,":                                         3,
		"cachedsql.reads cachedsql.outcome=miss,":                                               2,
		"cachedsql.reads cachedsql.bypass.reason=volatile function,cachedsql.outcome=bypass,":   1,
		"cachedsql.writes cachedsql.write.reach=rows,":                                          1,
		"cachedsql.writes cachedsql.write.reach=database,":                                      1,
		"cachedsql.invalidated ":                                                                1,
		"cachedsql.table.statements cachedsql.outcome=memory_hit,db.collection.name=main.item,": 3,
	} {
		if got := series[name+"db.namespace=shop"]; got != want {
			t.Errorf("%s is %v, want %v", name, got, want)
		}
	}
	if all := fmt.Sprint(series); t.Failed() || series["cachedsql.saved.time"] <= 0 || strings.Contains(all, "hunter2") {
		t.Errorf("the series are %s", all)
	}
}

func TestSeriesOfTablesAreBounded(t *testing.T) {
	run, cache := open(t, cachedsql.Options{})
	var script strings.Builder
	for i := range maxTables + 20 {
		fmt.Fprintf(&script, "CREATE TABLE t%d (n INT);", i)
	}
	run(t.Context(), script.String())
	for i := range maxTables + 20 {
		run(t.Context(), fmt.Sprintf("SELECT n FROM t%d", i))
	}
	series := collect(t, cache)
	if got := series["cachedsql.table.statements cachedsql.outcome=miss,db.collection.name=_OTHER"]; got != 20 || len(series) > maxTables+20 {
		t.Errorf("%d series, with %v misses of other tables", len(series), got)
	}
}

func TestSpansTellWhatBecameOfStatements(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)).Tracer("test")
	run, _ := open(t, cachedsql.Options{Observe: func(ctx context.Context, e cachedsql.Event) { Annotate(ctx, e); AddEvent(ctx, e) }})
	for i, c := range []struct{ query, attributes string }{
		{cacheable, "cachedsql.outcome=miss"},
		{cacheable, "cachedsql.outcome=memory_hit"},
		{volatile, "cachedsql.bypass.reason=volatile function,cachedsql.outcome=bypass"},
	} {
		ctx, span := tracer.Start(t.Context(), "query")
		run(ctx, c.query, "hunter2")
		span.End()
		ended := recorder.Ended()[i]
		event := encode(ended.Events()[0].Attributes)
		if got := encode(ended.Attributes()); got != c.attributes || !strings.HasPrefix(event, got+",db.query.text=SELECT") || strings.Contains(event, "hunter2") {
			t.Errorf("span %d has %s and the event %s", i, got, event)
		}
	}
}
