package invalidate

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/internal/clock"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestAWriteInvalidatesWhatItTouchesAsSoonAsItIsOpen(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		one, two, other := fill(t, reader, item, row1), fill(t, reader, item, row2), fill(t, reader, shop)
		w := open(t, writer, Tagged, item, row1)
		if valid(t, reader, one) {
			t.Error("an entry is valid while a write to its row is open")
		}
		w.Close()
		again := fill(t, reader, item, row1)
		if valid(t, reader, one) {
			t.Error("an entry from before the write is valid after it")
		}
		if !valid(t, reader, again) || !valid(t, reader, two) || !valid(t, reader, other) {
			t.Error("the write invalidated an entry that it did not touch")
		}
	})
}

func TestAResultReadDuringAWriteNeverBecomesValid(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		w := open(t, writer, Tagged, item, row1)
		leased(t, reader, item)
		stamp, access := reader.Stamp(t.Context(), []Tag{item}, nil, reader.Generation())
		var during Dependencies
		if access != Granted || !reader.Track(&during, stamp, []Tag{item}, []Tag{item, row1}) {
			t.Fatalf("no stamp: %v", access)
		}
		w.Close()
		fill(t, reader, item, row1)
		if valid(t, reader, &during) {
			t.Error("it is valid after the close")
		}
	})
}

func TestWideWritesInvalidateEveryTable(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		for _, extent := range []Extent{AllRows, Schema} {
			p, generation := fill(t, reader, shop), reader.Generation()
			w := open(t, writer, extent, item)
			if valid(t, reader, p) {
				t.Errorf("extent %d left another table's entry valid", extent)
			}
			if _, access := reader.Stamp(t.Context(), []Tag{shop}, nil, reader.Generation()); access == Granted {
				t.Errorf("extent %d lets results be stored while it is open", extent)
			}
			w.Close()
			fill(t, reader, shop)
			if moved := reader.Generation() != generation; valid(t, reader, p) || moved != (extent == Schema) {
				t.Errorf("after extent %d: valid %v, new generation %v", extent, reader.Valid(p), moved)
			}
		}
	})
}

func TestAWriteThatMeetsDDLInvalidatesEveryTable(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		blocked := func() bool {
			leased(t, reader, shop)
			_, access := reader.Stamp(t.Context(), []Tag{shop}, nil, reader.Generation())
			return access != Granted
		}
		planned := writer.Generation()
		w := open(t, writer, Tagged, item, row1)
		open(t, reader, Schema, shop).Close()
		if !blocked() {
			t.Error("a write that was open across DDL leaves other tables cached")
		}
		w.Close()

		p := fill(t, reader, shop)
		w, err := writer.Open(t.Context(), Change{Extent: Tagged, Tables: []Tag{item}, Tags: []Tag{row1}, Generation: planned})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if valid(t, reader, p) {
			t.Error("a write planned before DDL leaves other tables cached")
		}
	})
}

func TestAnAbandonedWriteStaysOpen(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		open(t, writer, Tagged, item, item).Abandon()
		open(t, writer, Tagged, shop, shop).Close()
		fill(t, reader, shop)
		leased(t, reader, item)
		if _, access := reader.Stamp(t.Context(), []Tag{item}, nil, reader.Generation()); access != Writing {
			t.Errorf("access is %v", access)
		}
	})
}

func TestTagStateIsBoundedAndForgettingIsSafe(t *testing.T) {
	tracker := New(t.Context(), Config{})
	defer tracker.Close()
	written, quiet := fill(t, tracker, item, row1), fill(t, tracker, shop)
	open(t, tracker, Tagged, item, row1).Close()
	for n := range uint64(3 * rememberedTags / MaxTags) {
		tags := make([]Tag, MaxTags)
		for i := range tags {
			tags[i] = item.Part(binary.BigEndian.AppendUint64(nil, n*MaxTags+uint64(i)))
		}
		open(t, tracker, Tagged, item, tags...).Close()
	}
	if held := len(tracker.view.recent) + len(tracker.view.older); held > 2*rememberedTags {
		t.Errorf("%d tags are remembered", held)
	}
	if valid(t, tracker, written) || !valid(t, tracker, quiet) {
		t.Errorf("written row valid: %v; quiet table valid: %v", tracker.Valid(written), tracker.Valid(quiet))
	}
}

