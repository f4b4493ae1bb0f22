package engine

import (
	"context"
	"testing"
)

func TestAFragmentDependsOnItsQueriesHoweverTheyGotTheContext(t *testing.T) {
	none := context.Background()
	for name, query := range map[string]func(ctx context.Context, c, other client) int64{
		"directly": func(ctx context.Context, c, _ client) int64 {
			n, _ := c.get(ctx, Request{Text: readItem})
			return n
		},
		"from the transaction": func(ctx context.Context, c, _ client) int64 {
			c.begin(ctx)
			n, _ := c.get(none, Request{Text: readItem})
			c.must(c.Commit(none, succeed, succeed))
			return n
		},
		"from a statement of a nested fragment, in the outer one's transaction": func(ctx context.Context, c, _ client) int64 {
			c.begin(ctx)
			n, err := Fetch(ctx, c.engine, "inner", 0, func(ctx context.Context) (int64, error) {
				p, err := c.Prepare(ctx, readItem, func(context.Context) (int, error) { return 0, nil })
				n, _ := c.get(none, Request{Text: readItem, Prepared: p})
				return n, err
			})
			c.must(err)
			c.must(c.Commit(none, succeed, succeed))
			return n
		},
		"from a statement that moved to another connection": func(ctx context.Context, c, other client) int64 {
			prepare := func(context.Context) (int, error) { return 0, nil }
			_, err := c.Prepare(ctx, readItem, prepare)
			c.must(err)
			moved, err := other.Prepare(none, readItem, prepare)
			c.must(err)
			n, _ := other.get(none, Request{Text: readItem, Prepared: moved})
			return n
		},
	} {
		t.Run(name, func(t *testing.T) {
			e, server := newEngine(t)
			c, other := connect(t, e), connect(t, e)
			builds := 0
			want := func(value int64, wantBuilds int) {
				t.Helper()
				got, err := Fetch(t.Context(), e, "key", 0, func(ctx context.Context) (int64, error) {
					builds++
					return query(ctx, c, other), nil
				})
				if got != value || err != nil || builds != wantBuilds {
					t.Fatalf("got %d, %v after %d builds; want %d after %d", got, err, builds, value, wantBuilds)
				}
			}
			want(0, 1)
			want(0, 1)
			c.exec("UPDATE shop SET n = 1")
			want(0, 1)
			c.exec(writeItem, server.commit)
			want(1, 2)
			want(1, 2)
			if c.txTrace != nil || e.preparedTraces.count.Load() != 0 {
				t.Error("a trace has outlived its fragment")
			}
		})
	}
}

func TestFragmentsThatShareAStatementWithNoContextAreNotStored(t *testing.T) {
	var all preparedTraces
	one, other := new(trace), new(trace)
	all.add(readItem, one)
	all.add(readItem, other)
	if all.find(readItem, nil) != nil || !one.uncacheable || !other.uncacheable {
		t.Error("one of them was picked")
	}
}
