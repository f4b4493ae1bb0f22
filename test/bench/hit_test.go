package bench

import (
	"context"
	"database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

type account struct {
	ID      int64
	Name    string
	Email   string
	Balance int64
	Score   float64
}

func (account) TableName() string { return "account" }

const (
	byKey  = "SELECT id, name, email, balance, score FROM account WHERE id = ?"
	upToID = "SELECT id, name, email, balance, score FROM account WHERE id <= ?"
)

func (a *account) scan(row interface{ Scan(...any) error }) {
	check(row.Scan(&a.ID, &a.Name, &a.Email, &a.Balance, &a.Score))
}

func each(db *sql.DB, query string, arg int64, visit func(*account)) {
	var a account
	rows := must(db.Query(query, arg))
	for rows.Next() {
		a.scan(rows)
		visit(&a)
	}
	check(rows.Err())
}

// BenchmarkHits puts both kinds of hit beside the floor, a look-aside cache and the plain driver.
func BenchmarkHits(b *testing.B) {
	out := newTable(b, "Hits, five columns, Redis configured", "database", "rows", "goroutines",
		"floor", "memory hit", "Redis hit", "look-aside", "plain",
		"memory/floor", "more allocs", "plain/memory", "look-aside/memory", "look-aside/Redis", "hit share")
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(b).Addr})
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain := pooled(d.Open(b))
		memory := pooled(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB")...))
		shared := pooled(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB", "cache_memory=0")...))

		for _, c := range []struct{ rows, goroutines int }{{1, 1}, {1, 64}, {1, 256}, {100, 1}, {accounts, 1}} {
			query, arg := d.Rebind(upToID), int64(c.rows)
			if c.rows == 1 {
				query = d.Rebind(byKey)
			}
			on := func(db *sql.DB) func() { return func() { each(db, query, arg, func(*account) {}) } }
			var stored []account
			each(plain, query, arg, func(a *account) { stored = append(stored, *a) })
			check(client.Set(b.Context(), "look-aside", must(msgpack.Marshal(stored)), time.Hour).Err())
			lookAside := func() {
				var got []account
				check(msgpack.Unmarshal(must(client.Get(context.Background(), "look-aside").Bytes()), &got))
			}

			before := stats(memory)
			t := race(c.goroutines, on(floorOf(plain, query, arg)), on(memory), on(shared), lookAside, on(plain))
			after := stats(memory)
			hits := after.Hits - before.Hits
			redisHit, redisGain := t[2].String(), t[3].over(t[2])
			if s.Family == sqltext.SQLite {
				redisHit, redisGain = "-", "-"
			}
			out.row(s.Name, c.rows, c.goroutines, t[0], t[1], redisHit, t[3], t[4],
				t[1].over(t[0]), fmt.Sprintf("%.1f", t[1].allocs-t[0].allocs), t[4].over(t[1]), t[3].over(t[1]), redisGain,
				percent(hits, hits+after.Misses+after.Bypasses-before.Misses-before.Bypasses))
		}
	}
}

// BenchmarkInterfaces times a primary-key hit through each way of asking.
func BenchmarkInterfaces(b *testing.B) {
	out := newTable(b, "A primary-key hit by interface", "database", "interface", "floor", "hit", "plain", "hit/floor", "plain/hit")
	for _, s := range servers(b) {
		d := seeded(b, s)
		query, plain := d.Rebind(byKey), pooled(d.Open(b))
		handles := []*sql.DB{floorOf(plain, query, 1), pooled(d.OpenCached(b, onRedis(b)...)), plain}
		var a account
		for _, way := range []struct {
			name string
			on   func(db *sql.DB) func()
		}{
			{"QueryRow", func(db *sql.DB) func() { return func() { a.scan(db.QueryRow(query, 1)) } }},
			{"cancellable context", func(db *sql.DB) func() { return func() { a.scan(db.QueryRowContext(b.Context(), query, 1)) } }},
			{"prepared", func(db *sql.DB) func() {
				prepared := must(db.Prepare(query))
				return func() { a.scan(prepared.QueryRow(1)) }
			}},
			{"in READ COMMITTED", func(db *sql.DB) func() {
				tx := must(db.BeginTx(b.Context(), &sql.TxOptions{Isolation: sql.LevelReadCommitted}))
				return func() { a.scan(tx.QueryRow(query, 1)) }
			}},
			{"sqlx Get", func(db *sql.DB) func() {
				x := sqlx.NewDb(db, d.Plain)
				return func() { check(x.Get(&a, query, 1)) }
			}},
			{"GORM First", func(db *sql.DB) func() {
				orm := openGORM(d, db)
				return func() { check(orm.First(&account{}, 1).Error) }
			}},
		} {
			t := race(1, way.on(handles[0]), way.on(handles[1]), way.on(handles[2]))
			out.row(s.Name, way.name, t[0], t[1], t[2], t[1].over(t[0]), t[2].over(t[1]))
		}
	}
}
