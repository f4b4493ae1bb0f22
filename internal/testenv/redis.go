package testenv

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"strings"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
)

// RedisServer is a Redis or Valkey server that saves nothing unless it is told to.
type RedisServer struct {
	*Process
	URL string
}

var (
	redisProgram  = program{name: "redis-server"}
	valkeyProgram = program{name: "valkey-server", dirEnv: "CACHEDSQL_VALKEY_BIN", optional: true}

	sharedRedis, sharedValkey shared[*RedisServer]
)

// Redis returns the shared Redis server. Tests keep apart on it by their key prefixes.
func Redis(t testing.TB) *RedisServer {
	t.Helper()
	path := redisProgram.find(t)
	return sharedRedis.get(t, func() (*RedisServer, error) { return startRedis(path, nil) })
}

// Valkey returns the shared Valkey server.
func Valkey(t testing.TB) *RedisServer {
	t.Helper()
	path := valkeyProgram.find(t)
	return sharedValkey.get(t, func() (*RedisServer, error) { return startRedis(path, nil) })
}

// StartRedis starts a private Redis server with more arguments, such as "--maxmemory", "1mb".
func StartRedis(t testing.TB, args ...string) *RedisServer {
	t.Helper()
	s, err := startRedis(redisProgram.find(t), args)
	return private(t, s, err)
}

// Client returns a client with go-redis's defaults that is closed when the test ends.
func (s *RedisServer) Client(t testing.TB) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: s.Addr})
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// OnRedis is [OnRedisAt] for the shared Redis server.
func OnRedis(t testing.TB, more ...string) []string {
	t.Helper()
	return OnRedisAt(Redis(t).URL, more...)
}

// OnRedisAt returns the DSN parameters cache_redis and a new cache_prefix, and then the given ones.
func OnRedisAt(url string, more ...string) []string {
	return append([]string{"cache_redis=" + url, "cache_prefix=" + rand.Text()}, more...)
}

func startRedis(path string, args []string) (*RedisServer, error) {
	p := &Process{path: path, quit: syscall.SIGKILL, ready: redisReady}
	err := p.start(nil, func() []string {
		return append([]string{"--bind", "127.0.0.1", "--port", p.Port, "--dir", p.Dir, "--save", ""}, args...)
	})
	return &RedisServer{Process: p, URL: "redis://" + p.Addr}, err
}

// redisReady takes a refusal as an answer too, since the server may want a password.
func redisReady(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	deadline, _ := ctx.Deadline()
	if err := conn.SetDeadline(deadline); err != nil {
		return err
	}
	if _, err := conn.Write([]byte("PING\r\n")); err != nil {
		return err
	}
	reply, err := bufio.NewReader(conn).ReadString('\n')
	if strings.HasPrefix(reply, "-LOADING") {
		return errors.New("still loading")
	}
	return err
}
