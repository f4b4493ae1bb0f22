package bench

import (
	"fmt"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/vmihailenco/msgpack/v5"
	"math/rand/v2"
	"os"
	"runtime/pprof"
	"testing"
	"time"
)

func BenchmarkY(b *testing.B) {
	for _, s := range allServers(b) {
		if os.Getenv("YP") != "" && s.Name != os.Getenv("YP") {
			continue
		}
		d := seeded(b, s)
		plain := pooled(d.Open(b))
		memory := pooled(d.OpenCached(b, onRedis(b)...))
		query := d.Rebind(byKey)
		floor := floorOf(plain, query, 1)
		var a account
		t := raceFor(20*time.Millisecond, 21, 1, func() { drain(floor.Query(query, 1)) }, func() { drain(memory.Query(query, 1)) },
			func() { a.scan(floor.QueryRow(query, 1)) }, func() { a.scan(memory.QueryRow(query, 1)) })
		fmt.Println(s.Name, t, t[1].over(t[0]), t[3].over(t[2]), t[1].allocs-t[0].allocs)
		if os.Getenv("YP") != "" {
			f, _ := os.Create("/tmp/y." + s.Name)
			pprof.StartCPUProfile(f)
			timed(1, 3*time.Second, func() { a.scan(memory.QueryRow(query, 1)) })
			pprof.StopCPUProfile()
		}
	}
}

func BenchmarkR(b *testing.B) {
	d := seeded(b, testenv.PostgreSQL(b))
	shared := pooled(d.OpenCached(b, onRedis(b, "cache_memory=0")...))
	client := testenv.Redis(b).Client(b)
	for _, c := range [][2]int{{1, 1}, {1, 64}, {100, 1}, {100, 64}} {
		query, from := listing(d, c[0])
		args, keys := make([][]any, 1000), make([]string, 1000)
		for i := range args {
			args[i], keys[i] = from(int64(i+1)), fmt.Sprint("l", i)
			var stored []account
			for a := range each(shared.Query(query, args[i]...)) {
				stored = append(stored, *a)
			}
			client.Set(b.Context(), keys[i], must(msgpack.Marshal(stored)), time.Hour)
		}
		hit := func() { drain(shared.Query(query, args[rand.N(1000)]...)) }
		t := race(c[1], hit, func() { lookAside(client, keys[rand.N(1000)]) })
		fmt.Println(c, t, t[1].over(t[0]), t[0].allocs)
		f, _ := os.Create(fmt.Sprint("/tmp/r.", c[0], "x", c[1]))
		pprof.StartCPUProfile(f)
		if os.Getenv("RP") != "" {
			timed(c[1], 1500*time.Millisecond, hit)
		}
		pprof.StopCPUProfile()
	}
}

func BenchmarkS(b *testing.B) {
	d := seeded(b, testenv.SQLite(b))
	db := pooled(d.OpenCached(b))
	next := zipf()
	n := 0
	var a account
	for i, work := range []func(){func() { must(db.Exec(deposit, next())) }, func() { n--; a.scan(db.QueryRow(fmt.Sprint(byKey, " AND balance <> ", n), next())) }} {
		f, _ := os.Create(fmt.Sprint("/tmp/s.", i))
		pprof.StartCPUProfile(f)
		fmt.Println(timed(1, 3*time.Second, work))
		pprof.StopCPUProfile()
	}
}
