package history

import (
	"errors"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

func TestMain(m *testing.M) { peer.Main(m) }

func TestCheckTellsLegalHistoriesFromIllegal(t *testing.T) {
	const unknown = 0
	write := func(from, to time.Duration, rows rowSet, value int64) operation {
		return operation{Write: true, Rows: rows, Values: state{}.with(rows, value), Call: from, Return: to}
	}
	read := func(from, to time.Duration, values ...int64) operation {
		op := operation{Rows: 1<<len(values) - 1, Call: from, Return: to}
		copy(op.Values[:], values)
		return op
	}
	for name, c := range map[string]struct {
		ops  []operation
		want error
	}{
		"old value during a write":   {[]operation{write(1, 4, 1, 7), read(2, 3, 0), read(5, 6, 7)}, nil},
		"old value after a write":    {[]operation{write(1, 2, 1, 7), read(3, 4, 0)}, errNotLinearizable},
		"old value after the new":    {[]operation{write(1, 9, 1, 7), read(2, 3, 7), read(4, 5, 0)}, errNotLinearizable},
		"half a transaction":         {[]operation{write(1, 9, 3, 7), read(2, 3, 7, 0)}, errNotLinearizable},
		"a value never committed":    {[]operation{read(1, 2, 7)}, errNotLinearizable},
		"unknown write never lands":  {[]operation{write(1, unknown, 1, 7), read(8, 9, 0)}, nil},
		"unknown write lands late":   {[]operation{write(1, unknown, 1, 7), write(2, 3, 1, 8), read(4, 5, 8), read(6, 7, 7)}, nil},
		"unknown write is undone":    {[]operation{write(1, unknown, 1, 7), read(2, 3, 7), read(4, 5, 0)}, errNotLinearizable},
		"unknown write lands before": {[]operation{read(1, 2, 7), write(3, unknown, 1, 7)}, errNotLinearizable},
	} {
		if err := check(c.ops); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}

func TestPlainDatabaseIsLinearizableWhenAWriterIsKilled(t *testing.T) {
	d := testenv.PostgreSQL(t).NewDatabase(t)
	writer := func(name string) Process {
		return Process{Name: name, Driver: d.Plain, DSN: d.DSN, Role: Writer, WritePause: time.Millisecond}
	}
	run := Start(t, d, writer("victim"), writer("survivor"), Observer(d))
	run.Await("the victim has written", func(r Report) bool { return r["victim"].Writes >= 50 && r["observer"].Reads > 0 })
	run.Peer("victim").Kill()
	before := run.Report()["survivor"].Writes
	run.Await("the survivor has written on", func(r Report) bool { return r["survivor"].Writes >= before+50 })
	for name, s := range run.FinishWithoutFailures() {
		if s.Hits > 0 {
			t.Errorf("%s: %d hits", name, s.Hits)
		}
	}
}
