package follow

import (
	"log/slog"
	"testing"

	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachedsql/cachedsql/invalidate"
)

func TestBinlogEventsThatAreNotUnderstoodInvalidateEverything(t *testing.T) {
	for name, c := range map[string]struct {
		header replication.EventHeader
		event  replication.Event
		want   invalidate.Extent
	}{
		"a new type":            {replication.EventHeader{EventType: 99}, &replication.GenericEvent{}, invalidate.Schema},
		"rows left undecoded":   {replication.EventHeader{EventType: replication.WRITE_ROWS_EVENTv2}, &replication.GenericEvent{}, invalidate.Schema},
		"rows of a new type":    {replication.EventHeader{EventType: 99}, &replication.RowsEvent{}, invalidate.Schema},
		"an incident":           {replication.EventHeader{EventType: replication.INCIDENT_EVENT}, &replication.GenericEvent{}, invalidate.Schema},
		"a commit":              {replication.EventHeader{EventType: replication.XID_EVENT}, &replication.XIDEvent{}, invalidate.Nothing},
		"a new, ignorable type": {replication.EventHeader{EventType: 99, Flags: replication.LOG_EVENT_IGNORABLE_F}, &replication.GenericEvent{}, invalidate.Nothing},
	} {
		b := &binlog{follower: &follower{}, tags: &tagger{}}
		b.follower.Logger = slog.New(slog.DiscardHandler)
		var got invalidate.Change
		err := b.handle(t.Context(), &replication.BinlogEvent{Header: &c.header, Event: c.event}, func(_ txID, change invalidate.Change) { got = change })
		if err != nil || got.Extent != c.want {
			t.Errorf("%s: reach %v, error %v; want %v", name, got.Extent, err, c.want)
		}
	}
}

func TestSnapshotsAreReadStrictlyAndAcrossAWrapAround(t *testing.T) {
	visible, err := visibleIn("4294967294:4294967298:4294967294,4294967297")
	if err != nil {
		t.Fatal(err)
	}
	for id, want := range map[uint64]bool{4294967293: true, 4294967294: false, 4294967295: true, 0: true, 1: false, 2: false} {
		if visible(txID{number: id}) != want {
			t.Errorf("transaction %d: want visible to be %t", id, want)
		}
	}
	for _, malformed := range []string{"", "5", "5:x:"} {
		if _, err := visibleIn(malformed); err == nil {
			t.Errorf("%q was accepted", malformed)
		}
	}
}
