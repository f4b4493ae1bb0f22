package cachedsql

import (
	"bytes"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/DATA-DOG/go-sqlmock"
)

const names = "SELECT name FROM item"

func stats(db *sql.DB) Stats {
	cache, _ := From(db)
	return cache.Stats()
}

func TestQueryRowStoresTheWholeResult(t *testing.T) {
	db, mock := mocked(t, Options{})
	mock.ExpectQuery(names).WillReturnRows(column([]byte("a"), []byte("b"))).RowsWillBeClosed()
	var first string
	if err := db.QueryRow(names).Scan(&first); err != nil || first != "a" {
		t.Fatal(first, err)
	}
	expect(t.Context(), t, db, "a,b", names)
	if s := stats(db); s.Hits != 1 || s.MemoryHits != 1 || s.Misses != 1 || s.Bypasses != 0 || s.Entries != 1 {
		t.Errorf("%+v", s)
	}
}

type vandal struct{}

func (vandal) Scan(src any) error {
	clear(src.([]byte))
	return nil
}

func TestCallersCannotDamageAnEntry(t *testing.T) {
	db, mock := mocked(t, Options{})
	mock.ExpectQuery(names).WillReturnRows(column([]byte("a"), []byte("b")))
	for range 3 {
		rows, err := db.Query(names)
		if err != nil {
			t.Fatal(err)
		}
		columns, _ := rows.Columns()
		if columns[0] != "name" {
			t.Fatalf("the column is now %q", columns[0])
		}
		columns[0] = "changed"
		var raw sql.RawBytes
		if !rows.Next() || rows.Scan(&raw) != nil {
			t.Fatal(rows.Err())
		}
		clear(raw)
		if !rows.Next() || rows.Scan(vandal{}) != nil || rows.Close() != nil {
			t.Fatal(rows.Err())
		}
		expect(t.Context(), t, db, "a,b", names)
	}
}

func TestFailedResultsAreReplayedAndNotStored(t *testing.T) {
	db, mock := mocked(t, Options{})
	broken := errors.New("broken")
	mock.ExpectQuery(names).WillReturnError(broken)
	mock.ExpectQuery(names).WillReturnRows(column("a", "b").RowError(1, broken))
	mock.ExpectQuery(names).WillReturnRows(column("a", "b").RowError(1, broken))
	mock.ExpectQuery(names).WillReturnRows(column("a", "b").CloseError(broken))
	mock.ExpectQuery(names).WillReturnRows(column("a", "c"))

	for _, want := range []string{"", "a"} {
		if got, err := read(t.Context(), db, names); got != want || err != broken { //nolint:errorlint // Identity is the point.
			t.Fatalf("got %q, %v; want %q and the driver's own error", got, err, want)
		}
	}
	for range 2 {
		if err := db.QueryRow(names).Scan(new(string)); !errors.Is(err, broken) {
			t.Fatalf("an error after the first row came out as %v", err)
		}
	}
	expect(t.Context(), t, db, "a,c", names)
	expect(t.Context(), t, db, "a,c", names)
}

func TestLargeResultsStreamAndAreNotStored(t *testing.T) {
	db, mock := mocked(t, Options{MaxResultBytes: 1000})
	var values []driver.Value
	var want []string
	for i := range 100 {
		want = append(want, fmt.Sprintf("%0100d", i))
		values = append(values, []byte(want[i]))
	}
	for range 2 {
		mock.ExpectQuery(names).WillReturnRows(column(values...)).RowsWillBeClosed()
		expect(t.Context(), t, db, strings.Join(want, ","), names)
	}
	if s := stats(db); s.Entries != 0 {
		t.Errorf("%d entries", s.Entries)
	}
}

func TestWhatIsCached(t *testing.T) {
	plain := context.Background()
	for name, c := range map[string]struct {
		opts   Options
		ctx    context.Context
		query  string
		bypass string
	}{
		"auto":            {Options{}, plain, names, ""},
		"off":             {Options{Mode: ModeOff}, WithTTL(plain, time.Hour), names, "cache off"},
		"unhinted":        {Options{Mode: ModeHinted}, plain, names, "no hint"},
		"context hint":    {Options{Mode: ModeHinted}, WithTTL(plain, time.Hour), names, ""},
		"comment hint":    {Options{Mode: ModeHinted}, plain, "/*@CACHE-TTL   1h*/" + names, ""},
		"context off":     {Options{}, WithTTL(WithoutCache(plain), time.Hour), names, "hint"},
		"comment off":     {Options{}, WithTTL(plain, time.Hour), names + " -- @cache-off", "hint"},
		"malformed":       {Options{}, plain, names + " -- @cache-ttl soon", "malformed hint"},
		"few enough rows": {Options{}, WithMaxRows(plain, 2), names, ""},
		"allowed":         {Options{Allow: []string{"MAIN.Item"}}, plain, names, ""},
		"not allowed":     {Options{Allow: []string{"item"}}, plain, names + ", shop", "table list"},
		"denied":          {Options{Deny: []string{"shop"}}, plain, names + ", shop", "table list"},
	} {
		t.Run(name, func(t *testing.T) {
			db, mock := mocked(t, c.opts)
			mock.ExpectQuery(c.query).WillReturnRows(column("a", "b"))
			if c.bypass != "" {
				mock.ExpectQuery(c.query).WillReturnRows(column("a", "b"))
			}
			expect(c.ctx, t, db, "a,b", c.query)
			expect(c.ctx, t, db, "a,b", c.query)
			if s := stats(db); c.bypass != "" && s.BypassReasons[c.bypass] != 2 {
				t.Errorf("reasons are %v", s.BypassReasons)
			}
		})
	}
}

