package outside

import (
	dbsql "database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

var scenarios = map[string]func(*testing.T, *testenv.Server){
	"update becomes visible":            func(t *testing.T, s *testenv.Server) { updateBecomesVisible(newFixture(t, s, false)) },
	"update becomes visible with Redis": func(t *testing.T, s *testenv.Server) { updateBecomesVisible(newFixture(t, s, true)) },
	"own writes keep row tags":          ownWritesKeepRowTags,
	"one process polls":                 oneProcessPolls,
	"change outlives its poller":        changeOutlivesItsPoller,
	"lost poll state invalidates":       lostPollStateInvalidates,
	"DDL becomes visible":               ddlBecomesVisible,
	"new trigger is heeded":             newTriggerIsHeeded,
	"idle and off send nothing":         idleAndOffSendNothing,
}

// The second update follows the first at once on the same connection: within the same second of UPDATE_TIME, or
// soon enough that PostgreSQL holds its counts back for as long as it ever does.
func updateBecomesVisible(fx *fixture) {
	db, console := fx.open(fx.user), fx.admin.Open(fx)
	if err := db.Ping(); err != nil {
		fx.Fatal(err)
	}
	fx.exec(console, "UPDATE item SET price = 101 WHERE id = 1")
	fx.warm(db, price, "101")
	limit := 3 * time.Second
	if fx.admin.Family == sql.PostgreSQL {
		limit = 15 * time.Second
	}
	for _, want := range []string{"102", "103"} {
		fx.exec(console, "UPDATE item SET price = "+want+" WHERE id = 1")
		took := fx.awaitValue(db, price, want)
		fx.Logf("visible after %v", took.Round(time.Millisecond))
		if *strict && took > limit {
			fx.Errorf("the limit is %v", limit)
		}
	}
	const count = "SELECT COUNT(*) FROM item"
	fx.warm(db, count, "3")
	fx.admin.Exec(fx, "TRUNCATE TABLE item")
	fx.awaitValue(db, count, "0")
}

func ownWritesKeepRowTags(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, true)
	fx.admin.Exec(t,
		"CREATE TABLE part (id INT PRIMARY KEY, item_id INT, FOREIGN KEY (item_id) REFERENCES item (id) ON DELETE CASCADE)",
		"INSERT INTO part VALUES (1, 3), (2, 2)")
	const parts = "SELECT COUNT(*) FROM part"
	savings := testenv.NewSavings(t)
	db := fx.open(fx.admin)
	savings.Faults = func() uint64 { return cachetest.Stats(db).Faults }
	fx.warm(db, otherPrice, "200")
	fx.warm(db, parts, "2")
	fx.polled(db)

	// A writer's exit makes PostgreSQL publish its counts.
	savings.Check(1, func(round int) string {
		fx.warm(db, otherPrice, "200")
		writer := peer.Start(t, fx.admin.Cached, fx.admin.With(fx.params...))
		for _, statement := range []string{fmt.Sprint("UPDATE item SET price = ", round, " WHERE id = 1"), "DELETE FROM item WHERE id = 3"} {
			if result := writer.Exec(statement); result.Err != "" {
				t.Fatal(result.Err)
			}
		}
		fx.warm(db, parts, "1")
		misses := cachetest.Stats(db).Misses
		fx.warm(db, otherPrice, "200")
		lost := cachetest.Stats(db).Misses - misses
		writer.Close()

		fx.polled(db)
		misses = cachetest.Stats(db).Misses
		fx.warm(db, otherPrice, "200")
		fx.warm(db, parts, "1")
		fx.warm(db, price, fmt.Sprint(round))
		lost += cachetest.Stats(db).Misses - misses
		if lost != 1 {
			return fmt.Sprintf("%d entries were lost, want only that of the updated row", lost)
		}
		return ""
	})
}

// polls counts the reads of statistics that have gone through a proxy.
func polls(p *testenv.Proxy) int {
	return p.Count("pg_stat_get_tuples_updated") + p.Count("CREATE_TIME")
}

func oneProcessPolls(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, true)
	proxies := []*testenv.Proxy{testenv.NewProxy(t, s.Addr), testenv.NewProxy(t, s.Addr)}
	handles := []*dbsql.DB{fx.open(fx.user.At(proxies[0].Addr)), fx.open(fx.user.At(proxies[1].Addr))}
	fx.warm(handles[0], price, "100")
	fx.warm(handles[1], price, "100")
	fx.polled(handles[0])

	// Only the first handle has ever read the probe, and a stall can hand the turn over.
	poller := -1
	fx.eventually("polls by one handle alone", func() bool {
		first, second := polls(proxies[0]), polls(proxies[1])
		fx.polled(handles[0])
		first, second = polls(proxies[0])-first, polls(proxies[1])-second
		poller = 0
		if second > 0 {
			poller = 1
		}
		return (first == 0) != (second == 0)
	})

	survivor := handles[1-poller]
	fx.warm(survivor, price, "100")
	proxies[poller].Cut()
	fx.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	fx.awaitValue(survivor, price, "101")
}