func TestManyTagsWidenToTheTable(t *testing.T) {
	var c Change
	for n := range uint64(100_000) {
		c.Add(&Change{Extent: Tagged, Tables: []Tag{item}, Tags: []Tag{item.Part(binary.BigEndian.AppendUint64(nil, n))}})
	}
	if c.Extent != Tagged || len(c.Tags) > MaxTags || !slices.Contains(c.Tags, item) {
		t.Errorf("extent %d, %d tags", c.Extent, len(c.Tags))
	}
}

func TestALateProcessChecksEntriesOlderThanTheLog(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	first := s.tracker()
	busy := Table("", "s", "busy")
	written, quiet := fill(t, first, item, row1), fill(t, first, shop)
	open(t, first, Tagged, item, row1).Close()
	held := open(t, first, Tagged, Table("", "s", "held"), Table("", "s", "held"))
	defer held.Close()

	first.mu.Lock()
	for range 5000 {
		first.writes.closes = append(first.writes.closes, record{id: writeID{process: 1}, extent: Tagged, tags: []Tag{busy}})
	}
	done := first.join().done
	first.mu.Unlock()
	<-done

	late := s.tracker()
	for p, want := range map[*Dependencies]bool{written: false, quiet: true} {
		var copied Dependencies
		late.Track(&copied, Stamp{Epoch: p.epoch ^ first.process, Position: p.stamped.position}, p.tables, p.tags)
		if got := valid(t, late, &copied); got != want {
			t.Errorf("valid is %v, want %v", got, want)
		}
	}
	if _, access := late.Stamp(t.Context(), held.change.Tables, nil, late.Generation()); access != Writing {
		t.Errorf("a write that opened before the log's oldest record gives access %v", access)
	}
	if fields := s.client.HLen(t.Context(), s.key).Val(); fields > 4200 || s.client.TTL(t.Context(), s.key).Val() <= 0 {
		t.Errorf("the log has %d fields or no expiry", fields)
	}
}

func TestAnOpenOutlivesTheLossOfTheLog(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	reader, writer := s.tracker(), s.tracker()
	before := fill(t, reader, shop)
	w := open(t, writer, Tagged, item, item)
	defer w.Close()
	s.client.Del(t.Context(), s.key)

	eventually(t, "the reader has a new epoch", func() bool { return !valid(t, reader, before) })
	leased(t, reader, item)
	if _, access := reader.Stamp(t.Context(), []Tag{item}, nil, reader.Generation()); access == Granted {
		t.Error("the new log does not have the open write")
	}
}

