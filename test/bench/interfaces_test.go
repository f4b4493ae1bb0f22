package bench

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// An ask is one query, to be made through several interfaces.
type ask struct {
	ctx   context.Context
	d     *testenv.Database
	rows  int
	query string
	args  []any
}

const inTransaction = "READ COMMITTED"

var interfaces = []struct {
	name string
	on   func(q ask, db *dbsql.DB) func()
}{
	{"Query", func(q ask, db *dbsql.DB) func() { return func() { drain(db.Query(q.query, q.args...)) } }},
	{"QueryRow", func(q ask, db *dbsql.DB) func() { return func() { new(account).scan(db.QueryRow(q.query, q.args...)) } }},
	{"cancellable context", func(q ask, db *dbsql.DB) func() {
		return func() { drain(db.QueryContext(q.ctx, q.query, q.args...)) }
	}},
	{"prepared", func(q ask, db *dbsql.DB) func() {
		prepared := testenv.Must(db.Prepare(q.query))
		return func() { drain(prepared.Query(q.args...)) }
	}},
	{inTransaction, func(q ask, db *dbsql.DB) func() {
		tx := testenv.Must(db.BeginTx(q.ctx, &dbsql.TxOptions{Isolation: dbsql.LevelReadCommitted}))
		return func() { drain(tx.Query(q.query, q.args...)) }
	}},
	{"sqlx", func(q ask, db *dbsql.DB) func() {
		x := sqlx.NewDb(db, q.d.Plain)
		return func() { check(x.Select(new([]account), q.query, q.args...)) }
	}},
	{"GORM", func(q ask, db *dbsql.DB) func() {
		orm := openGORM(q.d, db)
		return func() { check(orm.Find(new([]account), "id <= ?", q.rows).Error) }
	}},
}

var sizes = []struct{ rows, goroutines int }{{1, 1}, {1, 256}, {100, 1}, {100, 16}, {accounts, 1}}

func sizeHeadings(first ...any) []any {
	for _, size := range sizes {
		first = append(first, fmt.Sprintf("%d rows x %d", size.rows, size.goroutines))
	}
	return first
}

// BenchmarkInterfaces times hits through each way of asking.
func BenchmarkInterfaces(b *testing.B) {
	out := newTable(b, "A hit over the floor (and the plain driver over the hit), by rows x goroutines",
		append(sizeHeadings("database", "interface"), "hit share")...)
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain := pooled(d.Open(b))
		for _, way := range interfaces {
			if way.name == inTransaction && s.Family == sql.SQLite {
				continue // Its transactions get no hits.
			}
			cached := roomy(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB")...))
			cells, hitShare := []any{s.Name, way.name}, watchHits(cached)
			for _, size := range sizes {
				if way.name == inTransaction && size.goroutines > 1 {
					cells = append(cells, "-")
					continue
				}
				query, from := listing(d, size.rows)
				ctx, cancel := context.WithCancel(b.Context())
				q := ask{ctx, d, size.rows, query, from(1)}
				floor := floorOf(plain, query, q.args...)
				way.on(q, cached)() // A crowd on a cold entry would dial.
				t := raceFor(20*time.Millisecond, 15, size.goroutines, way.on(q, floor), way.on(q, cached), way.on(q, plain))
				cancel() // It ends the transactions.
				done(floor)
				cells = append(cells, fmt.Sprintf("%s (%.0fx)", t[1].over(t[0]), t[2].nanos/t[1].nanos))
			}
			out.row(append(cells, hitShare())...)
			done(cached)
		}
	}
}

// BenchmarkFetch times the hit of a value beside building it again from a query that hits.
func BenchmarkFetch(b *testing.B) {
	out := newTable(b, "A Fetch that hits (and building over that), by rows x goroutines", sizeHeadings("database", "value")...)
	for _, s := range allServers(b) {
		d := seeded(b, s)
		db := roomy(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB")...))
		out.row(fetchRow(d, db, "string", func(accounts iter.Seq[*account]) string {
			var page strings.Builder
			for a := range accounts {
				page.WriteString("<li>" + a.Name)
			}
			return page.String()
		})...)
		out.row(fetchRow(d, db, "structs", func(accounts iter.Seq[*account]) (list []account) {
			for a := range accounts {
				list = append(list, *a)
			}
			return list
		})...)
		done(db)
	}
}

func fetchRow[T any](d *testenv.Database, db *dbsql.DB, name string, render func(iter.Seq[*account]) T) []any {
	cache, _ := cachedsql.From(db)
	cells := []any{d.Server.Name, name}
	for _, size := range sizes {
		query, from := listing(d, size.rows)
		build := func(ctx context.Context) (T, error) {
			return render(each(db.QueryContext(ctx, query, from(1)...))), nil
		}
		key := fmt.Sprint(name, size.rows)
		t := raceFor(20*time.Millisecond, 15, size.goroutines,
			func() { testenv.Must(cachedsql.Fetch(context.Background(), cache, key, 0, build)) }, func() { testenv.Must(build(context.Background())) })
		cells = append(cells, fmt.Sprintf("%s (%s)", t[0], t[1].over(t[0])))
	}
	return cells
}
