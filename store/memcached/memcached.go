// Package memcached keeps cache entries in memcached. The log of writes stays in Redis.
package memcached

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net"
	"strings"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
	"golang.org/x/sync/semaphore"

	"github.com/cachedsql/cachedsql/store"
)

const (
	// connections bounds the calls in flight to one server, each of which takes a connection.
	connections  = 16
	maxKeyLength = 250
	// maxTTL is the most that memcached reads as a length of time rather than as a date.
	maxTTL = 30 * 24 * time.Hour
)

var errNoTTL = errors.New("memcached: the TTL must be positive")

// New returns a Store over the servers, each a host:port or the path of a Unix socket, and a function that closes
// its connections. Call that after closing the database. New dials nothing.
func New(servers ...string) (_ *store.Shards, closeAll func() error) {
	nodes := map[string]store.Store{}
	var clients []*memcache.Client
	for _, server := range servers {
		client := memcache.NewFromSelector(address(server))
		client.MaxIdleConns = connections
		clients = append(clients, client)
		nodes[server] = &node{client: client, calls: semaphore.NewWeighted(connections)}
	}
	return store.Shard(nodes), func() (err error) {
		for _, client := range clients {
			err = errors.Join(err, client.Close())
		}
		return err
	}
}

// An address selects one server. It is resolved at each dial, since a replaced server may have another IP.
type address string

func (a address) PickServer(string) (net.Addr, error) { return a, nil }
func (a address) Each(f func(net.Addr) error) error   { return f(a) }
func (a address) String() string                      { return string(a) }

func (a address) Network() string {
	if strings.Contains(string(a), "/") {
		return "unix"
	}
	return "tcp"
}

type node struct {
	client *memcache.Client
	calls  *semaphore.Weighted
}

// call waits for its turn. Once begun, a call is bounded by the client's timeout and not by ctx.
func (n *node) call(ctx context.Context, do func() error) error {
	if err := n.calls.Acquire(ctx, 1); err != nil {
		return err
	}
	defer n.calls.Release(1)
	err := do()
	if _, broken := errors.AsType[*net.OpError](err); broken || errors.Is(err, io.EOF) {
		// After a restart the idle connections are dead too, and each would fail one more call. Close drops
		// only the idle connections, and leaves the client usable.
		_ = n.client.Close()
	}
	return err
}

func (n *node) Get(ctx context.Context, key string) (value []byte, err error) {
	err = n.call(ctx, func() error {
		item, err := n.client.Get(safeKey(key))
		if err == nil {
			value = item.Value
		}
		return err
	})
	return value, except(err, memcache.ErrCacheMiss)
}

func (n *node) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return n.put(ctx, n.client.Set, key, value, ttl)
}

func (n *node) Add(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	err := n.put(ctx, n.client.Add, key, value, ttl)
	return err == nil, except(err, memcache.ErrNotStored)
}

func (n *node) put(ctx context.Context, command func(*memcache.Item) error, key string, value []byte, ttl time.Duration) error {
	if ttl <= 0 {
		return errNoTTL
	}
	// The server's clock ticks in whole seconds, so an item can end up to one early.
	seconds := (min(ttl, maxTTL-time.Second)-1)/time.Second + 2
	item := &memcache.Item{Key: safeKey(key), Value: value, Expiration: int32(seconds)}
	return n.call(ctx, func() error { return command(item) })
}

func (n *node) Delete(ctx context.Context, key string) error {
	return except(n.call(ctx, func() error { return n.client.Delete(safeKey(key)) }), memcache.ErrCacheMiss)
}

func except(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// safeKey hashes a key that the protocol cannot carry. It also hashes one that looks hashed, so that no two
// keys collide.
func safeKey(key string) string {
	const hashed = "#"
	fits := key != "" && len(key) <= maxKeyLength
	hasControl := strings.ContainsFunc(key, func(r rune) bool { return r <= ' ' || r == 0x7f })
	if fits && !hasControl && !strings.HasPrefix(key, hashed) {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hashed + hex.EncodeToString(sum[:])
}