func TestAnotherReleasesRecordInvalidatesEverything(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	reader := s.tracker()
	p := fill(t, reader, shop)
	foreign := (&record{id: writeID{1, 1}, extent: Tagged, tags: []Tag{item}}).encode()
	foreign[0] = recordVersion + 1
	args := (&redisLog{}).arguments(&request{process: 1, records: []record{{id: writeID{1, 1}}}})
	args[len(args)-1] = append(foreign, "more"...)
	if err := exchangeScript.Run(t.Context(), s.client, []string{s.key}, args...).Err(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the entry is invalid", func() bool { return !valid(t, reader, p) })
}

func TestAnotherLayoutOfTheLogMeansTheFence(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	s.client.HSet(t.Context(), s.key, "v", "2")
	tracker := s.tracker()
	defer open(t, tracker, Tagged, item, item).Close()
	if !s.locks.raised("") || tracker.Lease(t.Context(), []Tag{shop}, clock.Now()) != Unavailable {
		t.Error("the write is not behind the fence, or reads are cached")
	}
}

func TestFormatVersion1(t *testing.T) {
	r := record{id: writeID{1, 2}, open: true, extent: Tagged, tags: []Tag{Table("db", "public", "item").Part([]byte("part"))}}
	const want = "01010000000000000001000000000000000201002e8f4a6d9288f167"
	if got := hex.EncodeToString(r.encode()); got != want {
		t.Errorf("a record or a tag has changed, so recordVersion must too:\n got %s\nwant %s", got, want)
	}
}

func TestOnlyTheOwnerCachesWithoutRedis(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		s := localSite(t)
		owner, other := s.tracker(), s.tracker()
		p := fill(t, owner, item)
		if other.Lease(t.Context(), []Tag{item}, clock.Now()) != Unavailable {
			t.Error("a second process caches")
		}
		defer open(t, other, Tagged, item, item).Close()
		if owner.Lease(t.Context(), p.tables, clock.Now()) == Granted && owner.Valid(p) {
			t.Error("the owner serves an entry while another process writes")
		}
	})
}

func TestWithoutRedisAWriteToAnotherSchemaRaisesItsFence(t *testing.T) {
	inFakeTime(t, func(t *testing.T) {
		s := localSite(t)
		tracker := s.tracker()
		w, err := tracker.Open(t.Context(), Change{Extent: AllRows, OtherSchemas: []string{"other"}})
		if err != nil {
			t.Fatal(err)
		}
		defer w.Close()
		if !s.locks.raised("other") || s.locks.raised("") {
			t.Error("the wrong fence is up")
		}
	})
}

func TestAnUnreadTableGetsAStandingOpenUntilItIsRead(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	reader, writer := s.tracker(), s.tracker()
	eventually(t, "a write relies on a standing open", func() bool {
		w := open(t, writer, Tagged, item, row1)
		defer w.Close()
		return w.coveredBy != nil
	})
	leased(t, reader, shop)
	if access := reader.Lease(t.Context(), []Tag{item}, clock.Now()); access == Granted {
		if _, access = reader.Stamp(t.Context(), []Tag{item}, nil, reader.Generation()); access == Granted {
			t.Error("the table can be cached under a standing open")
		}
	}
	fill(t, reader, item, row1)
}

func TestWhenCachingATablePays(t *testing.T) {
	const query, wait = 100 * time.Microsecond, 2 * time.Millisecond
	now := clock.Now()
	for name, c := range map[string]struct {
		load tableLoad
		want bool
	}{
		"few writes":                   {tableLoad{writes: 3, overhead: wait}, true},
		"unread":                       {tableLoad{writes: 20, overhead: query}, false},
		"read a hundred times as much": {tableLoad{writes: 500, reads: 50_000, backToBack: 1, overhead: wait, readHere: now, readElsewhere: now}, true},
		"half writes":                  {tableLoad{writes: 500, reads: 500, overhead: query, readHere: now}, false},
		"steady writer beside readers": {tableLoad{writes: 60, backToBack: 0.6, overhead: wait, readElsewhere: now}, true},
		"waiting writer":               {tableLoad{writes: 90, backToBack: 1, overhead: wait, readElsewhere: now}, false},
	} {
		if got := c.load.cachingPays(now, query); got != c.want {
			t.Errorf("%s: pays is %v", name, got)
		}
	}
}

func TestAnAbandonedWriteEndsWithItsDatabase(t *testing.T) {
	eachLog(t, func(t *testing.T, reader, writer *Tracker) {
		open(t, writer, Tagged, item, item).Abandon()
		writer.DatabaseReplaced()
		fill(t, reader, item)
	})
}

