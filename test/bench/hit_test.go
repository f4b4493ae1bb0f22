package bench

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"iter"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/vmihailenco/msgpack/v5"

	"github.com/cachedsql/cachedsql/internal/sql"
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
	byKey   = "SELECT id, name, email, balance, score FROM account WHERE id = ?"
	between = "SELECT id, name, email, balance, score FROM account WHERE id BETWEEN ? AND ?"
)

// listing returns a query for that many accounts, and its arguments to start at a given one.
func listing(d *testenv.Database, rows int) (query string, from func(id int64) []any) {
	if rows == 1 {
		return d.Rebind(byKey), func(id int64) []any { return []any{id} }
	}
	return d.Rebind(between), func(id int64) []any { return []any{id, id + int64(rows) - 1} }
}

func (a *account) scan(row interface{ Scan(...any) error }) {
	check(row.Scan(&a.ID, &a.Name, &a.Email, &a.Balance, &a.Score))
}

func each(rows *dbsql.Rows, err error) iter.Seq[*account] {
	check(err)
	return func(yield func(*account) bool) {
		var a account
		for rows.Next() {
			a.scan(rows)
			yield(&a)
		}
		check(rows.Err())
	}
}

func drain(rows *dbsql.Rows, err error) {
	check(err)
	var a account
	for rows.Next() {
		a.scan(rows)
	}
	check(rows.Err())
}

// BenchmarkHits puts both kinds of hit beside the floor, a look-aside cache and the plain driver. Goroutines draw from
// many keys, so that they do not just share each other's round trips.
func BenchmarkHits(b *testing.B) {
	out := newTable(b, "Hits, five columns, Redis configured", "database", "rows", "keys", "goroutines",
		"floor", "memory hit", "Redis hit", "look-aside", "plain",
		"memory/floor", "more allocs", "plain/memory", "look-aside/Redis", "hit share")
	client := testenv.Redis(b).Client(b)
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain := pooled(d.Open(b))
		for _, c := range []struct{ rows, keys, goroutines int }{
			{1, 1, 1}, {1, 1000, 1}, {1, 1000, 64}, {1, 1000, 256}, {100, 1, 1}, {100, 1000, 64}, {accounts, 1, 1},
		} {
			memory := roomy(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB")...))
			shared := roomy(d.OpenCached(b, onRedis(b, "cache_max_result=8MiB", "cache_memory=0")...))
			query, from := listing(d, c.rows)
			args, keys := make([][]any, c.keys), make([]string, c.keys)
			for i := range args {
				args[i], keys[i] = from(int64(i+1)), "look-aside:"+strconv.Itoa(i)
				var stored []account
				for a := range each(memory.Query(query, args[i]...)) {
					stored = append(stored, *a)
				}
				drain(shared.Query(query, args[i]...))
				check(client.Set(b.Context(), keys[i], testenv.Must(msgpack.Marshal(stored)), time.Hour).Err())
			}
			on := func(db *dbsql.DB) func() { return func() { drain(db.Query(query, args[rand.N(c.keys)]...)) } }

			hitShare := watchHits(memory, shared)
			if s.Family == sql.SQLite { // It has no shared tier.
				hitShare = watchHits(memory)
			}
			floor := floorOf(plain, query, args[0]...)
			t := race(c.goroutines, on(floor), on(memory), on(shared), func() { lookAside(client, keys[rand.N(c.keys)]) }, on(plain))
			redisHit, redisGain := t[2].String(), t[3].over(t[2])
			if s.Family == sql.SQLite {
				redisHit, redisGain = "-", "-"
			}
			out.row(s.Name, c.rows, c.keys, c.goroutines, t[0], t[1], redisHit, t[3], t[4],
				t[1].over(t[0]), fmt.Sprintf("%.1f", t[1].allocs-t[0].allocs), t[4].over(t[1]), redisGain, hitShare())
			done(floor, memory, shared)
		}
	}
}

func lookAside(client *redis.Client, key string) {
	var got []account
	check(msgpack.Unmarshal(testenv.Must(client.Get(context.Background(), key).Bytes()), &got))
}

// BenchmarkWide times hits on rows of 40 columns, half of them text, scanned without a model.
func BenchmarkWide(b *testing.B) {
	const width = 40
	out := newTable(b, "Hits, 40 columns", "database", "rows", "floor", "hit", "plain", "hit/floor", "plain/hit")
	for _, s := range allServers(b) {
		d := seeded(b, s)
		plain := pooled(d.Open(b))
		query := d.Rebind("SELECT " + strings.Repeat("email, balance, ", width/2-1) + "name, id FROM account WHERE id <= ?")
		dest := make([]any, 0, width)
		for range width / 2 {
			dest = append(dest, new(string), new(int64))
		}
		for _, count := range []int{1, 100, accounts} {
			on := func(db *dbsql.DB) func() {
				return func() {
					rows := testenv.Must(db.Query(query, count))
					for rows.Next() {
						check(rows.Scan(dest...))
					}
					check(rows.Err())
				}
			}
			floor, cached := floorOf(plain, query, count), d.OpenCached(b, onRedis(b, "cache_max_result=48MiB", "cache_memory=256MiB")...)
			t := race(1, on(floor), on(cached), on(plain))
			done(floor, cached)
			out.row(s.Name, count, t[0], t[1], t[2], t[1].over(t[0]), t[2].over(t[1]))
		}
	}
}
