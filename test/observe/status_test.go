package observe

import (
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func (a *app) await(what string, condition func(s *cachedsql.Status, problems string) bool) {
	a.t.Helper()
	eventually(a.t, what, func() bool {
		s := testenv.Must(a.Status(a.t.Context()))
		return condition(s, strings.Join(s.Problems, " "))
	})
}

func TestStatusShowsProcessesAndTheirOpenWrites(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		redis := testenv.OnRedis(t)
		one, two := open(t, d, redis...), open(t, d, redis...)
		one.hit(price, 1)
		two.hit(price, 1)
		// Another database on the same log has its own count.
		open(t, shop(t, d.Server), redis...).hit(price, 1)

		lock := testenv.Must(d.Open(t).Begin())
		testenv.Must(lock.Exec("UPDATE item SET price = 1 WHERE id = 1"))
		done := make(chan error)
		go func() {
			_, err := two.db.Exec("UPDATE item SET price = 2 WHERE id = 1")
			done <- err
		}()
		one.await("the write is listed", func(s *cachedsql.Status, problems string) bool {
			return s.OpenWrites == 1 && s.OldestWrite > 0 && s.Processes == 2 && problems == "" && s.Redis.RoundTrip > 0 && s.Redis.UsedBytes > 0
		})
		testenv.Must(0, lock.Rollback())
		testenv.Must(0, <-done)
		one.await("the write is over", func(s *cachedsql.Status, _ string) bool {
			return s.OpenWrites == 0 && s.Position >= 2 && s.Epoch == testenv.Must(two.Status(t.Context())).Epoch
		})
	})
}

func TestStatusShowsAnOutageOnBothSidesOfTheFence(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		redis, proxy := testenv.OnRedis(t), testenv.NewProxy(t, testenv.Redis(t).Addr)
		reader, writer := open(t, d, redis...), open(t, d, "cache_redis=redis://"+proxy.Addr, redis[1])
		proxy.Cut()
		writer.run("UPDATE item SET price = 1 WHERE id = 1")
		writer.await("the writer blames Redis", func(s *cachedsql.Status, problems string) bool {
			return s.Log == "redis" && s.Redis == nil && strings.Contains(problems, "check the server and cache_redis")
		})
		reader.await("the reader blames the fence", func(s *cachedsql.Status, problems string) bool {
			return s.Fence && s.Redis != nil && strings.Contains(problems, "fence is up")
		})
		proxy.Heal()
		writer.await("all is well", func(s *cachedsql.Status, problems string) bool { return !s.Fence && problems == "" })
	})
}

func TestStatusNoticesAnOwnerBesideRedis(t *testing.T) {
	eachServer(t, func(t *testing.T, d *testenv.Database) {
		alone := open(t, d)
		alone.await("it owns the database", func(s *cachedsql.Status, problems string) bool {
			return s.Log == "process" && s.Owned && s.Processes == 1 && problems == ""
		})
		open(t, d, testenv.OnRedis(t)...).await("the owner is a problem", func(_ *cachedsql.Status, problems string) bool {
			return strings.Contains(problems, "A process without cache_redis")
		})
	})
}

func TestStatusFindsTheLogOnAClusterAndOnValkey(t *testing.T) {
	t.Parallel()
	for version, url := range map[string]func(*testing.T) string{
		"Redis": func(t *testing.T) string {
			return testenv.StartDeployment(t, testenv.RedisLayout{Topology: testenv.Cluster}).URL()
		},
		"Valkey": func(t *testing.T) string { return testenv.Valkey(t).URL },
	} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			a := open(t, shop(t, testenv.PostgreSQL(t)), "cache_redis="+url(t))
			a.await("the server is described", func(s *cachedsql.Status, problems string) bool {
				return problems == "" && s.Processes == 1 && strings.HasPrefix(s.Redis.Version, version) && len(s.Redis.Denied) == 0
			})
		})
	}
}