func TestNoWriteReliesOnAStandingOpenThatIsNotConfirmed(t *testing.T) {
	t.Parallel()
	writer := redisSite(t).tracker()
	eventually(t, "a write can rely on a standing open", func() bool {
		open(t, writer, Tagged, item, row1).Close()
		writer.mu.Lock()
		defer writer.mu.Unlock()
		c := Change{Extent: Tagged, Tables: []Tag{item}, Generation: writer.Generation()}
		if writer.useStandingOpens(c, writer.logClock.sent+shortGrace) != nil {
			t.Fatal("a write relies on a standing open although a new log could be past its grace")
		}
		w := writer.useStandingOpens(c, clock.Now())
		if w != nil {
			writer.finish(w)
		}
		return w != nil
	})
}

func TestAnOwnWriteCountsHereOnlyWhileItRuns(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	writer, other := s.tracker(), s.tracker()
	tables, tags := []Tag{item}, []Tag{item, row1}
	track := func(tracker *Tracker, stamp Stamp) *Dependencies {
		p := &Dependencies{}
		tracker.Track(p, stamp, tables, tags)
		return p
	}
	before := fill(t, writer, item, row1)
	w := open(t, writer, Tagged, item, row1)
	during, _ := writer.Stamp(t.Context(), tables, nil, writer.Generation())

	// Holding the mutex keeps the close from coming back.
	writer.mu.Lock()
	writer.finish(w)
	after, _ := writer.view.stamp(tables, writer.Generation())
	here, theirs := track(writer, after), track(writer, Stamp{Epoch: after.Epoch, Position: after.Position})
	got := [...]bool{writer.Valid(before), writer.Valid(track(writer, during)), writer.Valid(here), writer.Valid(theirs)}
	writer.mu.Unlock()
	if got != [...]bool{false, false, true, false} {
		t.Fatalf("entries from before, during and after the write, and another process's from after, are valid: %v", got)
	}

	shared, ok := writer.SharedStamp(t.Context(), here)
	if !ok || !writer.Valid(here) || writer.Valid(theirs) {
		t.Errorf("once the close is logged: shared %v, own entry valid %v, the other's %v", ok, writer.Valid(here), writer.Valid(theirs))
	}
	eventually(t, "another process accepts the shared stamp", func() bool { return valid(t, other, track(other, shared)) })
	if valid(t, other, here) {
		t.Error("another tracker goes by this one's versions")
	}
}

func TestAProcessThatFellBehindTheLogKeepsOnlyUntouchedEntries(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	reader, busy := s.tracker(), Table("", "s", "busy")
	written, quiet := fill(t, reader, item, row1), fill(t, reader, shop)
	changes := slices.Repeat([]Change{{Extent: Tagged, Tags: []Tag{busy}}}, 5000)
	changes[0].Tags = []Tag{row1}
	if err := NewAppender(s.client, s.key).Append(t.Context(), changes...); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the written row is invalid", func() bool { return !valid(t, reader, written) })
	if !valid(t, reader, quiet) {
		t.Error("a quiet table's entry is invalid")
	}
}

func TestAWritableReplicaDoesNotHoldTheLog(t *testing.T) {
	t.Parallel()
	s := localSite(t)
	s.client, s.key = redis.NewClient(&redis.Options{Addr: testenv.StartRedis(t).Addr}), "log"
	t.Cleanup(func() { _ = s.client.Close() })
	// Port 0 leads nowhere, and a replica that has not reached its primary is a replica all the same.
	for _, command := range [][]any{{"CONFIG", "SET", "replica-read-only", "no"}, {"REPLICAOF", "127.0.0.1", 0}} {
		if err := s.client.Do(t.Context(), command...).Err(); err != nil {
			t.Fatal(err)
		}
	}
	defer open(t, s.tracker(), Tagged, item, item).Close()
	if !s.locks.raised("") {
		t.Error("the write is not behind the fence")
	}
}

