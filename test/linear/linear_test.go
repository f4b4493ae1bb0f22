// Package linear checks that processes which cache one database behave as the database alone does.
package linear

import (
	"testing"

	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

func TestMain(m *testing.M) { peer.Main(m) }

const (
	writesEach = 100
	hitsEach   = 300
	// Low enough for a machine so busy that a reader gets only a few turns between writes.
	leastHitShare = 0.1
)

func TestThreeProcessesAreLinearizable(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs several processes for some seconds")
	}
	t.Run("mariadb", func(t *testing.T) { threeProcesses(t, testenv.MariaDB(t), testenv.Redis(t)) })
	t.Run("postgres", func(t *testing.T) { threeProcesses(t, testenv.PostgreSQL(t), testenv.Redis(t)) })
	t.Run("mysql-valkey", func(t *testing.T) { threeProcesses(t, testenv.MySQL(t), testenv.Valkey(t)) })
	t.Run("sqlite", func(t *testing.T) { threeProcesses(t, testenv.SQLite(t), nil) })
}

func threeProcesses(t *testing.T, s *testenv.Server, redis *testenv.RedisServer) {
	d := s.NewDatabase(t)
	dsn := d.DSN
	if redis != nil {
		dsn = d.With(testenv.OnRedisAt(redis.URL)...)
	}
	cached := []history.Process{
		{Name: "direct", Driver: d.Cached, DSN: dsn, Role: history.Both},
		{Name: "prepared", Driver: d.Cached, DSN: dsn, Role: history.Both, Prepared: true},
		// It has no write of its own to bring it news of the others'.
		{Name: "reader", Driver: d.Cached, DSN: dsn, Role: history.Reader},
	}
	run := history.Start(t, d, append(cached, history.Observer(d))...)
	// progress waits until every process has done this much more than it had in an earlier report.
	progress := func(what string, earlier history.Report, writes int, hits uint64) history.Report {
		run.Await(what, func(r history.Report) bool {
			for _, p := range cached {
				now, then := r[p.Name], earlier[p.Name]
				if len(now.Failures) > 0 {
					return true
				}
				needsWrites := p.Role == history.Both && now.Writes < then.Writes+writes
				if needsWrites || now.Hits < then.Hits+hits {
					return false
				}
			}
			return r["observer"].Reads > 0
		})
		return run.Report()
	}
	warm := progress("every process has had a hit", nil, 0, 1)
	warmAt := history.Now()
	end := progress("every process has had its writes and hits", warm, writesEach, hitsEach)

	// The share is measured once, over a set amount of work, so a bad stretch cannot be made up for by running on.
	run.ExpectSteadyCaching(warmAt)
	for _, p := range cached {
		hits, reads := end[p.Name].Hits-warm[p.Name].Hits, end[p.Name].Reads-warm[p.Name].Reads
		if float64(hits) < leastHitShare*float64(reads) && len(history.Stalls(warmAt, history.LongStall)) == 0 {
			t.Errorf("%s: only %d of %d reads were hits", p.Name, hits, reads)
		}
	}
	run.FinishWithoutFailures()
}
