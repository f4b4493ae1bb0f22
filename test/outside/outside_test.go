package outside

import (
	dbsql "database/sql"
	"fmt"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/test/peer"
)

var scenarios = map[string]func(*testing.T, *testenv.Server){
	"update shows":               func(t *testing.T, s *testenv.Server) { updateShows(newStage(t, s, false)) },
	"update shows with Redis":    func(t *testing.T, s *testenv.Server) { updateShows(newStage(t, s, true)) },
	"own writes keep row tags":   ownWritesKeepRowTags,
	"one process polls":          oneProcessPolls,
	"change outlives its poller": changeOutlivesItsPoller,
	"lost board voids":           lostBoardVoids,
	"DDL shows":                  ddlShows,
	"new trigger is heeded":      newTriggerIsHeeded,
	"idle and off send nothing":  idleAndOffSendNothing,
}

// The second update follows the first at once on the same connection: within the same second of UPDATE_TIME, or
// soon enough that PostgreSQL holds its counts back for as long as it ever does.
func updateShows(st *stage) {
	db, console := st.open(st.user), st.admin.Open(st)
	if err := db.Ping(); err != nil {
		st.Fatal(err)
	}
	st.exec(console, "UPDATE item SET price = 101 WHERE id = 1")
	st.warm(db, price, "101")
	limit := 3 * time.Second
	if st.admin.Family == sql.PostgreSQL {
		limit = 15 * time.Second
	}
	for _, want := range []string{"102", "103"} {
		st.exec(console, "UPDATE item SET price = "+want+" WHERE id = 1")
		took := st.shows(db, price, want)
		if st.Logf("shown after %v", took.Round(time.Millisecond)); *strict && took > limit {
			st.Errorf("the limit is %v", limit)
		}
	}
	const count = "SELECT COUNT(*) FROM item"
	st.warm(db, count, "3")
	st.admin.Exec(st, "TRUNCATE TABLE item")
	st.shows(db, count, "0")
}

func ownWritesKeepRowTags(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, true)
	st.admin.Exec(t,
		"CREATE TABLE part (id INT PRIMARY KEY, item_id INT, FOREIGN KEY (item_id) REFERENCES item (id) ON DELETE CASCADE)",
		"INSERT INTO part VALUES (1, 3), (2, 2)")
	const parts = "SELECT COUNT(*) FROM part"
	db := st.open(st.admin)
	st.warm(db, otherPrice, "200")
	st.warm(db, parts, "2")
	st.polled(db)

	// A writer's exit makes PostgreSQL publish its counts. Reads that find Redis slow are bypasses, but a fence
	// that went unwatched on a busy machine voids all, hence the further attempts.
	for attempt := range 3 {
		st.warm(db, otherPrice, "200")
		writer := peer.Start(t, st.admin.Cached, st.admin.With(st.params...))
		for _, statement := range []string{fmt.Sprint("UPDATE item SET price = ", attempt, " WHERE id = 1"), "DELETE FROM item WHERE id = 3"} {
			if result := writer.Exec(statement); result.Err != "" {
				t.Fatal(result.Err)
			}
		}
		st.warm(db, parts, "1")
		misses := cachetest.Stats(db).Misses
		st.warm(db, otherPrice, "200")
		lost := cachetest.Stats(db).Misses - misses
		writer.Close()

		st.polled(db)
		misses = cachetest.Stats(db).Misses
		st.warm(db, otherPrice, "200")
		st.warm(db, parts, "1")
		st.warm(db, price, fmt.Sprint(attempt))
		if lost += cachetest.Stats(db).Misses - misses; lost == 1 {
			return
		}
	}
	t.Error("entries of other rows were lost each time")
}

// polls counts the reads of marks that have gone through a proxy.
func polls(p *testenv.Proxy) int {
	return p.Count("pg_stat_get_tuples_updated") + p.Count("CREATE_TIME")
}

func oneProcessPolls(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, true)
	proxies := []*testenv.Proxy{testenv.NewProxy(t, s.Addr), testenv.NewProxy(t, s.Addr)}
	handles := []*dbsql.DB{st.open(st.user.At(proxies[0].Addr)), st.open(st.user.At(proxies[1].Addr))}
	st.warm(handles[0], price, "100")
	st.warm(handles[1], price, "100")
	st.polled(handles[0])

	// Only the first handle has ever read the probe, and a stall can hand the turn over.
	poller := -1
	st.eventually("polls by one handle alone", func() bool {
		first, second := polls(proxies[0]), polls(proxies[1])
		st.polled(handles[0])
		first, second = polls(proxies[0])-first, polls(proxies[1])-second
		if poller = 0; second > 0 {
			poller = 1
		}
		return (first == 0) != (second == 0)
	})

	survivor := handles[1-poller]
	st.warm(survivor, price, "100")
	proxies[poller].Cut()
	st.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	st.shows(survivor, price, "101")
}

