package faults

import (
	"database/sql"
	"database/sql/driver"
	"errors"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

// ownClient is a driver for peers that, as an application may, pass a go-redis client of their own with its
// default timeouts and retries. Its DSN is a caching driver's name, a Redis URL and a DSN, with spaces between.
type ownClient struct{}

const ownClientDriver = "own-client"

func init() { sql.Register(ownClientDriver, ownClient{}) }

func (ownClient) Open(string) (driver.Conn, error) { return nil, errors.ErrUnsupported }

func (ownClient) OpenConnector(name string) (driver.Connector, error) {
	parts := strings.SplitN(name, " ", 3)
	client, err := defaultClient(parts[1])
	if err != nil {
		return nil, err
	}
	return cachetest.NewConnector(parts[0], parts[2], cachedsql.Options{Redis: client})
}

func defaultClient(url string) (redis.UniversalClient, error) {
	if before, after, ok := strings.Cut(url, "+sentinel"); ok {
		o, err := redis.ParseFailoverURL(before + after)
		if err != nil {
			return nil, err
		}
		return redis.NewFailoverClient(o), nil
	}
	if before, after, ok := strings.Cut(url, "+cluster"); ok {
		o, err := redis.ParseClusterURL(before + after)
		if err != nil {
			return nil, err
		}
		return redis.NewClusterClient(o), nil
	}
	o, err := redis.ParseURL(url)
	if err != nil {
		return nil, err
	}
	return redis.NewClient(o), nil
}

func TestClientsThatCanMissInvalidationsAreRefusedByName(t *testing.T) {
	_, url := standalone(t)
	addr := strings.TrimPrefix(url, "redis://")
	addrs := []string{addr}
	type embedding struct{ redis.UniversalClient }
	replicaReader := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ReadOnly: true})
	defer func() { _ = replicaReader.Close() }()
	for _, c := range []struct {
		name string
		opts cachedsql.Options
	}{
		{"Ring", cachedsql.Options{Redis: redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addr}})}},
		{"ReadOnly", cachedsql.Options{Redis: redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, ReadOnly: true})}},
		{"Ring", cachedsql.Options{Redis: embedding{redis.NewRing(&redis.RingOptions{Addrs: map[string]string{"a": addr}})}}},
		{"ReadOnly", cachedsql.Options{Redis: &embedding{testenv.Must(replicaReader.AutoPipeline())}}},
		{"RouteByLatency", cachedsql.Options{Redis: redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs, RouteByLatency: true})}},
		{"RouteRandomly", cachedsql.Options{Redis: redis.NewFailoverClusterClient(&redis.FailoverOptions{SentinelAddrs: addrs, RouteRandomly: true})}},
		{"ReplicaOnly", cachedsql.Options{Redis: redis.NewFailoverClusterClient(&redis.FailoverOptions{SentinelAddrs: addrs, ReplicaOnly: true})}},
		{"ReadOnly", cachedsql.Options{RedisURL: "redis+cluster://" + addr + "?read_only=true"}},
		{"RouteRandomly", cachedsql.Options{RedisURL: "redis+cluster://" + addr + "?route_randomly=true"}},
		{"ReplicaOnly", cachedsql.Options{RedisURL: "redis+sentinel://" + addr + "?master_name=main&replica_only=true"}},
	} {
		if _, err := cachedmysql.NewConnector("/app", c.opts); err == nil || !strings.Contains(err.Error(), c.name) {
			t.Errorf("%T %s: got %v, want an error that names %s", c.opts.Redis, c.opts.RedisURL, err, c.name)
		}
		if c.opts.Redis != nil {
			_ = c.opts.Redis.Close()
		}
	}
}