func TestTooManyRowsAreNotStored(t *testing.T) {
	db, mock := mocked(t, Options{})
	for range 2 {
		mock.ExpectQuery(names).WillReturnRows(column("a", "b", "c"))
		expect(WithMaxRows(t.Context(), 1), t, db, "a,b,c", names)
	}
}

func TestAMalformedHintIsLoggedOnceWithoutValues(t *testing.T) {
	var log bytes.Buffer
	db, mock := mocked(t, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	for _, secret := range []string{"hunter2", "hunter3"} {
		query := names + " WHERE name = '" + secret + "' -- @cache-tll 3"
		mock.ExpectQuery(query).WillReturnRows(column("a"))
		expect(t.Context(), t, db, "a", query)
	}
	if got := log.String(); strings.Count(got, "malformed hint") != 1 || strings.Contains(got, "hunter") {
		t.Errorf("the log is %s", got)
	}
}

func TestEntriesEndWithTheirTTL(t *testing.T) {
	db, mock := mocked(t, Options{TTL: time.Hour})
	mock.ExpectQuery(names).WillReturnRows(column("a"))
	mock.ExpectQuery(names).WillReturnRows(column("b"))
	mock.ExpectQuery(names).WillReturnRows(column("c"))
	expect(t.Context(), t, db, "a", names)
	expect(t.Context(), t, db, "a", names)
	expect(WithTTL(t.Context(), time.Nanosecond), t, db, "b", names)
	expect(t.Context(), t, db, "c", names)
}

func TestScopesAndArgumentsKeepEntriesApart(t *testing.T) {
	db, mock := mocked(t, Options{})
	const query = names + " WHERE name IN (?, ?)"
	at := time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)
	calls := [][]any{
		{"a", "bc"}, {"ab", "c"}, {[]byte("a"), "bc"}, {nil, 1}, {"", 1}, {[]byte{}, 1}, {[]byte(nil), 1}, {0, 1}, {0.0, 1},
		{false, 1}, {at, 1}, {at.In(time.FixedZone("", 3600)), 1}, {sql.Named("x", 1), 1}, {sql.Named("y", 1), 1}, {1, 1},
	}
	for pass := range 2 {
		for _, scope := range []string{"", "tenant 1", "tenant 2"} {
			for i, args := range calls {
				want := fmt.Sprint(scope, i)
				if pass == 0 {
					mock.ExpectQuery(query).WillReturnRows(column(want))
				}
				expect(WithScope(t.Context(), scope), t, db, want, query, args...)
			}
		}
	}
}

func TestAClockArgumentIsNotCached(t *testing.T) {
	db, mock := mocked(t, Options{})
	const query = names + " WHERE name = ?"
	for _, arg := range []any{"now", "now", []byte("now"), []byte("now")} {
		mock.ExpectQuery(query).WillReturnRows(column("a"))
		expect(t.Context(), t, db, "a", query, arg)
	}
}

func TestWritesVoidEntriesEvenIfTheyFail(t *testing.T) {
	db, mock := mocked(t, Options{})
	const update = "UPDATE item SET name = 1"
	refused := errors.New("refused")
	for i, outcome := range []error{nil, refused} {
		mock.ExpectQuery(names).WillReturnRows(column(i))
		expect(t.Context(), t, db, fmt.Sprint(i), names)
		expect(t.Context(), t, db, fmt.Sprint(i), names)
		mock.ExpectExec(update).WillReturnResult(sqlmock.NewResult(7, 1)).WillReturnError(outcome)
		if _, err := db.Exec(update); err != outcome { //nolint:errorlint // Identity is the point.
			t.Fatal(err)
		}
	}

	// Nobody knows when a write whose reply was lost will show.
	mock.ExpectExec(update).WillReturnError(errLost)
	if _, err := db.Exec(update); !errors.Is(err, errLost) {
		t.Fatal(err)
	}
	for _, want := range []string{"before", "after"} {
		mock.ExpectQuery(names).WillReturnRows(column(want))
		expect(t.Context(), t, db, want, names)
	}
}
