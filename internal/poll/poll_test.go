package poll

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var item, shop = catalog.Name{Schema: "s", Name: "item"}, catalog.Name{Schema: "s", Name: "shop"}

func TestEveryElementOfAListingIsChecked(t *testing.T) {
	client := redis.NewClient(&redis.Options{Addr: testenv.Redis(t).Addr})
	defer client.Close()
	args := []any{newToken(), 1000, newToken(), maxRelations, "s\x00item", 1000, "", "one", "s\x00shop", 1000, "", "two"}
	good := testenv.Must(registryScript.Run(t.Context(), client, []string{newToken()}, args...).Slice())
	list, err := decodeListing(redis.NewCmdResult(good, nil))
	if err != nil || !list.leader || !maps.Equal(list.states, map[catalog.Name]string{item: "one", shop: "two"}) {
		t.Fatalf("the reply as it came gives %+v, %v", list, err)
	}
	bad := [][]any{{}, good[:len(good)-2], slices.Concat(good, good[2:4]), slices.Concat([]any{good[0], "1"}, good[2:])}
	for i := range good {
		bad = append(bad, slices.Concat(good[:i], good[i+1:]), slices.Concat(good[:i+1], good[i:]))
		for _, other := range []any{nil, 1.0, int64(1)} {
			bad = append(bad, slices.Concat(good[:i], []any{other}, good[i+1:]))
		}
	}
	for _, reply := range bad {
		if _, err := decodeListing(redis.NewCmdResult(reply, nil)); err == nil {
			t.Errorf("%q was accepted", reply)
		}
	}
}

// statistics stands in for a server that shows one fingerprint for every relation.
type statistics struct{ dialect.Fingerprint }

func (s *statistics) Fingerprints(_ context.Context, names []catalog.Name, _ bool) ([]dialect.Fingerprint, time.Duration, error) {
	return slices.Repeat([]dialect.Fingerprint{s.Fingerprint}, len(names)), 0, nil
}

func TestOnlyChangesThatTheLogDoesNotAccountForAreInvalidated(t *testing.T) {
	tables := []invalidate.Tag{invalidate.Table("", item.Schema, item.Name)}
	for name, c := range map[string]struct {
		now       dialect.Fingerprint
		ownWrite  bool
		state     func(string) string
		wantValid bool
	}{
		"no change":               {wantValid: true},
		"no commit":               {now: dialect.Fingerprint{Rows: 1}, wantValid: true},
		"own write of other rows": {now: dialect.Fingerprint{Rows: 1, Commits: 1}, ownWrite: true, wantValid: true},
		"outside write":           {now: dialect.Fingerprint{Rows: 1, Commits: 1}},
		"outside DDL":             {now: dialect.Fingerprint{Definition: 1}},
		"state too short":         {state: func(s string) string { return s[1:] }},
		"state too long":          {state: func(s string) string { return s + "x" }},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, server, names := t.Context(), &statistics{}, []catalog.Name{item}
			tracker := invalidate.New(ctx, invalidate.Config{})
			defer tracker.Close()
			p := &Poller{config: Config{Tracker: tracker, Fingerprinter: server}}
			logTime, _ := tracker.LogTime()
			state := testenv.Must(p.compare(ctx, names, nil, logTime, true))[0].new
			stamp, _ := tracker.Stamp(ctx, tables, nil, tracker.Generation())
			var entry invalidate.Dependencies
			if !tracker.Track(&entry, stamp, tables, tables) || !tracker.Valid(&entry) {
				t.Fatal("the entry is not valid to begin with")
			}

			server.Fingerprint = c.now
			if c.state != nil {
				state = c.state(state)
			}
			if c.ownWrite {
				// Unlike Open, Replace goes through an embedded database's log, as every write does on a server.
				testenv.Must(tracker.Replace(ctx, tables[0], tables[0].Part([]byte("row"))))
			}
			testenv.Must(p.compare(ctx, names, map[catalog.Name]string{item: state}, logTime, true))
			if got := tracker.Valid(&entry); got != c.wantValid {
				t.Errorf("valid is %v", got)
			}
		})
	}
}
