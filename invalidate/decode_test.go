package invalidate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A distortion is a go-redis hook that stands in for a server whose scripts answer differently from Redis's.
type distortion struct {
	change func([]any) []any
	on     atomic.Bool
}

func (d *distortion) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d *distortion) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (d *distortion) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		err := next(ctx, cmd)
		if script, ok := cmd.(*redis.Cmd); ok && d.on.Load() {
			if reply, ok := script.Val().([]any); ok {
				script.SetVal(d.change(reply))
			}
		}
		return err
	}
}

// distorted returns another client of the site's Redis, and the switch that turns its distortion on.
func (s *site) distorted(change func([]any) []any) (*redis.Client, *atomic.Bool) {
	client, hook := redis.NewClient(&redis.Options{Addr: s.client.Options().Addr}), &distortion{change: change}
	s.t.Cleanup(func() { _ = client.Close() })
	client.AddHook(hook)
	return client, &hook.on
}

func integersAs(convert func(int64) any) func([]any) []any {
	return func(reply []any) []any {
		for i, element := range reply {
			if n, ok := element.(int64); ok {
				reply[i] = convert(n)
			}
		}
		return reply
	}
}

var distortions = map[string]func([]any) []any{
	"doubles":          integersAs(func(n int64) any { return float64(n) }),
	"decimal strings":  integersAs(func(n int64) any { return strconv.FormatInt(n, 10) }),
	"nulls":            integersAs(func(int64) any { return nil }),
	"negative":         integersAs(func(n int64) any { return -n - 1 }),
	"last one dropped": func(reply []any) []any { return reply[:max(len(reply)-1, 1)] },
	"last one doubled": func(reply []any) []any { return append(reply, reply[len(reply)-1]) },
}

// The reader renews its lease before each write, so a writer that does not wait for it, or a reader that misses
// the open, leaves the entry valid.
func TestNoReadIsStaleWhenRepliesAreDistorted(t *testing.T) {
	t.Parallel()
	for name, change := range distortions {
		for _, victim := range []string{"reader", "writer"} {
			t.Run(name+"/"+victim, func(t *testing.T) {
				t.Parallel()
				s := redisSite(t)
				client, on := s.distorted(change)
				reader := s.tracker()
				writer := New(t.Context(), Config{Redis: client, Key: s.key, Database: "db", Dial: s.locks.dial, Logger: slog.New(slog.DiscardHandler)})
				defer writer.Close()
				if victim == "reader" {
					reader, writer = writer, reader
				}
				entry := fill(t, reader, item, row1)
				on.Store(true)
				for range 3 {
					reader.Lease(t.Context(), entry.tables, clock.Now())
					w := open(t, writer, Tagged, item, row1)
					if reader.Lease(t.Context(), entry.tables, clock.Now()) == Granted && reader.Valid(entry) {
						t.Error("a read is stale")
					}
					if victim == "writer" && !s.locks.raised("") {
						t.Error("the write is not behind the fence")
					}
					w.Close()
				}
				on.Store(false)
				fill(t, reader, item, row1)
			})
		}
	}
}

func TestEveryElementOfAReplyIsChecked(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	log := &redisLog{client: s.client, keys: []string{s.key}}
	req := &request{process: 1, querySlots: []slot{1, 2}, records: []record{
		{id: writeID{1, 1}, extent: Tagged, tags: []Tag{item}}, {id: writeID{1, 2}, open: true, extent: Tagged, tags: []Tag{shop}},
	}}
	for _, wantSnapshot := range []bool{true, false} {
		good := testenv.Must(exchangeScript.Run(t.Context(), s.client, log.keys, log.arguments(req)...).Slice())
		rep, err := decodeReply(req, good)
		if err != nil || len(rep.records) != 2 || (rep.snapshot != nil) != wantSnapshot {
			t.Fatalf("the reply as it came gives %+v, %v", rep, err)
		}
		for i, element := range good {
			bad := map[string][]any{"dropped": slices.Concat(good[:i], good[i+1:]), "doubled": slices.Concat(good[:i+1], good[i:])}
			for _, other := range []any{nil, 1.0, true, int64(-1), "", "1", []any{element}} {
				bad[fmt.Sprintf("replaced by %#v", other)] = slices.Concat(good[:i], []any{other}, good[i+1:])
			}
			for how, elements := range bad {
				if _, err := decodeReply(req, elements); !errors.Is(err, errBadReply) {
					t.Errorf("snapshot %v, element %d %s: got %v", wantSnapshot, i, how, err)
				}
			}
		}
		req.cursor = rep.head
	}
}

func TestAStatusThatIsNotUnderstoodIsAnOutage(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	for name, change := range distortions {
		client, on := s.distorted(change)
		on.Store(true)
		log := &redisLog{client: client, keys: []string{s.key}}
		if err := log.inspect(t.Context(), 0, &Status{}); !errors.Is(err, errBadReply) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAnAppendThatIsNotUnderstoodIsMadeGood(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	client, on := s.distorted(distortions["last one dropped"])
	reader, appender := s.tracker(), NewAppender(client, s.key)
	entry := fill(t, reader, shop)
	on.Store(true)
	if err := appender.Append(t.Context(), Change{Extent: Tagged, Tags: []Tag{item}}); !errors.Is(err, errBadReply) {
		t.Fatalf("got %v", err)
	}
	on.Store(false)
	if err := appender.Append(t.Context()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "every entry is invalid", func() bool { return !valid(t, reader, entry) })
}
