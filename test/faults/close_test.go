package faults

import (
	"testing"

	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// This test counts goroutines, and so runs alone.
func TestCloseLeavesNothingBehind(t *testing.T) {
	for _, c := range []struct {
		name     string
		database func(testing.TB) *testenv.Database
		// redis is "up", "frozen" or "none".
		redis string
	}{
		{"Redis", mariaDB, "up"},
		{"fence", postgres, "frozen"},
		{"owner lock on MariaDB", mariaDB, "none"},
		{"owner lock on PostgreSQL", postgres, "none"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newScript(t, c.database(t))
			node, url := standalone(t)
			if c.redis == "none" {
				url = ""
			}
			s.plain.SetMaxOpenConns(1)
			s.read(s.observer)
			opens(t, node)
			before := goleak.IgnoreCurrent()

			handle, _ := openLogged(t, s.db, url)
			s.awaitHit(handle)
			if c.redis == "frozen" {
				node.Freeze()
			}
			s.write(handle)
			if c.redis == "up" {
				await(t, "the log has a standing open", func() bool {
					for range 20 {
						s.must(handle.Do(peer.Command{Op: peer.Exec, SQL: "UPDATE item SET v = 0 WHERE id = 0"}))
					}
					_, standing := opens(t, node)
					return standing > 0
				})
			}
			faults := handle.Stats().Faults
			handle.Close()

			// Locks end with their connections.
			others := "SELECT COUNT(*) - 1 FROM information_schema.processlist WHERE db = DATABASE()"
			if s.db.Family == sql.PostgreSQL {
				others = "SELECT COUNT(*) - 1 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend'"
			}
			await(t, "its connections are gone", func() bool { return s.must(s.observer.Do(peer.Command{SQL: others})).Scalar() == "0" })
			await(t, "its goroutines are gone", func() bool {
				err := goleak.Find(before)
				if err != nil {
					t.Log(err)
				}
				return err == nil
			})
			// After a fault the closes may have been lost, and the opens are left to expire.
			if c.redis == "up" && handle.Stats().Faults == 0 && faults == 0 {
				if all, _ := opens(t, node); all > 0 {
					t.Errorf("%d writes are still open", all)
				}
			}
		})
	}
}

func TestCommitAfterCloseInvalidates(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testenv.Database) {
		_, url := standalone(t)
		s := newScript(t, d)
		reader, db := s.start(url), d.OpenCached(t, "cache_redis="+url)
		statement, awaitVisible := s.next()
		tx, err := db.BeginTx(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := tx.Exec(statement); err != nil {
			t.Fatal(err)
		}
		if err := db.Close(); err != nil {
			t.Fatal(err)
		}
		s.awaitHit(reader)
		if err := tx.Commit(); err != nil {
			t.Fatal(err)
		}
		awaitVisible()
		s.recovers(reader, recovery)
	})
}
