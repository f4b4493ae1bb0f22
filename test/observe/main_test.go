// Package observe checks, on real servers, what the cache tells of itself: explanations, events, statistics,
// status and verification.
package observe

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

func TestMain(m *testing.M) { peer.Main(m) }

const price = "SELECT price FROM item WHERE id = ?"

func shop(t *testing.T, s *testenv.Server) *testenv.Database {
	t.Helper()
	d := s.NewDatabase(t)
	d.Exec(t, "CREATE TABLE item (id INTEGER PRIMARY KEY, shelf INTEGER, price INTEGER, name VARCHAR(40))",
		"INSERT INTO item VALUES (1, 7, 100, 'a'), (2, 7, 200, 'b'), (3, 8, 200, 'c'), (4, 8, 300, 'd')",
		"CREATE TABLE visit (n INTEGER)")
	return d
}

// eachServer leaves out SQLite, and each has it too.
func eachServer(t *testing.T, f func(*testing.T, *testenv.Database)) {
	t.Parallel()
	testenv.Both(t, func(t *testing.T, s *testenv.Server) { t.Parallel(); f(t, shop(t, s)) })
}

func each(t *testing.T, f func(*testing.T, *testenv.Database)) {
	eachServer(t, f)
	t.Run("sqlite", func(t *testing.T) { t.Parallel(); f(t, shop(t, testenv.SQLite(t))) })
}

// An app is a cached handle with its log. It does not poll, so outside writes go unnoticed.
type app struct {
	*cachedsql.Cache
	t       *testing.T
	d       *testenv.Database
	db      *sql.DB
	log     testenv.Log
	savings *testenv.Savings
}

func open(t *testing.T, d *testenv.Database, params ...string) *app {
	t.Helper()
	a := &app{t: t, d: d, savings: testenv.NewSavings(t)}
	a.db, a.Cache = cachetest.Open(t, d.Cached, d.With(params...), cachedsql.Options{NoPolling: true, Logger: a.log.Logger()})
	a.savings.Faults = func() uint64 { return a.Stats().Faults }
	return a
}

// run returns the rows of a statement as text, and the one event that it must cause.
func (a *app) run(query string, args ...any) (string, cachedsql.Event) {
	a.t.Helper()
	var events []cachedsql.Event
	ctx := cachedsql.WithObserver(a.t.Context(), func(e cachedsql.Event) { events = append(events, e) })
	text, err := rowsOf(ctx, a.db, a.d.Rebind(query), args...)
	if err != nil || len(events) != 1 {
		a.t.Fatalf("%s: %v, with the events %v", query, err, events)
	}
	return text, events[0]
}

func rowsOf(ctx context.Context, db *sql.DB, query string, args ...any) (string, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	var all []string
	for rows.Next() {
		cells := make([]any, len(testenv.Must(rows.Columns())))
		for i := range cells {
			cells[i] = new(string)
		}
		if err := rows.Scan(cells...); err != nil {
			return "", err
		}
		for _, cell := range cells {
			all = append(all, *cell.(*string))
		}
	}
	return strings.Join(all, " "), rows.Err()
}

// hit repeats a query until it is a hit, and returns its rows.
func (a *app) hit(query string, args ...any) (rows string) {
	a.t.Helper()
	eventually(a.t, fmt.Sprintf("%s is a hit", query), func() bool {
		var e cachedsql.Event
		rows, e = a.run(query, args...)
		return e.Outcome <= cachedsql.SharedHit
	})
	return rows
}

var eventually = testenv.Within(40 * time.Second)
