package tier_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cachedsql/cachedsql/internal/tier"
	"github.com/cachedsql/cachedsql/store"
)

// node answers every Get with its name, and remembers the last TTL that it was given.
type node struct {
	store.Store
	name string
	down atomic.Bool
	ttl  atomic.Int64
}

func (n *node) Get(context.Context, string) ([]byte, error) {
	if n.down.Load() {
		return nil, errors.New("down")
	}
	return []byte(n.name), nil
}

func (n *node) Set(_ context.Context, _ string, _ []byte, ttl time.Duration) error {
	n.ttl.Store(int64(ttl))
	return nil
}

func TestGutterTakesOnlyAFailedNodesKeysAndOnlyBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b, gutter := &node{name: "a"}, &node{name: "b"}, &node{name: "gutter"}
		shards := store.Shard(map[string]store.Store{"a": a, "b": b})
		keys := map[string]string{}
		for i := 0; len(keys) < 2; i++ {
			keys[shards.NodeOf(fmt.Sprint(i))] = fmt.Sprint(i)
		}
		s := tier.NewShared(shards, gutter, func(name string, _ error) {
			if name != "store a" {
				t.Errorf("%s has changed", name)
			}
		})
		defer s.Close()
		expect := func(key string, want *node, ttl time.Duration) {
			t.Helper()
			s.Put(key, time.Hour, value(1), nil)
			synctest.Wait()
			got, failed := s.Get(t.Context(), key)
			if stored := time.Duration(want.ttl.Swap(0)); string(got) != want.name || failed || stored != ttl {
				t.Errorf("%q answered (failed: %t), and %s was given a TTL of %v", got, failed, want.name, stored)
			}
		}

		expect(keys["a"], a, time.Hour)
		a.down.Store(true)
		if _, failed := s.Get(t.Context(), keys["a"]); !failed {
			t.Error("the failure was not reported")
		}
		expect(keys["a"], gutter, 10*time.Second)
		expect(keys["b"], b, time.Hour)
		a.down.Store(false)
		time.Sleep(time.Second)
		expect(keys["a"], a, time.Hour)
	})
}
