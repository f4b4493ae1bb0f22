package faults

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// A flood writes to a table often enough for a standing open, and changes no row. It ends when StopFile exists.
type flood struct{ Table, StopFile string }

var floodTask = peer.NewTask("flood", runFlood)

func runFlood(ctx context.Context, db *sql.DB, f flood) error {
	const writers, pause = 3, 15 * time.Millisecond
	db.SetMaxIdleConns(2 * writers)
	var group errgroup.Group
	for range writers {
		group.Go(func() error {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				if _, err := os.Stat(f.StopFile); err == nil {
					break
				}
				if _, err := db.Exec("UPDATE " + f.Table + " SET v = 0 WHERE id = -1"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// startFlood returns once the process holds a standing open.
func startFlood(t *testing.T, p *peer.Peer, table string, node *testenv.RedisNode) (stop func()) {
	f := flood{table, filepath.Join(t.TempDir(), "stop")}
	if err := floodTask.Start(p, f); err != nil {
		t.Fatal(err)
	}
	awaitStanding(t, node)
	return func() {
		if err := os.WriteFile(f.StopFile, nil, 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// The writer is far from Redis, so that its opens cost more than the table's hits save.
func TestFaultsWhileATableHasAStandingOpen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		database   func(testing.TB) *testenv.Database
		begin, end func(*testenv.RedisNode, *testenv.Proxy)
	}{
		"writer cut off": {
			mariaDB,
			func(_ *testenv.RedisNode, p *testenv.Proxy) { p.Blackhole() },
			func(_ *testenv.RedisNode, p *testenv.Proxy) { p.Heal() },
		},
		"log lost": {
			postgres,
			func(n *testenv.RedisNode, _ *testenv.Proxy) { n.Do("FLUSHALL") },
			func(n *testenv.RedisNode, _ *testenv.Proxy) { n.Restart() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			d := c.database(t)
			node, url := standalone(t)
			proxy, proxyURL := proxied(t, node)
			proxy.Delay(8 * time.Millisecond)
			l := warmLoad(t, d, process("writer", history.Writer, d, proxyURL), process("reader", history.Reader, d, url))
			stop := startFlood(t, l.Peer("writer"), "register", node)
			l.survives(func() { c.begin(node, proxy); l.outlastFault() }, func() { stop(); c.end(node, proxy) })
		})
	}
}

func TestStandingOpenEndsAfterASlowSpell(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	l := warmLoad(t, d, process("writer", history.Writer, d, proxyURL), process("reader", history.Reader, d, url))
	proxy.Delay(10 * time.Millisecond)
	startFlood(t, l.Peer("writer"), "register", node)
	l.survives(func() {}, func() {
		awaitStanding(t, node)
		proxy.Delay(0)
	})
}

// The flood goes on, and the reader's return alone must end the standing open.
func TestWriterOfAnUnreadTableCutOff(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	s := newScript(t, postgres(t))
	reader, writer := s.start(url), s.start(proxyURL)
	s.awaitHit(reader)

	stop := startFlood(t, writer, "item", node)
	s.write(writer)
	s.hitsAgain(reader, recovery)
	awaitStanding(t, node)

	// The standing open is lost, and its holder cannot know.
	proxy.Blackhole()
	node.Do("FLUSHALL")
	for range 10 {
		s.write(writer)
		s.keepReading(reader, 300*time.Millisecond)
	}
	stop()
	proxy.Heal()
	s.recovers(reader, recovery)
}

// By the time that the writer wakes its standing open has expired, and Redis cannot tell it so.
func TestHolderOfAStandingOpenFrozen(t *testing.T) {
	t.Parallel()
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	s := newScript(t, mariaDB(t))
	reader, writer := s.start(url), s.start(proxyURL)
	s.awaitHit(reader)

	stop := startFlood(t, writer, "item", node)
	s.write(writer)
	writer.Freeze()
	s.recovers(reader, openLife+recovery)
	stop()
	proxy.Blackhole()
	statement, awaitVisible := s.next()
	time.AfterFunc(100*time.Millisecond, writer.Thaw) // The write is waiting for it by then.
	s.must(writer.Exec(statement))
	awaitVisible()
	s.read(reader)
	proxy.Heal()
	s.recovers(reader, recovery)
}

func TestCancelledWriteUnderAStandingOpen(t *testing.T) {
	t.Parallel()
	node, url := standalone(t)
	s := newScript(t, mariaDB(t))
	reader, writer := s.start(url), s.db.OpenCached(t, "cache_redis="+url)
	s.awaitHit(reader)

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	flooded := make(chan error, 1)
	go func() { flooded <- runFlood(ctx, writer, flood{Table: "item"}) }()
	awaitStanding(t, node)
	time.Sleep(100 * time.Millisecond) // Its holder learns of it a moment after the log does.
	commit := s.cancelled(writer)
	stop()
	if err := <-flooded; err != nil {
		t.Fatal(err)
	}
	s.keepReading(reader, time.Second)
	commit()
	s.recovers(reader, openLife+recovery)
}
