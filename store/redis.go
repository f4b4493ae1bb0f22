package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lanes is how many round trips Gets make at once before further Gets start to share one.
	lanes = 1
	// laneWait is how long a batch waits for a lane before it goes without, so that neither a distant server
	// nor a dead connection holds it up.
	laneWait = time.Millisecond
	maxBatch = 128
	// batchTimeout stands in for the deadlines of a batch's callers.
	batchTimeout = 2 * time.Second
)

var errNoTTL = errors.New("store: the TTL must be positive")

// Redis returns a Store on a standalone, Sentinel, Cluster or Ring client, which stays the caller's to close.
// Concurrent Gets share round trips. A key that holds something other than a string is a miss.
//
// A Ring becomes [Shards] over the Addrs of its options. The Ring's own routing is not used, since that moves a
// failed node's keys to the others.
func Redis(client redis.UniversalClient) Store {
	ring, ok := client.(*redis.Ring)
	if !ok {
		return newRedisStore(func() (redis.Cmdable, error) { return client, nil })
	}
	nodes := map[string]Store{}
	for name, addr := range ring.Options().Addrs {
		nodes[name] = newRedisStore(ringNode(ring, addr))
	}
	return Shard(nodes)
}

// ringNode finds a node's client at first use, because a Ring lists only the nodes that it takes to be up.
func ringNode(ring *redis.Ring, addr string) func() (redis.Cmdable, error) {
	var found atomic.Pointer[redis.Client]
	return func() (redis.Cmdable, error) {
		if client := found.Load(); client != nil {
			return client, nil
		}
		for _, client := range ring.GetShardClients() {
			if client.Options().Addr == addr {
				found.Store(client)
				return client, nil
			}
		}
		return nil, fmt.Errorf("store: the Ring's node at %s is down", addr)
	}
}

func newRedisStore(client func() (redis.Cmdable, error)) Store {
	return &redisStore{client: client, busy: make(chan struct{}, lanes)}
}

type redisStore struct {
	client func() (redis.Cmdable, error)
	// busy has an element for each lane in use.
	busy chan struct{}

	mu      sync.Mutex
	filling *batch
}

// batch is Gets that go out as one pipeline. The first of them sends it.
type batch struct {
	keys []string
	// replies matches keys once done is closed.
	replies []*redis.StringCmd
	done    chan struct{}
}

func (s *redisStore) Get(ctx context.Context, key string) ([]byte, error) {
	client, err := s.client()
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return nil, err
	}
	value, err := s.get(ctx, client, key)
	if cluster, ok := client.(*redis.ClusterClient); ok && err != nil {
		// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
		cluster.ReloadState(ctx)
	}
	return value, err
}

func (s *redisStore) get(ctx context.Context, client redis.Cmdable, key string) ([]byte, error) {
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
		return valueOf(client.Get(ctx, key))
	default:
	}

	b, i := s.join(key)
	if i == 0 {
		s.send(ctx, client, b)
	}
	select {
	case <-b.done:
		return valueOf(b.replies[i])
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *redisStore) join(key string) (b *batch, index int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.filling == nil || len(s.filling.keys) == maxBatch {
		s.filling = &batch{done: make(chan struct{})}
	}
	s.filling.keys = append(s.filling.keys, key)
	return s.filling, len(s.filling.keys) - 1
}

func (s *redisStore) send(ctx context.Context, client redis.Cmdable, b *batch) {
	defer close(b.done)
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-time.After(laneWait):
	}
	s.mu.Lock()
	if s.filling == b {
		s.filling = nil
	}
	s.mu.Unlock()

	// The sender's cancellation must not fail the others.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), batchTimeout)
	defer cancel()
	// Single GETs, because a Cluster cannot spread an MGET over its nodes.
	pipe := client.Pipeline()
	b.replies = make([]*redis.StringCmd, len(b.keys))
	for i, key := range b.keys {
		b.replies[i] = pipe.Get(ctx, key)
	}
	_, _ = pipe.Exec(ctx) // each reply has its own error
}

func valueOf(reply *redis.StringCmd) ([]byte, error) {
	value, err := reply.Bytes()
	switch {
	case err == nil && value == nil:
		return []byte{}, nil
	case err == nil:
		return value, nil
	case errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE"):
		return nil, nil
	}
	return nil, err
}

func (s *redisStore) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return errNoTTL
	}
	client, err := s.client()
	if err != nil {
		return err
	}
	return client.Set(ctx, key, value, max(ttl, time.Millisecond)).Err()
}

func (s *redisStore) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errNoTTL
	}
	client, err := s.client()
	if err != nil {
		return false, err
	}
	return client.SetNX(ctx, key, value, max(ttl, time.Millisecond)).Result()
}

func (s *redisStore) Delete(ctx context.Context, key string) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	return client.Del(ctx, key).Err()
}
