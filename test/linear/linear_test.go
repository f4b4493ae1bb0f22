// Package linear checks that processes which cache one database behave as the database alone does.
package linear

import (
	"testing"

	_ "github.com/cachedsql/cachedsql/cachedmysql"
	_ "github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/test/history"
	"github.com/cachedsql/cachedsql/test/peer"
)

func TestMain(m *testing.M) { peer.Main(m) }

const (
	writesEach = 100
	hitsEach   = 300
	// Low enough for a machine so busy that a reader gets only a few turns between writes.
	leastHitShare = 0.1
)

func TestThreeProcessesAreLinearizable(t *testing.T) {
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
	run.Await("every process has had its share of writes and hits", func(r history.Report) bool {
		for _, p := range cached {
			s := r[p.Name]
			if len(s.Failures) > 0 {
				return true
			}
			if p.Role == history.Both && s.Writes < writesEach || s.Hits < hitsEach || float64(s.Hits) < leastHitShare*float64(s.Reads) {
				return false
			}
		}
		return r["observer"].Reads > 0
	})
	run.FinishWithoutFailures()
}
