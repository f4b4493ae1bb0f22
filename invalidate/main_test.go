package invalidate

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var (
	item, shop = Table("", "s", "item"), Table("", "s", "shop")
	row1, row2 = item.Part([]byte("1")), item.Part([]byte("2"))
)

// lockServer stands in for the database's locks.
type lockServer struct {
	mu     sync.Mutex
	owner  *fakeLocks
	fences map[*fakeLocks]string
}

type fakeLocks struct{ *lockServer }

func (s *lockServer) dial(context.Context) (Locks, error) { return &fakeLocks{s}, nil }

func (c *fakeLocks) Own(context.Context) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner == nil {
		c.owner = c
	}
	return c.owner == c, nil
}

func (c *fakeLocks) Raise(_ context.Context, schema string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.fences[c] = schema
	return nil
}

func (c *fakeLocks) Raised(context.Context) (bool, error) { return c.raised(""), nil }

func (s *lockServer) raised(schema string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.fences {
		if name == schema {
			return true
		}
	}
	return false
}

func (c *fakeLocks) Release(context.Context) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.owner == c {
		c.owner = nil
	}
	delete(c.fences, c)
	return nil
}

// A site is one database and, if it has a client, one log in Redis.
type site struct {
	t      *testing.T
	locks  *lockServer
	client *redis.Client
	key    string
}

func localSite(t *testing.T) *site {
	return &site{t: t, locks: &lockServer{fences: map[*fakeLocks]string{}}}
}

func redisSite(t *testing.T) *site {
	s := localSite(t)
	s.client, s.key = redis.NewClient(&redis.Options{Addr: testenv.Redis(t).Addr}), fmt.Sprint(t.Name(), newToken())
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

func (s *site) tracker() *Tracker {
	c := Config{Key: s.key, Database: "db", Dial: s.locks.dial, Logger: slog.New(slog.DiscardHandler)}
	if s.client != nil {
		c.Redis = s.client
	}
	tracker := New(s.t.Context(), c)
	tracker.WatchFenceUntil(clock.Now() + time.Hour)
	s.t.Cleanup(tracker.Close)
	return tracker
}

// inFakeTime runs a test that needs no server on a clock that moves only while all its goroutines wait. Its timing is
// then exact, however busy the machine is.
func inFakeTime(t *testing.T, test func(*testing.T)) {
	present := time.Now().Round(0)
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(time.Until(present)) // The fake clock starts in the past, where instants would be negative.
		test(t)
	})
}

// eachLog runs a test with a reader and a writer on each kind of log. Without Redis they are one tracker.
func eachLog(t *testing.T, test func(t *testing.T, reader, writer *Tracker)) {
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		s := redisSite(t)
		test(t, s.tracker(), s.tracker())
	})
	t.Run("local", func(t *testing.T) {
		inFakeTime(t, func(t *testing.T) {
			tracker := localSite(t).tracker()
			test(t, tracker, tracker)
		})
	})
	t.Run("embedded", func(t *testing.T) {
		tracker := New(t.Context(), Config{})
		defer tracker.Close()
		test(t, tracker, tracker)
	})
}

var eventually = testenv.Within(20 * time.Second)

func leased(t *testing.T, tracker *Tracker, tables ...Tag) {
	t.Helper()
	eventually(t, "a lease is granted", func() bool { return tracker.Lease(t.Context(), tables, clock.Now()) == Granted })
}

// fill returns the dependencies of a valid entry that depends on a table and some of its parts.
func fill(t *testing.T, tracker *Tracker, table Tag, parts ...Tag) (p *Dependencies) {
	t.Helper()
	tables := []Tag{table}
	eventually(t, "an entry can be stored", func() bool {
		leased(t, tracker, table)
		stamp, access := tracker.Stamp(t.Context(), tables, nil, tracker.Generation())
		p = &Dependencies{}
		return access == Granted && tracker.Track(p, stamp, tables, append(parts, table)) && tracker.Valid(p)
	})
	return p
}

func valid(t *testing.T, tracker *Tracker, p *Dependencies) bool {
	t.Helper()
	leased(t, tracker, p.tables...)
	return tracker.Valid(p)
}

func open(t *testing.T, tracker *Tracker, extent Extent, table Tag, tags ...Tag) *Write {
	t.Helper()
	var c Change
	c.Add(&Change{Extent: extent, Tables: []Tag{table}, Tags: tags, Generation: tracker.Generation()})
	w, err := tracker.Open(t.Context(), c)
	if err != nil {
		t.Fatal(err)
	}
	return w
}
