// Package differential plays random scripts on the plain and the caching driver, in twin databases, and requires
// the same rows, types and errors of both.
//
//	go test ./test/differential -v -timeout 0 -statements 200000 -rapid.seed 7
package differential

import (
	"database/sql"
	"flag"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

var (
	statements = flag.Int("statements", 3000, "statements to compare on each server")
	perSchema  = flag.Int("per-schema", 750, "statements to compare on each random schema")
)

// minHitShare is the part of all reads that must be hits, so that a cache that steps aside cannot pass.
const minHitShare = 0.15

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	testenv.Main(m)
}

func TestCachingDriverAnswersAsThePlainOne(t *testing.T) {
	testenv.SeedRapid(t)
	testenv.DefaultFlag(t, "rapid.checks", strconv.Itoa((*statements+*perSchema-1) / *perSchema))
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		total := totals{reasons: map[string]uint64{}}
		rapid.Check(t, func(rt *rapid.T) { compare(trial{t, rt}, s, &total) })

		share := float64(total.hits) / float64(total.reads)
		t.Logf("%d statements on %d schemas, %d of them errors and %d without rows; %d reads, %d hits (%.1f%%), %d of them from Redis; bypasses: %v",
			total.statements, total.schemas, total.errors, total.empty, total.reads, total.hits, 100*share, total.sharedHits, total.reasons)
		if share < minHitShare {
			t.Errorf("only %.1f%% of reads were hits", 100*share)
		}
	})
}

// A trial lets testenv's databases and handles end with one run of the property.
type trial struct {
	testing.TB
	rapid *rapid.T
}

func (t trial) Cleanup(f func())                  { t.rapid.Cleanup(f) }
func (t trial) Fatal(args ...any)                 { t.rapid.Fatal(args...) }
func (t trial) Fatalf(format string, args ...any) { t.rapid.Fatalf(format, args...) }

type totals struct {
	schemas, statements, errors, empty int
	reads, hits, sharedHits            uint64
	reasons                            map[string]uint64
}

func (total *totals) add(db *sql.DB) {
	stats := cachetest.Stats(db)
	total.reads += stats.Hits + stats.Misses + stats.Bypasses
	total.hits += stats.Hits
	total.sharedHits += stats.SharedHits
	for reason, n := range stats.BypassReasons {
		total.reasons[reason] += n
	}
}

// generate draws a script. rapid favours small numbers, which would leave most of the grammar unused, so each
// draw only seeds a move. Zero is no move, which lets a failing script shrink.
func generate(t *rapid.T, g *generator, seed uint64) {
	for _, table := range g.tables {
		for range 5 {
			for _, st := range g.statements(table, "INSERT INTO <t> <rows>") {
				g.emit(step{verb: exec, statement: st})
			}
		}
	}
	moves := rapid.SliceOfN(rapid.Uint16(), *perSchema, *perSchema).Draw(t, "moves")
	for i, move := range moves {
		if move != 0 && len(g.steps) < *perSchema {
			g.Rand = rand.New(rand.NewPCG(seed+uint64(i), uint64(move)))
			g.move()
		}
	}
}

func compare(t trial, s *testenv.Server, total *totals) {
	var seed uint64
	for _, part := range rapid.SliceOfN(rapid.Uint64(), 4, 4).Draw(t.rapid, "schema") {
		seed = rand.NewPCG(seed, part).Uint64()
	}
	g := &generator{
		expander: expander{Rand: rand.New(rand.NewPCG(seed, 0)), family: family(s.Plain), rules: rulesFor(s)},
		open:     map[int]bool{}, writer: nobody, ddlActor: nobody,
	}
	schema := g.schema()
	shared := g.family != sqlite && !g.oneIn(3)
	limited := g.family != sqlite && g.oneIn(5)
	var common []string
	if g.family == mysql && g.oneIn(3) {
		common = append(common, "interpolateParams=true")
	}
	generate(t.rapid, g, seed)

	plain := newTwin(t, s, schema, limited, func(_ int, db *testenv.Database) *sql.DB {
		with := *db
		with.DSN = db.With(common...)
		return with.Open(t)
	})
	cached := newTwin(t, s, schema, limited, func(handle int, db *testenv.Database) *sql.DB {
		params := append([]string{"cache_ttl=1h"}, common...)
		if shared {
			params = append(params, "cache_redis="+testenv.Redis(t.TB).URL, "cache_prefix="+db.Name)
		}
		if shared && handle == 1 {
			params = append(params, "cache_memory=0") // Its hits are decoded from Redis.
		}
		return db.OpenCached(t, params...)
	})

	for i, step := range g.steps {
		want, failed := plain.play(step)
		got, _ := cached.play(step)
		if got != want {
			t.Logf("the drivers differ after %d statements", total.statements)
			t.Fatalf("Redis %t, least privilege %t, %v\n%s\nplain:  %s\ncached: %s", shared, limited, common, transcript(schema, g.steps[:i+1]), want, got)
		}
		total.statements++
		switch {
		case failed:
			total.errors++
		case step.verb == query && strings.HasSuffix(want, "\n"):
			total.empty++
		}
	}
	total.schemas++
	for _, db := range cached.handles {
		total.add(db)
	}
}

// transcript leaves out the SELECTs other than the last one and its repeats.
func transcript(schema []statement, steps []step) string {
	var b strings.Builder
	for _, st := range schema {
		fmt.Fprintln(&b, st.text)
	}
	for _, s := range steps {
		if !strings.HasPrefix(s.text, "SELECT") || s.text == steps[len(steps)-1].text || strings.Contains(s.text, "set_config") {
			fmt.Fprintln(&b, s)
		}
	}
	return b.String()
}
