package lookup

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/backend"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/plan"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestTheDateIsTrustedUntilJustBeforeAQuarterHour(t *testing.T) {
	for clock, want := range map[string]time.Duration{
		"23:50:00": 598 * time.Second, "23:59:59": -time.Second, "00:00:01": -3 * time.Second, "00:00:02": 896 * time.Second,
	} {
		at, err := time.Parse(time.RFC3339, "2027-01-02T"+clock+"+05:45")
		if got := sameDateFor(at); err != nil || got != want {
			t.Errorf("at %s: got %v, %v; want %v", clock, got, err, want)
		}
	}
}

func TestWhatDependsOnTodayEndsWithTheQuarterHour(t *testing.T) {
	tiers := New(Config{MemoryBytes: 1 << 20})
	defer tiers.Close()
	db := embedded(t)
	for hash, dated := range []bool{false, true} {
		tags := []invalidate.Tag{invalidate.Table("", "", "item")}
		s := Search{Now: invalidate.Now(), Tiers: tiers, DB: db, Shape: new(usage.Shape), Hash: uint64(hash), Tables: tags, TTL: time.Hour}
		if _, bypass := s.Claim(t.Context()); bypass != "" {
			t.Fatal(bypass)
		}
		if dated {
			tags = append(tags, plan.Today)
		}
		s.Keep(invalidate.Now(), &codec.Result{}, tags)
		s.Release(false)
		// On the stroke of a quarter hour nothing dated is kept at all.
		if e := s.fromMemory(); (e != nil && e.life() > 15*time.Minute) == dated {
			t.Errorf("dated %t: got %+v", dated, e)
		}
	}
}

type sessionLink struct{ dialect.Link }

func (sessionLink) Session(context.Context) (*dialect.Session, error) {
	return &dialect.Session{Private: true}, nil
}

func embedded(t *testing.T) *backend.Database {
	h := &backend.Handle{Traits: dialect.Traits{Embedded: true}, Faults: fault.NewLog(slog.Default())}
	s, err := h.ReadSession(t.Context(), sessionLink{}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.DB.Leave)
	return s.DB
}