func changeOutlivesItsPoller(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, true)
	// This keeps the fence watched, and so the shared entry valid, while nobody polls.
	st.warm(st.open(st.user, "cache_no_polling=true"), otherPrice, "200")
	first := st.open(st.user)
	st.warm(first, price, "100")
	st.polled(first)
	st.warm(first, price, "100")
	if err := first.Close(); err != nil {
		t.Fatal(err)
	}
	st.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	st.shows(st.open(st.user), price, "101")
}

func lostBoardVoids(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, true)
	db, client := st.open(st.user), testenv.Redis(t).Client(t)
	st.warm(db, price, "100")
	st.polled(db)
	st.warm(db, price, "100")
	keys := client.Keys(t.Context(), st.admin.Name+":poll:*").Val()
	if len(keys) != 1 || client.TTL(t.Context(), keys[0]).Val() <= 0 {
		t.Fatalf("want one key that expires, got %v", keys)
	}
	st.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	client.Set(t.Context(), keys[0], "not a hash", time.Hour)
	st.shows(db, price, "101")
}

func ddlShows(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, false)
	st.admin.Exec(t, "CREATE VIEW dear AS SELECT id FROM item WHERE price > 250")
	revoke := "REVOKE SELECT ON item FROM "
	if s.Family == sql.MySQL {
		st.admin.Exec(t, "GRANT SHOW VIEW ON "+st.admin.Name+".* TO "+st.user.User)
		revoke = "REVOKE SELECT ON " + st.admin.Name + ".* FROM "
	}
	const dear = "SELECT COUNT(*) FROM dear"
	db := st.open(st.user)
	db.SetMaxIdleConns(0) // MySQL applies a new grant to new connections only.
	st.warm(db, dear, "1")
	st.polled(db)
	st.warm(db, dear, "1")
	st.admin.Exec(t, "CREATE OR REPLACE VIEW dear AS SELECT id FROM item WHERE price > 150")
	st.shows(db, dear, "2")
	st.warm(db, price, "100")
	st.admin.Exec(t, revoke+st.user.User)
	st.eventually("the lost privilege", func() bool {
		got, _ := read(db, price)
		return got == "error"
	})
}

// The application writes both tables all the time, so only the trigger's definition can give it away.
func newTriggerIsHeeded(t *testing.T, s *testenv.Server) {
	st := newStage(t, s, false)
	db := st.open(st.admin)
	write := func() {
		st.exec(db, "UPDATE probe SET n = n + 1 WHERE id = 1")
		st.exec(db, "UPDATE item SET price = price + 1 WHERE id = 2")
	}
	write()
	st.warm(db, price, "100")
	const body = "UPDATE item SET price = 7 WHERE id = 1"
	if s.Family == sql.MySQL {
		st.admin.Exec(t, "CREATE TRIGGER cut AFTER UPDATE ON probe FOR EACH ROW "+body)
	} else {
		st.admin.Exec(t, "CREATE RULE cut AS ON UPDATE TO probe DO ALSO "+body)
	}
	took := st.eventually("the trigger's write", func() bool {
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
	st := newStage(t, s, true)
	idle, off := testenv.NewProxy(t, s.Addr), testenv.NewProxy(t, s.Addr)
	st.warm(st.open(st.user.At(off.Addr), "cache_no_polling=true"), price, "100")
	st.warm(st.open(st.user.At(idle.Addr)), "SELECT /* @cache-ttl 1 */ price FROM item WHERE id = 2", "200")
	clock := st.open(st.admin)
	st.polled(clock)
	before := polls(idle)
	st.polled(clock)
	if after := polls(idle); before == 0 || after != before || polls(off) != 0 {
		t.Errorf("the idle handle went from %d polls to %d, and the one without polling made %d", before, after, polls(off))
	}
}

func TestSQLiteShowsOutsideChangesAtTheNextRead(t *testing.T) {
	st := newStage(t, testenv.SQLite(t), false)
	db := st.open(st.admin)
	st.warm(db, price, "100")
	st.admin.Exec(t, "UPDATE item SET price = 101 WHERE id = 1")
	st.warm(db, price, "101")
	st.admin.Exec(t, "DROP TABLE item", "CREATE VIEW item AS SELECT id, n AS price FROM probe")
	st.warm(db, price, "0")
	st.exec(db, "UPDATE probe SET n = 5")
	st.warm(db, price, "5")
}
