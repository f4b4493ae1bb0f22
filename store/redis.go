package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
)

var errNoTTL = errors.New("store: the TTL must be positive")

// Redis returns a Store on a standalone, Sentinel, Cluster or Ring client, which stays the caller's to close.
// It is a [Batcher]. A key that holds something other than a string is a miss.
//
// A Ring becomes [Shards] over the Addrs of its options. The Ring's own routing is not used, since that moves a
// failed node's keys to the others.
func Redis(client redis.UniversalClient) Store {
	ring, ok := client.(*redis.Ring)
	if !ok {
		return redisStore{func() (redis.Cmdable, error) { return client, nil }}
	}
	nodes := map[string]Store{}
	for name, addr := range ring.Options().Addrs {
		nodes[name] = redisStore{ringNode(ring, addr)}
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

type redisStore struct {
	client func() (redis.Cmdable, error)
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
	replies, err := getEach(ctx, client, keys)
	if err != nil {
		if cluster, ok := client.(*redis.ClusterClient); ok {
			// A dead primary redirects nobody, and go-redis would look for its successor only after a minute.
			cluster.ReloadState(ctx)
		}
		return nil, err
	}
	values := make([][]byte, len(keys))
	for i, reply := range replies {
		if value, err := reply.Bytes(); err == nil && value == nil {
			values[i] = []byte{}
		} else if err == nil {
			values[i] = value
		}
	}
	return values, nil
}

// getEach sends single GETs, because an MGET cannot span the slots of a Cluster. A miss is no error.
func getEach(ctx context.Context, client redis.Cmdable, keys []string) ([]*redis.StringCmd, error) {
	if len(keys) == 1 {
		reply := client.Get(ctx, keys[0])
		return []*redis.StringCmd{reply}, unlessMiss(reply.Err())
	}
	pipe, replies := client.Pipeline(), make([]*redis.StringCmd, len(keys))
	for i, key := range keys {
		replies[i] = pipe.Get(ctx, key)
	}
	// This is the first reply's error, or that of a hook.
	_, err := pipe.Exec(ctx)
	for _, reply := range replies {
		err = cmp.Or(unlessMiss(err), reply.Err())
	}
	return replies, unlessMiss(err)
}

func unlessMiss(err error) error {
	if err == nil || errors.Is(err, redis.Nil) || redis.HasErrorPrefix(err, "WRONGTYPE") {
		return nil
	}
	return err
}

func (s redisStore) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return errNoTTL
	}
	client, err := s.client()
	if err != nil {
		return err
	}
	return client.Set(ctx, key, value, max(ttl, time.Millisecond)).Err()
}

func (s redisStore) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	if ttl <= 0 {
		return false, errNoTTL
	}
	client, err := s.client()
	if err != nil {
		return false, err
	}
	return client.SetNX(ctx, key, value, max(ttl, time.Millisecond)).Result()
}

func (s redisStore) Delete(ctx context.Context, key string) error {
	client, err := s.client()
	if err != nil {
		return err
	}
	return client.Del(ctx, key).Err()
}
