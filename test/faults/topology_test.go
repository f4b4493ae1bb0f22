package faults

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// secured starts servers that want TLS and a login. The account may do only what the cache's warning about a
// denied command asks for.
func secured(t *testing.T, d *testenv.Database, layout testenv.RedisLayout) *testenv.Deployment {
	layout.Secure = true
	redis := testenv.StartDeployment(t, layout)
	d.Exec(t, "CREATE TABLE denied (id INT)")

	handle, log := openLogged(t, d, redis.URL())
	defer handle.Close()
	await(t, "the cache has been refused", func() bool {
		handle.Do(peer.Command{SQL: "SELECT id FROM denied"}) // An idle cache does not try again.
		return log.Find("Redis denies a command") != nil
	})
	rules := []string{"~cachedsql:*"}
	for word := range strings.FieldsSeq(log.await(t, "Redis denies a command")) {
		if word[0] == '+' {
			rules = append(rules, strings.TrimRight(word, ",;"))
		}
	}
	redis.Permit(rules...)
	return redis
}

// sharedLoad adds to a pair a reader that keeps nothing in its own memory, so each of its hits is an entry from Redis.
func sharedLoad(t *testing.T, d *testenv.Database, redisURL string) *load {
	return warmLoad(t, d, append(pair(d, redisURL), process("shared", history.Reader, d, redisURL, "cache_memory=0"))...)
}

// onRedisAndValkey runs a scenario on each, with one database apiece.
func onRedisAndValkey(t *testing.T, topology testenv.Topology, play func(*load, *testenv.Deployment)) {
	t.Parallel()
	for name, database := range map[string]func(testing.TB) *testenv.Database{"redis": mariaDB, "valkey": postgres} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			d := database(t)
			redis := secured(t, d, testenv.RedisLayout{Topology: topology, Valkey: name == "valkey"})
			play(sharedLoad(t, d, redis.URL()), redis)
		})
	}
}

func TestStandaloneWithTLSAndACL(t *testing.T) {
	onRedisAndValkey(t, testenv.Standalone, func(l *load, redis *testenv.Deployment) {
		redis.Primaries[0].Do("CLIENT", "KILL", "USER", testenv.RedisUser)
		l.recovers()
		l.finish()
	})
}

func TestSentinelFailoverLosesTheTail(t *testing.T) {
	onRedisAndValkey(t, testenv.Sentinel, func(l *load, redis *testenv.Deployment) {
		l.survives(func() { redis.StopReplication(0) }, func() { redis.FailOver(0) })
	})
}

func TestClusterReshardingAndFailover(t *testing.T) {
	onRedisAndValkey(t, testenv.Cluster, func(l *load, redis *testenv.Deployment) {
		await(l.t, "every shard has entries", func() bool {
			// The load has few keys, which may all fall to one shard.
			l.Peer("dsn").Query(fmt.Sprintf("SELECT v FROM register WHERE v = %d", history.Now()))
			return redis.Primaries[0].Admin.DBSize(l.t.Context()).Val() > 1 && redis.Primaries[1].Admin.DBSize(l.t.Context()).Val() > 1
		})

		redis.Reshard(logKey, l.work)
		l.recovers()
		shard := redis.ShardOf(logKey)
		l.survives(func() { redis.StopReplication(shard) }, func() { redis.FailOver(shard) })
	})
}

// Only entries are lost, and the log goes on as before.
func TestClusterFailoverOfAShardWithoutTheLog(t *testing.T) {
	parallel(t)
	d := postgres(t)
	redis := testenv.StartDeployment(t, testenv.RedisLayout{Topology: testenv.Cluster})
	l := sharedLoad(t, d, redis.URL())
	redis.FailOver(1 - redis.ShardOf(logKey))
	l.work()
	l.recovers()
	l.finish()
}
