package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var errNoTTL = errors.New("store: the TTL must be positive")

var errUnexpectedReply = errors.New("store: unexpected reply from Redis")

// Redis returns a Store on a standalone, Sentinel, Cluster or Ring client, which stays the caller's to close.
// It is a [Batcher]. A key that holds something other than a string is a miss.
//
// A Ring becomes [Shards] over the Addrs of its options. The Ring's own routing is not used, since that moves a
// failed node's keys to the others.
func Redis(client redis.UniversalClient) Store {
	ring, ok := client.(*redis.Ring)
	if !ok {
		return redisStore{func() (redis.UniversalClient, error) { return client, nil }}
	}
	nodes := map[string]Store{}
	for name, addr := range ring.Options().Addrs {
		nodes[name] = redisStore{ringNode(ring, addr)}
	}
	return Shard(nodes)
}

// ringNode finds a node's client at first use, because a Ring lists only the nodes that it takes to be up.
func ringNode(ring *redis.Ring, addr string) func() (redis.UniversalClient, error) {
	var found atomic.Pointer[redis.Client]
	return func() (redis.UniversalClient, error) {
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

// A redisStore sends generic commands and checks the type of each reply itself. The typed commands of go-redis
// convert what they are given: GET would turn a number into text, and SET NX would take any reply for "no".
type redisStore struct {
	client func() (redis.UniversalClient, error)
}

func (s redisStore) Get(ctx context.Context, key string) ([]byte, error) {
	values, err := s.GetMany(ctx, []string{key})
	if err != nil {
		return nil, err
	}
	return values[0], nil
}

func (s redisStore) GetMany(ctx context.Context, keys []string) ([][]byte, error) {
	client, err := s.client()
	if err != nil {
		return nil, err
	}
	values, err := getEach(ctx, client, keys)
	if cluster, ok := client.(*redis.ClusterClient); ok && err != nil {
		// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
		cluster.ReloadState(ctx)
	}
	return values, err
}

// getEach sends a pipeline of single GETs, because an MGET cannot span the slots of a Cluster.
func getEach(ctx context.Context, client redis.UniversalClient, keys []string) ([][]byte, error) {
	pipeline := client.Pipeline()
	replies := make([]*redis.Cmd, len(keys))
	for i, key := range keys {
		replies[i] = pipeline.Do(ctx, "get", key)
	}
	// Exec returns the error of the first reply that has one, or that of a hook.
	if _, err := pipeline.Exec(ctx); err != nil && !isMiss(err) {
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, reply := range replies {
		if isMiss(reply.Err()) {
			continue
		}
		text, err := replyAs[string](reply)
		if err != nil {
			return nil, err
		}
		values[i] = []byte(text)
	}
	return values, nil
}

func isMiss(err error) bool {
	return errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE")
}

func (s redisStore) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return s.set(ctx, key, value, ttl)
}

func (s redisStore) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	err := s.set(ctx, key, value, ttl, "nx")
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	return err == nil, err
}

func (s redisStore) set(ctx context.Context, key string, value []byte, ttl time.Duration, options ...any) error {
	if ttl <= 0 {
		return errNoTTL
	}
	client, err := s.client()
	if err != nil {
		return err
	}
	command := append([]any{"set", key, value, "px", max(ttl.Milliseconds(), 1)}, options...)
	status, err := replyAs[string](client.Do(ctx, command...))
	if err == nil && status != "OK" {
		return fmt.Errorf("%w: %.20q for set", errUnexpectedReply, status)
	}
	return err
}

func (s redisStore) Delete(ctx context.Context, key string) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	_, err = replyAs[int64](client.Do(ctx, "del", key))
	return err
}

// replyAs returns the command's reply, or an error if that is of another type.
func replyAs[T string | int64](command *redis.Cmd) (T, error) {
	reply, err := command.Result()
	typed, ok := reply.(T)
	if err == nil && !ok {
		err = fmt.Errorf("%w: a %T for %s", errUnexpectedReply, reply, command.Name())
	}
	return typed, err
}
