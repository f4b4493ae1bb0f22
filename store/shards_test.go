package store_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/store"
)

func TestShardsSpreadEvenlyAndANewNodeTakesOnlyItsShare(t *testing.T) {
	const keys = 40000
	nodes := map[string]store.Store{"a": nil, "b": nil, "c": nil}
	three := store.Shard(nodes)
	nodes["d"] = nil
	four := store.Shard(nodes)
	counts := map[string]int{}
	for i := range keys {
		key := fmt.Sprint("key", i)
		before, after := three.NodeOf(key), four.NodeOf(key)
		if after != before && after != "d" {
			t.Fatalf("%s moved from %s to %s", key, before, after)
		}
		counts[after]++
	}
	for name := range nodes {
		if n := counts[name]; n < keys/4*9/10 || n > keys/4*11/10 {
			t.Errorf("%s has %d of %d keys", name, n, keys)
		}
	}
}

func TestShardsWithoutNodesFail(t *testing.T) {
	if _, err := store.Shard(nil).Get(t.Context(), "k"); err == nil {
		t.Error("no error")
	}
}

func TestFailedRingNodeKeepsItsKeys(t *testing.T) {
	failing := testenv.StartRedis(t)
	ring := closing(t, redis.NewRing(&redis.RingOptions{
		Addrs:              map[string]string{"well": testenv.Redis(t).Addr, "failing": failing.Addr},
		HeartbeatFrequency: 20 * time.Millisecond, MaxRetries: -1, DialerRetries: 1,
	}))
	early := store.Redis(ring).(*store.Shards)
	failing.Kill()
	eventually(t, "the Ring drops the node", func() bool { return len(ring.GetShardClients()) == 1 })
	late := store.Redis(ring)

	keys := map[string]string{}
	for i := 0; len(keys) < 2; i++ {
		keys[early.NodeOf(fmt.Sprint(i))] = fmt.Sprint(i)
	}
	for _, s := range []store.Store{early, late} {
		ok(t, s.Set(t.Context(), keys["well"], []byte("v"), time.Minute))
		if s.Set(t.Context(), keys["failing"], []byte("v"), time.Minute) == nil {
			t.Error("the failed node's key went to another")
		}
	}
	failing.Restart()
	eventually(t, "the node is used again", func() bool { return late.Set(t.Context(), keys["failing"], []byte("v"), time.Minute) == nil })
	if got := dial(t, failing.Addr).Get(t.Context(), keys["failing"]).Val(); got != "v" {
		t.Errorf("the node has %q", got)
	}
}
