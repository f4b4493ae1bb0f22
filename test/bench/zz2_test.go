package bench

import (
	"fmt"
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
