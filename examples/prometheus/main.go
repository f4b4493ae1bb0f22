// Command prometheus serves a cache's OpenTelemetry metrics for Prometheus to scrape, while it reads and writes a
// small SQLite database.
//
//	go run . &
//	curl -s localhost:9464/metrics | grep ^cachedsql
package main

import (
	"context"
	"database/sql"
	"flag"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/otelcachedsql"
)

// metrics is all that an application needs to add.
func metrics(db *sql.DB) (http.Handler, error) {
	registry := prometheus.NewRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo())
	if err != nil {
		return nil, err
	}
	cache, _ := cachedsql.From(db)
	_, err = otelcachedsql.RegisterMetrics(cache, otelcachedsql.WithMeterProvider(metric.NewMeterProvider(metric.WithReader(reader))))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), err
}

func main() {
	addr := flag.String("addr", "localhost:9464", "where to serve /metrics")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, *addr)
	interrupted := ctx.Err() != nil
	stop()
	if !interrupted {
		log.Fatal(err)
	}
}

func run(ctx context.Context, addr string) error {
	dir, err := os.MkdirTemp("", "cachedsql-example")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := openShop(dir)
	if err != nil {
		return err
	}
	defer db.Close()
	handler, err := metrics(db)
	if err != nil {
		return err
	}

	mux := http.NewServeMux()
	mux.Handle("/metrics", handler)
	failed := make(chan error, 1)
	go func() { failed <- http.ListenAndServe(addr, mux) }()
	log.Printf("serving http://%s/metrics", addr)
	for err == nil {
		select {
		case err = <-failed:
		case <-time.After(100 * time.Millisecond):
			err = shop(ctx, db)
		}
	}
	return err
}

func openShop(dir string) (*sql.DB, error) {
	db, err := sql.Open("cachedsqlite", filepath.Join(dir, "shop.db"))
	if err == nil {
		_, err = db.Exec("CREATE TABLE item (id INTEGER PRIMARY KEY, stock INT); INSERT INTO item VALUES (0, 0), (1, 0), (2, 0)")
	}
	return db, err
}

// shop looks at twenty items and restocks one.
func shop(ctx context.Context, db *sql.DB) error {
	for i := range 20 {
		var stock int
		if err := db.QueryRowContext(ctx, "SELECT stock FROM item WHERE id = ?", i%3).Scan(&stock); err != nil {
			return err
		}
	}
	_, err := db.ExecContext(ctx, "UPDATE item SET stock = stock + 1 WHERE id = ?", rand.N(3))
	return err
}
