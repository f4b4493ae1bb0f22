package store

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	// lanes is how many round trips Gets make at once before further Gets start to share one.
	lanes = 2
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
func Redis(client redis.UniversalClient) Store {
	return &redisStore{client: client, busy: make(chan struct{}, lanes)}
}

type redisStore struct {
	client redis.UniversalClient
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
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
		return valueOf(s.client.Get(ctx, key))
	default:
	}

	b, i := s.join(key)
	if i == 0 {
		s.send(ctx, b)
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

func (s *redisStore) send(ctx context.Context, b *batch) {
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
	// Single GETs, because Cluster and Ring cannot spread an MGET over their nodes.
	pipe := s.client.Pipeline()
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
	return s.client.Set(ctx, key, value, max(ttl, time.Millisecond)).Err()
}

func (s *redisStore) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errNoTTL
	}
	return s.client.SetNX(ctx, key, value, max(ttl, time.Millisecond)).Result()
}

func (s *redisStore) Delete(ctx context.Context, key string) error {
	return s.client.Del(ctx, key).Err()
}
