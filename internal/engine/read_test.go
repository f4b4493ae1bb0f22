package engine

import (
	"database/sql/driver"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/usage"
	"github.com/cachedsql/cachedsql/invalidate"
)

var eventually = testenv.Within(10 * time.Second)

func TestAHitDialsNothingAndSendsNothing(t *testing.T) {
	e, server := newEngine(t)
	connect(t, e).wantMiss(readItem, 0)
	server.expect(t, readItem)
	dials := server.dials
	connect(t, e).wantHit(readItem, 0)
	server.expect(t)
	if server.dials != dials {
		t.Errorf("%d more dials", server.dials-dials)
	}
}

func TestAResultThatAWriteOvertakesIsNotStored(t *testing.T) {
	e, server := newEngine(t)
	reader, writer := connect(t, e), connect(t, e)
	server.midQuery = func() { writer.exec(writeItem, server.commit) }
	reader.wantMiss(readItem, 0)
	server.midQuery = nil
	reader.wantMiss(readItem, 1)
	reader.wantHit(readItem, 1)
}

func TestATruncatedResultIsNotStored(t *testing.T) {
	e, _ := newEngine(t, func(c *Config) { c.MaxResultBytes = 1 })
	c := connect(t, e)
	c.wantMiss(readItem, 0)
	c.wantMiss(readItem, 0)
}

func TestCallersThatMissTogetherSendOneQuery(t *testing.T) {
	e, server := newEngine(t)
	const callers = 8
	var started, done sync.WaitGroup
	started.Add(callers)
	server.midQuery = started.Wait
	for range callers {
		c := connect(t, e)
		done.Go(func() {
			started.Done()
			if n, _ := c.get(t.Context(), Request{Text: readItem}); n != 0 {
				t.Errorf("got %d", n)
			}
		})
	}
	done.Wait()
	server.expect(t, readItem)
}

func TestAStaleHitIsReloadedOnAnotherConnection(t *testing.T) {
	e, server := newEngine(t)
	c := connect(t, e)
	stale := WithHints(t.Context(), Hints{Stale: time.Hour})
	c.want(stale, readItem, 0, false)
	c.exec(writeItem, server.commit)
	c.want(stale, readItem, 0, true)
	eventually(t, "the entry is replaced", func() bool {
		n, _ := c.get(stale, Request{Text: readItem})
		return n == 1
	})
	c.wantHit(readItem, 1)
	server.expect(t, readItem, writeItem, readItem)
}

func TestVerifyFindsAnOutsideWrite(t *testing.T) {
	e, server := newEngine(t, func(c *Config) { c.Verify = 1 })
	c := connect(t, e)
	c.wantMiss(readItem, 0)
	c.wantMiss(readItem, 0)
	server.commit()
	c.wantMiss(readItem, 1)
	if counts := c.lastStatement.usage.Tally().Counts; counts[usage.Verified] != 2 || counts[usage.Difference] != 1 {
		t.Errorf("the counts are %v", counts)
	}
}

func TestTheServerRunsAHitBeforeItIsAskedAboutIt(t *testing.T) {
	const query, foundRows = readItem + " WHERE n = ?", "SELECT FOUND_ROWS()"
	e, server := newEngine(t)
	c := connect(t, e)
	buffer := []byte("a")
	req := Request{Text: query, Args: []driver.NamedValue{{Ordinal: 1, Value: buffer}}}
	c.get(t.Context(), req)
	if _, hit := c.get(t.Context(), req); !hit {
		t.Fatal("no hit")
	}
	buffer[0] = 'b'
	c.must(c.Reset(t.Context()))
	c.wantMiss(foundRows, 0)
	c.wantMiss(foundRows, 0)
	server.expect(t, query+" [a]", query+" [a]", foundRows, foundRows)
}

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
	e, _ := newEngine(t)
	db := connect(t, e).session.db
	for hash, dated := range []bool{false, true} {
		tags := []invalidate.Tag{invalidate.Table("", "", "item")}
		l := lookup{engine: e, db: db, shape: new(usage.Shape), now: clock.Now(), key: entryKey{hash: uint64(hash)}, tables: tags, ttl: time.Hour}
		if _, reason := l.findElsewhere(t.Context()); reason != bypass.None {
			t.Fatal(reason)
		}
		if dated {
			tags = append(tags, deps.Today)
		}
		l.store(clock.Now(), &codec.Result{}, tags)
		l.release(false)
		// On the stroke of a quarter hour nothing dated is kept at all.
		if found := l.fromMemory(); (found != nil && found.lifetime() > 15*time.Minute) == dated {
			t.Errorf("dated %t: got %+v", dated, found)
		}
	}
}

func TestKeptStatementsAndShapesAreBounded(t *testing.T) {
	e, _ := newEngine(t)
	s := connect(t, e).session
	padding := strings.Repeat(" ", 2000)
	for i := range 10_000 {
		e.statementFor(s, fmt.Sprint("SELECT c", i, " FROM item", padding))
	}
	if held, shapes := e.statements.Bytes(), len(e.shapes.List()); held > statementBytes*5/4 || shapes > usage.MostShapes+1 {
		t.Errorf("%d bytes of statements, %d shapes", held, shapes)
	}
}
