package observe

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func (a *app) statement(shape string) cachedsql.StatementStats {
	all := a.StatementStats()
	if i := slices.IndexFunc(all, func(s cachedsql.StatementStats) bool { return s.Shape == shape }); i >= 0 {
		return all[i]
	}
	return cachedsql.StatementStats{}
}

func TestStatsGoByShapeAndTableAndBlameTheWrite(t *testing.T) {
	t.Parallel()
	a := open(t, shop(t, testenv.SQLite(t)))
	const reprice, purge = "UPDATE item SET price = ? WHERE id = ?", "DELETE FROM item WHERE price > ?"
	for _, query := range []string{
		"SELECT price FROM item WHERE id = 1", "SELECT price FROM item WHERE id = 1", "SELECT price FROM item WHERE id = 2",
		"UPDATE item SET price = 5 WHERE id = 1", "INSERT INTO item VALUES (9, 9, 9, 'z')",
		"SELECT price FROM item WHERE id = 1", "SELECT price FROM item WHERE id = 2",
		"DELETE FROM item WHERE price > 1000", "SELECT price FROM item WHERE id = 2",
		"SELECT random() FROM visit", "CREATE TABLE more (n INT)",
	} {
		a.run(query)
	}

	read := a.statement(price)
	if read.MemoryHits != 2 || read.Misses != 4 || read.Voided != 2 || read.VoidedBy[reprice] != 1 || read.VoidedBy[purge] != 1 || read.Saved <= 0 {
		t.Errorf("the read has %+v", read)
	}
	total, tables := a.Stats(), a.TableStats()
	if total.Calls() != 11 || total.Writes != 4 || total.TableWrites != 1 || total.WideWrites != 1 || total.Saved != read.Saved || total.WriteWait <= 0 {
		t.Errorf("the total is %+v", total)
	}
	if tables["main.item"].Calls() != 9 || tables["main.visit"].BypassReasons["volatile function"] != 1 {
		t.Errorf("the tables have %+v", tables)
	}
}

func TestHitsCountByTierAndAnotherProcessIsNotBlamedOnUs(t *testing.T) {
	t.Parallel()
	d, redis := shop(t, testenv.PostgreSQL(t)), testenv.OnRedis(t)
	one, two := open(t, d, redis...), open(t, d, redis...)
	const passes = 3
	two.savings.Faults = func() uint64 { return one.Stats().Faults + two.Stats().Faults }
	two.hit(price, 100)
	var sharedHits uint64
	two.savings.Check(passes, func(round int) string {
		one.hit(price, 100+round)
		if _, e := two.run(price, 100+round); e.Outcome != cachedsql.SharedHit {
			return fmt.Sprintf("the other process's entry gave %+v", e)
		}
		sharedHits++
		return ""
	})
	if s := two.Stats(); s.SharedHits != sharedHits || s.Saved <= 0 {
		t.Errorf("after %d shared hits, got %+v", sharedHits, s)
	}
	two.savings.Check(1, func(int) string {
		two.hit(price, 1)
		one.run("UPDATE item SET price = price + 1 WHERE id = 1")
		// While the write is still open in this process's view of the log, a read may be a bypass.
		two.hit(price, 1)
		if two.Stats().Voided == 0 {
			return "no miss was put down to the write"
		}
		return ""
	})
	if s := two.statement(price); s.VoidedBy[""] != s.Voided {
		t.Errorf("got %+v", s)
	}
}

func TestNoValueReachesStatsEventsOrLogs(t *testing.T) {
	each(t, func(t *testing.T, d *testenv.Database) {
		a := open(t, d, "cache_verify=1")
		const secret = "SELECT price FROM item /* hunter2 */ WHERE name IN ('hunter2', ?) AND shelf <> -31337 AND price <> 3.1337e9"
		queries := []string{secret, "/* @cache-ttl hunter2 */" + secret, "UPDATE item SET name = 'hunter2' WHERE name = ?"}
		switch d.Plain {
		case "mysql":
			queries = append(queries, `SELECT 1 FROM item WHERE name IN ("hunter2", _utf8mb4'hunter2', 0x31337a, ?) # hunter2`)
		case "pgx":
			queries = append(queries, `SELECT 1 FROM item WHERE name IN ($x$hunter2$x$, E'hunter2\n', U&'hunter2', ?) -- hunter2`)
		}
		var told []any
		for _, query := range queries {
			_, e := a.run(query, "hunter2")
			told = append(told, e)
		}
		_, e := a.run("CREATE TABLE more (word VARCHAR(9) DEFAULT 'hunter2')")
		eventually(t, "a difference is logged", func() bool {
			a.hit(secret, "hunter2")
			d.Exec(t, "UPDATE item SET name = 'hunter2', price = price + 31337000")
			a.run(secret, "hunter2")
			return a.Stats().Differences > 0 || d.Plain == "sqlite"
		})

		all := fmt.Sprintf("%+v %+v %+v %+v %+v %s", told, e, a.Stats(), a.StatementStats(), a.TableStats(), a.log.String())
		if strings.Contains(all, "hunter2") || strings.Contains(all, "31337") || strings.Contains(all, "3.1337") || !strings.Contains(a.log.String(), "name IN (?)") {
			t.Errorf("got %s", all)
		}
	})
}
