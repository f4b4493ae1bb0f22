package store_test

import (
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/store"
	"github.com/cachedsql/cachedsql/store/storetest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var eventually = testenv.Within(20 * time.Second)

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func closing[C redis.UniversalClient](t testing.TB, client C) C {
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// dial keeps the client's defaults: five-second timeouts, retries, and no regard for contexts.
func dial(t testing.TB, addr string) *redis.Client {
	return closing(t, redis.NewClient(&redis.Options{Addr: addr}))
}

func TestRedisConformsOnEveryKindOfClient(t *testing.T) {
	t.Run("standalone", func(t *testing.T) { storetest.Run(t, store.Redis(dial(t, testenv.Redis(t).Addr))) })
	t.Run("ring", func(t *testing.T) {
		shards := map[string]string{"a": testenv.Redis(t).Addr, "b": testenv.StartRedis(t).Addr}
		storetest.Run(t, store.Redis(closing(t, redis.NewRing(&redis.RingOptions{Addrs: shards}))))
	})
	t.Run("sentinel", func(t *testing.T) {
		primary := testenv.Redis(t)
		sentinel := testenv.Start(t, "redis-sentinel", func(dir, port string) []string {
			conf := filepath.Join(dir, "sentinel.conf")
			ok(t, os.WriteFile(conf, []byte("sentinel monitor m 127.0.0.1 "+primary.Port+" 1\n"), 0o666))
			ok(t, os.Chmod(conf, 0o666))
			return []string{conf, "--bind", "127.0.0.1", "--port", port}
		})
		options := &redis.FailoverOptions{MasterName: "m", SentinelAddrs: []string{sentinel.Addr}}
		storetest.Run(t, store.Redis(closing(t, redis.NewFailoverClient(options))))
	})
	t.Run("cluster", func(t *testing.T) {
		var nodes []*redis.Client
		for i := range 2 {
			bus := freePort(t)
			server := testenv.StartRedis(t, "--cluster-enabled", "yes", "--cluster-port", bus)
			node := dial(t, server.Addr)
			ok(t, node.ClusterAddSlotsRange(t.Context(), i*8192, i*8192+8191).Err())
			if nodes = append(nodes, node); i > 0 {
				ok(t, nodes[0].Do(t.Context(), "cluster", "meet", "127.0.0.1", server.Port, bus).Err())
			}
		}
		for _, node := range nodes {
			eventually(t, "the cluster is up", func() bool { return strings.Contains(node.ClusterInfo(t.Context()).Val(), "cluster_state:ok") })
		}
		options := &redis.ClusterOptions{Addrs: []string{nodes[0].Options().Addr}}
		storetest.Run(t, store.Redis(closing(t, redis.NewClusterClient(options))))
	})
}

func freePort(t *testing.T) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	ok(t, err)
	ok(t, l.Close())
	return strconv.Itoa(l.Addr().(*net.TCPAddr).Port)
}
