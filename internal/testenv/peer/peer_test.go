package peer

import (
	"reflect"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { Main(m) }

func TestPeerReportsWhatALocalHandleSees(t *testing.T) {
	d := testenv.SQLite(t).NewDatabase(t)
	local, remote := NewSession(d.Open(t)), Start(t, d.Plain, d.DSN)
	for _, c := range []Command{
		{SQL: "SELECT ?, ?, ?, x'', 1.5", Args: []any{int64(1), "a", nil}},
		{SQL: "SELECT 1 WHERE false", Prepared: true},
		{SQL: "SELECT 1 UNION SELECT 2", Op: First},
		{SQL: "SELECT * FROM missing"},
	} {
		want, got := local.Do(c), remote.Do(c)
		if !reflect.DeepEqual(got, want) || reflect.DeepEqual(got, Result{}) {
			t.Errorf("%s:\n got %+v\nwant %+v", c.SQL, got, want)
		}
	}
}

func TestValuesThatPrintAlikeAreToldApart(t *testing.T) {
	now := time.Now().Round(0)
	seen := map[Value]bool{}
	for _, cell := range []any{
		nil, "<nil>", []byte(nil), []byte{}, "", int64(1), uint64(1), float32(1), float64(1),
		now, now.UTC(), now.In(time.FixedZone("UTC", 0)),
	} {
		v := describeValue(cell)
		if seen[v] {
			t.Errorf("%#v is described like an earlier value: %v", cell, v)
		}
		seen[v] = true
	}
}

func TestFrozenPeerAnswersLateAndKilledPeerLosesItsTransaction(t *testing.T) {
	d := testenv.SQLite(t).NewDatabase(t)
	d.Exec(t, "CREATE TABLE t (n INT)")
	p := Start(t, d.Plain, d.DSN)
	p.Do(Command{Op: Begin, Conn: "a"})

	p.Freeze()
	answer := make(chan Result)
	go func() { answer <- p.Do(Command{Op: Exec, Conn: "a", SQL: "INSERT INTO t VALUES (1)"}) }()
	p.Thaw()
	if r := <-answer; r.Affected != "1" {
		t.Fatalf("after thawing: %+v", r)
	}

	p.Kill()
	if r := p.Do(Command{Op: Commit, Conn: "a"}); r.Err == "" {
		t.Error("a killed peer committed")
	}
	if r := Start(t, d.Plain, d.DSN).Query("SELECT COUNT(*) FROM t"); r.Scalar() != "0" {
		t.Errorf("after the kill: %+v", r)
	}
}
