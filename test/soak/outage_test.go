package soak

import (
	"database/sql"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

var outage = flag.Duration("outage", 0, "measure calls during outages of Redis of this length")

// TestOutage prints what an outage of Redis costs one caller, beside the plain driver's times for the same calls.
func TestOutage(t *testing.T) {
	if *outage == 0 {
		t.Skip("a measurement: run make outage")
	}
	const rows = 1_000_000
	d := newDatabase(t, rows)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "Redis\tclient\tcall\tslowest\tnext slowest\tover 20 ms\tmedian\tplain median\tplain slowest")
	for _, fault := range []string{"killed", "frozen", "blackholed"} {
		for _, client := range []string{"DSN", "own"} {
			for _, call := range []struct {
				name string
				do   func(db *sql.DB, n int) error
			}{
				{"read that hit", func(db *sql.DB, _ int) error { return read(db, 1) }},
				{"read that missed", func(db *sql.DB, n int) error { return read(db, 1+n%rows) }},
				{"write", func(db *sql.DB, n int) error { return write(db, 1+n%rows) }},
			} {
				t.Run("", func(t *testing.T) {
					cached, plain := measureOutage(t, d, fault, client == "own", call.do)
					last := len(cached) - 1
					fast, _ := slices.BinarySearch(cached, 20*time.Millisecond)
					fmt.Fprintf(table, "%s\t%s\t%s\t%v\t%v\t%d of %d\t%v\t%v\t%v\n", fault, client, call.name,
						cached[last], cached[max(last-1, 0)], len(cached)-fast, len(cached), cached[last/2], plain[last/2], plain[last])
				})
			}
		}
	}
	if err := table.Flush(); err != nil {
		t.Fatal(err)
	}
}

// measureOutage returns the sorted times of calls that take turns on the two drivers. The fault begins between
// two calls, while the cache holds a lease.
func measureOutage(t *testing.T, d *testenv.Database, fault string, ownClient bool, call func(*sql.DB, int) error) (cached, plain []time.Duration) {
	server := testenv.StartRedis(t)
	proxy := testenv.NewProxy(t, server.Addr)
	addr, begin := server.Addr, server.Kill
	switch fault {
	case "frozen":
		begin = server.Freeze
	case "blackholed":
		addr, begin = proxy.Addr, proxy.Blackhole
	}
	opts := cachedsql.Options{RedisURL: "redis://" + addr}
	if ownClient {
		opts = cachedsql.Options{Redis: redis.NewClient(&redis.Options{Addr: addr})}
		t.Cleanup(func() { _ = opts.Redis.Close() })
	}
	cachedDB, cache := openCached(t, d, opts)
	plainDB := d.Open(t)

	n := 0
	timed := func(db *sql.DB) time.Duration {
		n++
		start := time.Now()
		if err := call(db, n); err != nil {
			t.Fatal(err)
		}
		return time.Since(start).Round(time.Microsecond)
	}
	for deadline := time.Now().Add(time.Minute); cache.Stats().Hits < 100; {
		if err := read(cachedDB, 2); err != nil || time.Now().After(deadline) {
			t.Fatalf("no hits before the fault: %v", err)
		}
	}
	for range 5 {
		timed(plainDB)
		timed(cachedDB)
	}
	begin()
	for end := time.Now().Add(*outage); time.Now().Before(end); {
		cached = append(cached, timed(cachedDB))
		plain = append(plain, timed(plainDB))
	}
	slices.Sort(cached)
	slices.Sort(plain)
	return cached, plain
}