func changeOutlivesItsPoller(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, true)
	// This keeps the fence watched, and so the shared entry valid, while nobody polls.
	fx.warm(fx.open(fx.user, "cache_no_polling=true"), otherPrice, "200")
	first := fx.open(fx.user)
	fx.warm(first, price, "100")
	fx.polled(first)
	fx.warm(first, price, "100")
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	fx.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	fx.awaitValue(fx.open(fx.user), price, "101")
}

func lostPollStateInvalidates(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, true)
	db, client := fx.open(fx.user), testenv.Redis(t).Client(t)
	fx.warm(db, price, "100")
	fx.polled(db)
	fx.warm(db, price, "100")
	keys := client.Keys(t.Context(), fx.admin.Name+":poll:*").Val()
	if len(keys) != 1 || client.TTL(t.Context(), keys[0]).Val() <= 0 {
		t.Fatalf("want one key that expires, got %v", keys)
	}
	fx.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	client.Set(t.Context(), keys[0], "not a hash", time.Hour)
	fx.awaitValue(db, price, "101")
}

func ddlBecomesVisible(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, false)
	fx.admin.Exec(t, "CREATE VIEW dear AS SELECT id FROM item WHERE price > 250")
	revoke := "REVOKE SELECT ON item FROM "
	if s.Family == sql.MySQL {
		fx.admin.Exec(t, "GRANT SHOW VIEW ON "+fx.admin.Name+".* TO "+fx.user.User)
		revoke = "REVOKE SELECT ON " + fx.admin.Name + ".* FROM "
	}
	const dear = "SELECT COUNT(*) FROM dear"
	db := fx.open(fx.user)
	db.SetMaxIdleConns(0) // MySQL applies a new grant to new connections only.
	fx.warm(db, dear, "1")
	fx.polled(db)
	fx.warm(db, dear, "1")
	fx.admin.Exec(t, "CREATE OR REPLACE VIEW dear AS SELECT id FROM item WHERE price > 150")
	fx.awaitValue(db, dear, "2")
	fx.warm(db, price, "100")
	fx.admin.Exec(t, revoke+fx.user.User)
	fx.eventually("the lost privilege", func() bool {
		got, _ := read(db, price)
		return got == "error"
	})
}

// The application writes both tables all the time, so only the trigger's definition can give it away.
func newTriggerIsHeeded(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, false)
	db := fx.open(fx.admin)
	write := func() {
		fx.exec(db, "UPDATE probe SET n = n + 1 WHERE id = 1")
		fx.exec(db, "UPDATE item SET price = price + 1 WHERE id = 2")
	}
	write()
	fx.warm(db, price, "100")
	const body = "UPDATE item SET price = 7 WHERE id = 1"
	if s.Family == sql.MySQL {
		fx.admin.Exec(t, "CREATE TRIGGER cut AFTER UPDATE ON probe FOR EACH ROW "+body)
	} else {
		fx.admin.Exec(t, "CREATE RULE cut AS ON UPDATE TO probe DO ALSO "+body)
	}
	took := fx.eventually("the trigger's write", func() bool {
		write()
		time.Sleep(200 * time.Millisecond) // Faster writes would stop the caching of the table.
		got, _ := read(db, price)
		return got == "7"
	})
	if *strict && took > 6*time.Second {
		t.Errorf("it took %v", took)
	}
}

func idleAndOffSendNothing(t *testing.T, s *testenv.Server) {
	fx := newFixture(t, s, true)
	idle, off := testenv.NewProxy(t, s.Addr), testenv.NewProxy(t, s.Addr)
	fx.warm(fx.open(fx.user.At(off.Addr), "cache_no_polling=true"), price, "100")
	fx.warm(fx.open(fx.user.At(idle.Addr)), "SELECT /* @cache-ttl 1 */ price FROM item WHERE id = 2", "200")
	clock := fx.open(fx.admin)
	fx.polled(clock)
	before := polls(idle)
	fx.polled(clock)
	if after := polls(idle); before == 0 || after != before || polls(off) != 0 {
		t.Errorf("the idle handle went from %d polls to %d, and the one without polling made %d", before, after, polls(off))
	}
}

func TestSQLiteShowsOutsideChangesAtTheNextRead(t *testing.T) {
	fx := newFixture(t, testenv.SQLite(t), false)
	db := fx.open(fx.admin)
	fx.warm(db, price, "100")
	fx.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	fx.warm(db, price, "101")
	fx.admin.Exec(t, "DROP TABLE item", "CREATE VIEW item AS SELECT id, n AS price FROM probe")
	fx.warm(db, price, "0")
	fx.exec(db, "UPDATE probe SET n = 5")
	fx.warm(db, price, "5")
}
