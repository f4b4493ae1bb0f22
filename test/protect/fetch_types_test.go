package protect

import (
	"context"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// document returns a value like decoded JSON, with padding to set its size.
func document(padding int) map[string]any {
	at := time.Unix(1700000000, 5)
	return map[string]any{
		"int": 7, "int64": int64(7), "float": 7.0, "bytes": []byte("a"), "strings": []string{"a"},
		"nil": []string(nil), "empty": []string{}, "utc": at.UTC(), "zoned": at.In(time.FixedZone("X", 3600)),
		"nested": []any{map[string]any{"n": 300}, nil}, "padding": strings.Repeat("x", padding),
	}
}

// fetchExactly checks that Fetch returns just what its function does, and reports whether the function ran.
func fetchExactly[T any](ctx context.Context, a *app, key string, want T) (built bool) {
	a.Helper()
	got, err := cachedsql.Fetch(ctx, a.Cache, key, 0, func(context.Context) (T, error) {
		built = true
		return want, nil
	})
	if err != nil || !reflect.DeepEqual(got, want) {
		a.Errorf("%s (built: %t) is %#v, %v; want %#v", key, built, got, err, want)
	}
	return built
}

func TestFetchKeepsDynamicTypesOnEveryPath(t *testing.T) {
	s, server := onPostgreSQL(t), testenv.StartRedis(t)
	s.redisURL = server.URL
	options := cachedsql.Options{MaxResultBytes: 4096}
	a, b, ctx := s.open(options), s.open(options), t.Context()

	if !fetchExactly(ctx, a, "small", document(0)) {
		t.Error("the first call was a hit")
	}
	s.until("the value is a hit", func() bool { return !fetchExactly(ctx, a, "small", document(0)) })
	s.until("another handle gets a value that was set", func() bool {
		s.ok(cachedsql.Set(ctx, a.Cache, "set", document(0), 0))
		got, ok := cachedsql.Get[map[string]any](ctx, b.Cache, "set")
		if ok && !reflect.DeepEqual(got, document(0)) {
			t.Errorf("Get returned %#v", got)
		}
		return ok
	})
	fetchExactly(ctx, a, "large", document(5000))
	if a.Exists(ctx, "large") {
		t.Error("too large a value was stored")
	}
	fetchExactly(cachedsql.WithoutCache(ctx), a, "small", document(0))

	server.Kill()
	s.until("the outage is noticed", func() bool { return fetchExactly(ctx, a, "small", document(0)) })
}

func TestValuesThatWouldChangeAreReturnedButNotStored(t *testing.T) {
	a, ctx := onSQLite(t).open(cachedsql.Options{}), t.Context()
	type point struct{ X int }
	type page struct {
		Data    any
		private int
	}
	for name, v := range map[string]page{
		"a struct in an interface":     {Data: point{1}},
		"a named type in an interface": {Data: time.March},
		"an unexported field":          {private: 1},
		"a channel":                    {Data: make(chan int)},
	} {
		if !fetchExactly(ctx, a, name, v) || a.Exists(ctx, name) {
			t.Errorf("%s: Fetch stored it", name)
		}
		a.until("a plain value of the type is a hit", func() bool { return !fetchExactly(ctx, a, name, page{Data: 7}) })
		if cachedsql.Set(ctx, a.Cache, name, v, 0) == nil || a.Exists(ctx, name) {
			t.Errorf("%s: Set hid that it could not store it, or left the old value", name)
		}
	}
}
