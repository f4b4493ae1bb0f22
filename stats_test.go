package cachedsql

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"

	"github.com/cachedsql/cachedsql/internal/usage"
)

func TestShapesAreBoundedAndNoneIsLostFromTheTotal(t *testing.T) {
	db, mock := mocked(t, Options{})
	cache, _ := From(db)
	for i := range usage.MostShapes {
		cache.engine.Shapes().Named(fmt.Sprint(i)).Count(usage.Miss)
	}
	mock.ExpectQuery(names).WillReturnRows(column("a"))
	expect(t.Context(), t, db, "a", names)
	expect(t.Context(), t, db, "a", names)

	all, total := cache.StatementStats(), cache.Stats()
	if len(all) != usage.MostShapes+1 || all[0].Shape != "" || all[0].Hits != 1 || total.Misses != usage.MostShapes+1 {
		t.Errorf("%d shapes, the busiest %+v, in all %+v", len(all), all[0], total)
	}
}

// BenchmarkStatsShare times the counting that a hit does for statistics against the cheapest whole hit: one column of one
// row, with no file or log to check.
func BenchmarkStatsShare(b *testing.B) {
	dsn := fmt.Sprint(b.Name(), time.Now())
	plain, mock, err := sqlmock.NewWithDSN(dsn)
	if err != nil {
		b.Fatal(err)
	}
	defer plain.Close()
	connector, err := NewDriver(mockDialect{name: dsn}).Wrap(mockConnector{plain.Driver(), dsn}, Options{TTL: time.Hour})
	if err != nil {
		b.Fatal(err)
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	mock.ExpectQuery(names).WillReturnRows(column("a")) // So a second miss fails.

	const batch = 1000
	ctx, shape := context.Background(), new(usage.Shape)
	// The fastest batch of each is the one that was least disturbed.
	hit, counting := time.Hour, time.Hour
	for b.Loop() {
		began := time.Now()
		for range batch {
			var name string
			if err := db.QueryRowContext(ctx, names).Scan(&name); err != nil {
				b.Fatal(err)
			}
		}
		between := time.Now()
		for range batch {
			shape.Count(usage.MemoryHit)
		}
		hit, counting = min(hit, between.Sub(began)), min(counting, time.Since(between))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(hit)/batch, "ns/hit")
	b.ReportMetric(float64(counting)/batch, "ns/stats")
	b.ReportMetric(100*float64(counting)/float64(hit), "%-of-hit")
}
