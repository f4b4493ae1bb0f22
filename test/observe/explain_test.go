package observe

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func (a *app) explain(ctx context.Context, query string, args ...any) *cachedsql.Explanation {
	a.t.Helper()
	return testenv.Must(a.Explain(ctx, a.d.Rebind(query), args...))
}

func TestExplainAgreesWithWhatHappensAndRunsNothing(t *testing.T) {
	each(t, func(t *testing.T, d *testenv.Database) {
		a := open(t, d, "cache_deny=visit")
		for query, reason := range map[string]string{
			price:                                    "",
			"/* @cache-off */ " + price:              "hint",
			"/* @cache-ttl soon */ " + price:         "malformed hint",
			"SELECT 1 WHERE 1 = ?":                   "no table",
			"SELECT n FROM visit WHERE n = ?":        "table list",
			price + " AND CURRENT_DATE IS NOT NULL":  "clock",
			"UPDATE item SET price = 0 WHERE id = ?": "write",
		} {
			before := a.Stats().Calls()
			x := a.explain(t.Context(), query, 4)
			if x.Reason != reason || x.Cached != (reason == "") || x.Cached != (x.Why == "") || a.Stats().Calls() != before {
				t.Errorf("%s: want %q, got %+v", query, reason, x)
			}
			switch reason {
			case "":
				a.hit(query, 4)
			case "write":
				if got := testenv.Must(rowsOf(t.Context(), d.Open(t), d.Rebind(price), 4)); got != "300" {
					t.Errorf("the write ran: the price is %s", got)
				}
			default:
				if _, e := a.run(query, 4); e != (cachedsql.Event{Outcome: cachedsql.Bypass, Reason: reason, Shape: x.Shape}) || len(x.Advice) == 0 {
					t.Errorf("%s: the event is %+v and the advice %q", query, e, x.Advice)
				}
			}
		}

		if x := a.explain(t.Context(), "/* @cache-ttl 5 */ "+price, 1); x.TTL != 5*time.Second {
			t.Errorf("with a hint the TTL is %v", x.TTL)
		}
		if x := a.explain(cachedsql.WithoutCache(t.Context()), price, 1); x.Cached {
			t.Error("the context's hint is ignored")
		}
		if _, err := a.Explain(t.Context(), "SELECT price FROM item", make(chan int)); err == nil && d.Plain != "pgx" {
			t.Error("a channel passes for an argument")
		}
	})
}

func TestExplainNamesTagsAndSaysHowToNarrowThem(t *testing.T) {
	each(t, func(t *testing.T, d *testenv.Database) {
		d.Exec(t, "CREATE TABLE stock (shop INTEGER, item INTEGER, n INTEGER, PRIMARY KEY (shop, item))",
			"CREATE VIEW cheap AS SELECT id FROM item WHERE price < 150")
		a := open(t, d)
		for query, want := range map[string][]string{
			"SELECT price FROM item WHERE id IN (1, 2)":        {"item: the row with id = 1 changes", "id = 2", "price is updated by a statement that names no key"},
			"SELECT n FROM stock WHERE shop = 1 AND item = 2":  {"the row with shop = 1 and item = 2 changes", "not known beforehand, if the query did not find"},
			"SELECT id, name FROM item WHERE shelf = 7":        {"a row that the query returned changes", "to have shelf = 7"},
			"SELECT max(price) FROM item":                      {"price is updated in any row", "any row is deleted", "Every INSERT into item"},
			"SELECT n FROM visit":                              {"visit: any row changes", "no primary key"},
			"SELECT id FROM cheap":                             {"item: any row changes", "through a view"},
			"WITH x AS (SELECT id FROM item) SELECT id FROM x": {"item: any row changes", "without WITH"},
			"UPDATE item SET shelf = 9 WHERE id = 3":           {"the row with id = 3 changes", "to have shelf = 9", "shelf is updated in any row"},
			"INSERT INTO stock VALUES (1, 2, 3), (4, 5, 6)":    {"shop = 4 and item = 5", "to have n = 3", "any row is inserted"},
			"DELETE FROM item WHERE price > 5":                 {"item: every result that reads the table", "WHERE key = ?"},
			price:                                              {"an argument for each placeholder"},
			"DROP TABLE visit":                                 {"and so may the schema"},
			"INSERT INTO nowhere VALUES (1)":                   {"any row of any table", "catalog lacks"},
		} {
			x := a.explain(t.Context(), query)
			unnamed := slices.ContainsFunc(append(x.DependsOn, x.Invalidates...), func(tag cachedsql.Tag) bool { return tag.Table == "" && tag.Grain != "database" })
			if unnamed || slices.ContainsFunc(want, func(text string) bool { return !strings.Contains(x.String(), text) }) {
				t.Errorf("%s: want %q in:\n%s", query, want, x)
			}
		}
	})
}

func TestExplainNamesTheGrantThatIsMissing(t *testing.T) {
	t.Parallel()
	d := shop(t, testenv.MariaDB(t))
	d.Exec(t, "CREATE VIEW cheap AS SELECT id FROM item WHERE price < 150")
	a := open(t, d.NewUser(t))
	for range 2 { // The log has it only once.
		if x := a.explain(t.Context(), "SELECT id FROM cheap"); x.Cached || len(x.Invalidates) != 1 || !strings.Contains(x.Advice[0], "grant SHOW VIEW") {
			t.Errorf("got %s", x)
		}
	}
}