func TestLayoutVersion1(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	const tag = Tag(7) << (64 - slotBits)
	_, err := (&redisLog{client: s.client, keys: []string{s.key}, database: "db"}).exchange(t.Context(), &request{
		process: 1, register: true, leaseSlots: []slot{7},
		records: []record{{id: writeID{1, 1}, extent: Tagged, tags: []Tag{tag}}, {id: writeID{1, 2}, open: true, extent: Schema}},
	})
	got := slices.Sorted(slices.Values(s.client.HKeys(t.Context(), s.key).Val()))
	want := []string{"l7", "m", "o" + string(pack(nil, []uint64{1, 2})), "pdb", "r1", "r2", "t4097", "t7", "v"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("the log's fields have changed, so its version must too: %q, %v", got, err)
	}
}

func TestAnOwnCloseInvalidatesWhatWasAcceptedWhileItsOpenWasLost(t *testing.T) {
	const me = 1
	tracker, tags := &Tracker{process: me, view: newView(me)}, []Tag{item, row1}
	logged := func(position uint64, open bool) {
		r := record{id: writeID{me, 1}, open: open, extent: Tagged, tags: tags[1:], position: position}
		tracker.view.apply(&reply{head: Stamp{Epoch: 1, Position: position}, records: []record{r}}, true)
	}
	logged(1, true)
	tracker.view.beginOwnWrite(tags[1:])
	logged(2, false) // Another process takes it to have expired.
	tracker.view.endOwnWrite(tags[1:])
	var shared Dependencies
	if !tracker.Track(&shared, Stamp{Epoch: 1, Position: 2}, tags[:1], tags) || !tracker.Valid(&shared) {
		t.Fatal("the entry is not accepted, so the test shows nothing")
	}
	logged(3, false)
	if tracker.Valid(&shared) {
		t.Error("it outlives the close")
	}
}

func TestAnInvalidationThatIsCutShortStillCountsHere(t *testing.T) {
	t.Parallel()
	tracker := redisSite(t).tracker()
	p := fill(t, tracker, item)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	err := tracker.Invalidate(ctx, Change{Extent: Tagged, Tables: p.tables, Tags: p.tables, Generation: tracker.Generation()})
	if err == nil || valid(t, tracker, p) {
		t.Errorf("after the error %v, valid is %v", err, tracker.Valid(p))
	}
}

func TestAnOpenThatWasLostAndSentAgainIsNotTrustedEither(t *testing.T) {
	t.Parallel()
	s := redisSite(t)
	writer := s.tracker()
	p := fill(t, writer, item, row1)
	w := open(t, writer, Tagged, item, row1)
	// Another process takes it to have expired.
	expiry := request{process: 1, records: []record{w.record(false)}}
	testenv.Must((&redisLog{client: s.client, keys: []string{s.key}}).exchange(t.Context(), &expiry))
	writer.CatchUp(t.Context())
	writer.CatchUp(t.Context())

	writer.mu.Lock()
	writer.finish(w)
	// This stands for a shared entry that is accepted now, had the second open still been on its way.
	p.validAt.Store(writer.view.version)
	writer.mu.Unlock()
	writer.CatchUp(t.Context())
	if writer.Valid(p) {
		t.Error("it outlives the close")
	}
}

// The helpers that other tests use wait for a lease, and so would pass over one that lapses now and then.
func TestEveryReadOfAnUnwrittenRowHits(t *testing.T) {
	// Reads come within one lease, within one watch, and after the watch would have run out unless it was kept up.
	for _, pause := range []time.Duration{2 * time.Millisecond, 300 * time.Millisecond, 3 * watchPeriod} {
		inFakeTime(t, func(t *testing.T) {
			tracker := localSite(t).tracker()
			entry := fill(t, tracker, item, row1)
			for start := clock.Now(); clock.Now()-start < 10*watchPeriod; time.Sleep(pause) {
				if access := tracker.Lease(t.Context(), entry.tables, clock.Now()); access != Granted || !tracker.Valid(entry) {
					t.Fatalf("with reads %v apart, the one after %v did not hit: access %v", pause, clock.Now()-start, access)
				}
				open(t, tracker, Tagged, item, row2).Close()
			}
		})
	}
}
