package faults

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

func TestReaderFrozen(t *testing.T) {
	parallel(t)
	d := postgres(t)
	_, url := standalone(t)
	reader := process("reader", history.Reader, d, url)
	l := warmLoad(t, d, process("writer", history.Both, d, url), reader)
	// Short freezes end within a watch period, and the long one after it.
	for range 5 {
		l.Peer("reader").Freeze()
		writes := l.Report()["writer"].Writes
		l.Await("there has been a write", func(r history.Report) bool { return r["writer"].Writes > writes })
		l.Peer("reader").Thaw()
		l.awaitHits()
	}
	l.stopWaitingFor("reader")
	l.survives(l.Peer("reader").Freeze, func() {
		l.Peer("reader").Thaw()
		l.active = append(l.active, reader)
	})
}

func TestWriterKilledBetweenCommitAndClose(t *testing.T) {
	t.Parallel()
	_, url := standalone(t)
	s := newScript(t, postgres(t))
	reader, writer := s.start(url), s.start(url)
	s.awaitHit(reader)

	commit, _ := s.blockedIn(writer)
	writer.Freeze()
	commit()
	writer.Kill()
	s.recovers(reader, openLife+recovery)
}

func TestKilledWritersWriteCommitsLater(t *testing.T) {
	t.Parallel()
	_, url := standalone(t)
	s := newScript(t, postgres(t))
	reader, writer := s.start(url), s.start(url)
	s.awaitHit(reader)

	commit, _ := s.blockedIn(writer)
	writer.Kill()
	s.keepReading(reader, 3*time.Second)
	commit()
	s.recovers(reader, openLife+recovery)
}

func TestCancelledWriteCommitsLater(t *testing.T) {
	t.Parallel()
	_, url := standalone(t)
	s := newScript(t, mariaDB(t))
	reader := s.start(url)
	s.awaitHit(reader)

	commit := s.cancelled(s.db.OpenCached(t, "cache_redis="+url))
	s.keepReading(reader, time.Second)
	commit()
	s.recovers(reader, openLife+recovery)
}

// cancelled is blocked for a write whose caller has given up by the time that it returns.
func (s *script) cancelled(db *sql.DB) (commit func()) {
	ctx, cancel := context.WithCancel(s.t.Context())
	failed := make(chan error, 1)
	commit = s.blocked(func(statement string) {
		_, err := db.ExecContext(ctx, statement)
		failed <- err
	})
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		s.t.Fatalf("the cancelled write returned %v", err)
	}
	return commit
}

// A write that is in flight at the crash has an unknown outcome, but cannot commit after the restart.
func TestDatabaseRestarted(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...string) *testenv.Server{
		"mariadb": testenv.StartMariaDB, "postgres": testenv.StartPostgreSQL,
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			d := start(t).NewDatabase(t)
			_, url := standalone(t)
			warmLoad(t, d, process("writer", history.Both, d, url), process("reader", history.Reader, d, url)).survivesRestart(d.Server)
		})
	}
	t.Run("postgres without Redis", func(t *testing.T) {
		parallel(t)
		d := testenv.StartPostgreSQL(t).NewDatabase(t)
		warmLoad(t, d, process("owner", history.Both, d, "")).survivesRestart(d.Server)
	})
}

// survivesRestart allows the errors that the plain driver has too, until every connection has been replaced.
func (l *load) survivesRestart(server *testenv.Server) {
	from := history.Now()
	server.Kill()
	server.Restart()
	l.recovers()
	l.outlastFault()
	until := history.Now()
	l.awaitHits()
	l.work()
	for name, s := range l.Finish() {
		for _, f := range s.Failures {
			if name != "observer" && (f.At < from || f.At > until || strings.Contains(f.Err, "cachedsql")) {
				l.t.Errorf("%s: %v after the restart began: %s", name, f.At-from, f.Err)
			}
		}
	}
}

// A trigger that copies item into mirror appears after the writer has worked out what its statement changes.
const mirrorTrigger = `CREATE FUNCTION copy() RETURNS trigger LANGUAGE plpgsql
	AS $$ BEGIN UPDATE mirror SET v = NEW.v; RETURN NEW; END $$;
	CREATE TRIGGER copy AFTER UPDATE ON item FOR EACH ROW EXECUTE FUNCTION copy()`

func mirrorScript(t *testing.T) *script {
	s := newScript(t, postgres(t))
	s.db.Exec(t, "CREATE TABLE mirror AS SELECT * FROM item")
	s.query = "SELECT v FROM mirror"
	return s
}

// The writer has planned its statement before news of the trigger can reach it.
func TestWriterWithAnOldCatalog(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	s := mirrorScript(t)
	reader, writer := s.start(url), s.start(proxyURL)
	s.awaitHit(reader)
	for range 2 { // The first brings news of the reader's watch, which also renews the catalog.
		s.must(writer.Exec("UPDATE item SET v = 0 WHERE id = 1"))
	}
	await(t, "those writes are closed", func() bool { all, _ := opens(t, node); return all == 0 })

	writer.Freeze()
	s.must(reader.Exec(mirrorTrigger))
	s.awaitHit(reader)
	proxy.Delay(50 * time.Millisecond)
	writer.Thaw()
	s.write(writer)
	s.recovers(reader, recovery)
}

// The writer never hears of the trigger, so the reader must take its open to cover every table.
func TestSchemaChangesWhileAWriteIsOnItsWay(t *testing.T) {
	parallel(t)
	_, url := standalone(t)
	s := mirrorScript(t)
	network := testenv.NewProxy(t, s.db.Addr)
	reader, writer := s.start(url), peer.Start(t, s.db.Cached, dsn(s.db.At(network.Addr), url))
	s.awaitHit(reader)
	exec := func(statement string) peer.Result {
		return writer.Do(peer.Command{Op: peer.Exec, Conn: "pinned", SQL: statement})
	}
	for range 2 {
		s.must(exec("UPDATE item SET v = 0 WHERE id = 1"))
	}
	s.awaitHit(reader)

	network.Blackhole()
	statement, awaitVisible := s.next()
	done := make(chan peer.Result, 1)
	go func() { done <- exec(statement) }()
	// Nothing tells when the statement has entered the network. If it has not, the writer must run on.
	time.Sleep(300 * time.Millisecond)
	writer.Freeze()
	s.must(reader.Exec(mirrorTrigger))
	s.keepReading(reader, 300*time.Millisecond)
	network.Heal()
	thaw := time.AfterFunc(time.Second, writer.Thaw)
	defer thaw.Stop()
	awaitVisible()
	s.read(reader)
	writer.Thaw()
	s.must(<-done)
	s.recovers(reader, recovery)
}
