package follow_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
)

// BenchmarkLatency prints how long outside writes take to become visible in cached reads, from the return of each write.
// The follower is a process of its own. Run it with -benchtime 1x.
func BenchmarkLatency(b *testing.B) {
	const (
		rate, seconds, rows = 1000, 10, 2000
		target              = 50 * time.Millisecond
	)
	for _, product := range products {
		b.Run(product.name, func(b *testing.B) {
			values := make([]string, rows)
			for id := range values {
				values[id] = fmt.Sprintf("(%d, 0)", id)
			}
			s := newFixture(b, product.start(b),
				"CREATE TABLE counter (id INT PRIMARY KEY, n BIGINT)", "INSERT INTO counter VALUES "+strings.Join(values, ","), "INSERT INTO counter VALUES (-1, 0)")
			s.plain.SetMaxOpenConns(8)
			s.plain.SetMaxIdleConns(8)
			s.cached.SetMaxOpenConns(32)
			s.cached.SetMaxIdleConns(32)
			s.spawn()
			const bystander = "SELECT n FROM counter WHERE id = -1"
			s.settled(bystander)

			latencies := make([]time.Duration, rate*seconds)
			// Without a bound, the readers of late writes would starve the follower. Past it, the rate drops.
			var writes errgroup.Group
			writes.SetLimit(100)
			began := time.Now()
			for i := range latencies {
				time.Sleep(time.Until(began.Add(time.Duration(i) * time.Second / rate)))
				writes.Go(func() (err error) {
					latencies[i], err = s.timeWrite(i%rows, i+1)
					return err
				})
			}
			s.check(writes.Wait())
			took := time.Since(began)
			_, kept := s.readCached(bystander)

			slices.Sort(latencies)
			at := func(share float64) time.Duration {
				return latencies[int(share*float64(len(latencies)-1))].Round(100 * time.Microsecond)
			}
			within, _ := slices.BinarySearch(latencies, target)
			fmt.Printf("%s: %.0f writes/s, shown after p50 %v, p90 %v, p99 %v, max %v; %.2f%% within %v; an unwritten row stayed cached: %t\n",
				product.name, float64(len(latencies))/took.Seconds(), at(0.5), at(0.9), at(0.99), at(1),
				100*float64(within)/float64(len(latencies)), target, kept)
			b.ReportMetric(0, "ns/op")
		})
	}
}

// timeWrite caches a row, changes it, and reads it each millisecond until the change is visible.
func (s *fixture) timeWrite(id, n int) (time.Duration, error) {
	query := s.Rebind("SELECT n FROM counter WHERE id = ?")
	var got int
	err := s.cached.QueryRow(query, id).Scan(&got)
	if err == nil {
		_, err = s.plain.Exec(fmt.Sprintf("UPDATE counter SET n = GREATEST(n, %d) WHERE id = %d", n, id))
	}
	written := time.Now()
	for err == nil && time.Since(written) < 30*time.Second {
		if err = s.cached.QueryRow(query, id).Scan(&got); err == nil && got >= n {
			return time.Since(written), nil
		}
		time.Sleep(time.Millisecond)
	}
	return 0, cmp.Or(err, fmt.Errorf("row %d never showed %d", id, n))
}
