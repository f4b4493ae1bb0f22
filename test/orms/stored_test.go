package orms

import (
	dbsql "database/sql"
	"errors"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/jmoiron/sqlx"
	"github.com/pressly/goose/v3"
	"gorm.io/gorm"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

// The tests here fill two databases alike: one through a recipe of the manual, and one through the library's own way
// of opening. Comparing two readers of one database would not show a recipe that stores something else.

type event struct {
	ID   int64
	At   time.Time
	Note string
	Data []byte
}

// A client is a library on an open database.
type client struct {
	db     *dbsql.DB
	cache  *cachedsql.Cache // needed only where cachedsql.From cannot find it
	insert func(event) error
	list   func() ([]event, error)
}

type opener func(*testing.T, *testenv.Database) client

// A recipe is a way of opening from the manual, with the way that it replaces.
type recipe struct {
	cached, plain opener
	only          func(sql.Family) bool // nil for every database
	barePath      bool                  // whether the library opens SQLite usably from a path alone
}

const (
	insertEvent = "INSERT INTO events (id, at, note, data) VALUES (?, ?, ?, ?)"
	listEvents  = "SELECT id, at, note, data FROM events ORDER BY id"
)

var recipes = map[string]recipe{
	"GORM by name": {barePath: true, plain: gormsOwn, cached: func(t *testing.T, d *testenv.Database) client {
		return gormClient(t, testenv.Must(gormByName(d.Family, cachedDSN(t, d), gormConfig())))
	}},
	"GORM on a handle": {barePath: true, plain: gormsOwn, cached: func(t *testing.T, d *testenv.Database) client {
		return gormClient(t, mustGORM(t, d.Family, openCached(t, withGORMDefaults(d))))
	}},
	"GORM with a time zone": {
		only:  func(f sql.Family) bool { return f == sql.PostgreSQL },
		plain: func(t *testing.T, d *testenv.Database) client { return gormsOwn(t, inTokyo(d)) },
		cached: func(t *testing.T, d *testenv.Database) client {
			db := testenv.Must(openInZone(inTokyo(d).DSN, testenv.Must(time.LoadLocation("Asia/Tokyo")), cachedsql.Options{}))
			return gormClient(t, mustGORM(t, d.Family, db))
		},
	},
	"sqlx": {
		plain:  func(_ *testing.T, d *testenv.Database) client { return sqlxClient(sqlx.MustOpen(d.Plain, d.DSN)) },
		cached: func(t *testing.T, d *testenv.Database) client { return sqlxClient(sqlxOn(openCached(t, d), d.Plain)) },
	},
	"bun": {
		plain:  func(t *testing.T, d *testenv.Database) client { return bunClient(t, d, d.Open(t)) },
		cached: func(t *testing.T, d *testenv.Database) client { return bunClient(t, d, openCached(t, d)) },
	},
	"sqlc and goose": {
		plain: func(_ *testing.T, d *testenv.Database) client {
			return sqlClient(d, testenv.Must(goose.OpenDBWithDriver(d.Plain, d.DSN)))
		},
		cached: func(t *testing.T, d *testenv.Database) client { return sqlClient(d, openCached(t, d)) },
	},
	"otelsql above": {plain: otelsqlsOwn, cached: func(t *testing.T, d *testenv.Database) client {
		db, cache := traceAbove(testenv.Must(cachetest.NewConnector(d.Cached, cachedDSN(t, d), cachedsql.Options{})))
		c := sqlClient(d, db)
		c.cache = cache
		return c
	}},
	"otelsql below": {
		only:  func(f sql.Family) bool { return f != sql.SQLite },
		plain: otelsqlsOwn,
		cached: func(t *testing.T, d *testenv.Database) client {
			traced := testenv.Must(tracedConnector(d.Open(t).Driver(), d.DSN))
			caching := d.OpenCached(t).Driver().(*cachedsql.Driver)
			return sqlClient(d, dbsql.OpenDB(testenv.Must(caching.Wrap(traced, cachedsql.Options{}))))
		},
	},
}

func openCached(t *testing.T, d *testenv.Database) *dbsql.DB {
	return testenv.Must(dbsql.Open(d.Cached, cachedDSN(t, d)))
}

func inTokyo(d *testenv.Database) *testenv.Database {
	changed := *d
	changed.DSN = d.With("TimeZone=Asia/Tokyo")
	return &changed
}

func gormsOwn(t *testing.T, d *testenv.Database) client {
	return gormClient(t, testenv.Must(plainGORM(d.Family, d.DSN, gormConfig())))
}

func otelsqlsOwn(_ *testing.T, d *testenv.Database) client {
	return sqlClient(d, testenv.Must(otelsql.Open(d.Plain, d.DSN)))
}

func gormClient(t *testing.T, g *gorm.DB) client {
	return client{
		db:     handleOf(t, g),
		insert: func(e event) error { return g.Create(&e).Error },
		list: func() (events []event, err error) {
			err = g.Order("id").Find(&events).Error
			return events, err
		},
	}
}

func sqlxClient(db *sqlx.DB) client {
	return client{
		db: db.DB,
		insert: func(e event) error {
			_, err := db.NamedExec("INSERT INTO events (id, at, note, data) VALUES (:id, :at, :note, :data)", e)
			return err
		},
		list: func() (events []event, err error) {
			err = db.Select(&events, listEvents)
			return events, err
		},
	}
}

func bunClient(t *testing.T, d *testenv.Database, db *dbsql.DB) client {
	b := bunOn(d.Family, db)
	return client{
		db: db,
		insert: func(e event) error {
			_, err := b.NewInsert().Model(&e).Exec(t.Context())
			return err
		},
		list: func() (events []event, err error) {
			err = b.NewSelect().Model(&events).Order("id").Scan(t.Context())
			return events, err
		},
	}
}

// sqlClient uses database/sql directly, as sqlc's code and goose's migrations do.
func sqlClient(d *testenv.Database, db *dbsql.DB) client {
	c := sqlxClient(sqlx.NewDb(db, d.Plain))
	c.insert = func(e event) error {
		_, err := db.Exec(d.Rebind(insertEvent), e.ID, e.At, e.Note, e.Data)
		return err
	}
	return c
}

// eventTables has, for each database, the table and a query that gives each row as the server has stored it.
var eventTables = map[sql.Family]struct{ create, dump string }{
	sql.MySQL: {
		"CREATE TABLE events (id BIGINT PRIMARY KEY, at DATETIME(6), note TEXT, data BLOB)",
		"SELECT CONCAT_WS('|', id, at, HEX(note), HEX(data)) FROM events ORDER BY id",
	},
	sql.PostgreSQL: {
		"CREATE TABLE events (id BIGINT PRIMARY KEY, at timestamp, note TEXT, data BYTEA)",
		"SELECT events::text FROM events ORDER BY id",
	},
	sql.SQLite: {
		"CREATE TABLE events (id INTEGER PRIMARY KEY, at DATETIME, note TEXT, data BLOB)",
		"SELECT concat_ws('|', id, quote(at), date(at), quote(note), quote(data)) FROM events ORDER BY id",
	},
}

// newEventDatabase makes the table. With barePath, an SQLite DSN is left with no parameter at all.
func newEventDatabase(t *testing.T, s *testenv.Server, barePath bool) *testenv.Database {
	d := newDatabase(t, s)
	d.Exec(t, eventTables[d.Family].create)
	if barePath && d.Family == sql.SQLite {
		d.DSN = d.Name
	}
	return d
}

const concurrentInserts = 40

// insertConcurrently starts all of its inserts at once, and returns the stored rows.
func insertConcurrently(t *testing.T, d *testenv.Database, c client) []string {
	t.Helper()
	c.db.SetMaxOpenConns(8) // The tests that run in parallel share one server.
	at := time.Date(2024, 5, 6, 7, 8, 9, 123456000, time.FixedZone("CEST", 2*60*60))
	errs := make([]error, concurrentInserts)
	var inserts sync.WaitGroup
	for i := range errs {
		inserts.Go(func() {
			errs[i] = c.insert(event{int64(i + 1), at.AddDate(0, 0, i), `it's \ naïve`, []byte{0, 0xff, byte(i)}})
		})
	}
	inserts.Wait()
	must(t, errors.Join(errs...))
	return storedRows(t, d)
}

func storedRows(t *testing.T, d *testenv.Database) (rows []string) {
	t.Helper()
	must(t, sqlx.NewDb(d.Open(t), d.Plain).Select(&rows, eventTables[d.Family].dump))
	equal(t, "stored rows", len(rows), concurrentInserts)
	return rows
}

func TestEachRecipeStoresAndReadsWhatTheLibraryDoesWithoutTheCache(t *testing.T) {
	t.Parallel()
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		for name, r := range recipes {
			if r.only != nil && !r.only(s.Family) {
				continue
			}
			t.Run(name, func(t *testing.T) {
				cachedDB, plainDB := newEventDatabase(t, s, r.barePath), newEventDatabase(t, s, r.barePath)
				cached, plain := r.cached(t, cachedDB), r.plain(t, plainDB)
				closeAtEnd(t, cached.db)
				closeAtEnd(t, plain.db)
				equal(t, "stored rows", insertConcurrently(t, cachedDB, cached), insertConcurrently(t, plainDB, plain))

				cache := cached.cache
				if cache == nil {
					cache = own(t, cached.db)
				}
				p := pair[client]{cached, plain, cache}
				list := func(c client) (string, error) {
					events, err := c.list()
					return fmt.Sprint(events), err // The text has each time's zone.
				}
				savings := testenv.NewSavings(t)
				savings.Faults = func() uint64 { return cache.Stats().Faults }
				savings.Check(5, func(int) string {
					hit(t, p, list)
					if _, allHits := agree(t, p, list); !allHits {
						return "a hit was not followed by another"
					}
					return ""
				})
			})
		}
	})
}

func TestTheManualsStatementRepairsSQLiteTimes(t *testing.T) {
	t.Parallel()
	s := testenv.SQLite(t)
	damaged, sound := newEventDatabase(t, s, false), newEventDatabase(t, s, true)
	insertConcurrently(t, damaged, gormClient(t, mustGORM(t, s.Family, damaged.OpenCached(t))))
	reference := gormsOwn(t, sound)
	closeAtEnd(t, reference.db)
	want := insertConcurrently(t, sound, reference)
	if storedRows(t, damaged)[0] == want[0] {
		t.Fatal("the times need no repair")
	}

	page := string(testenv.Must(os.ReadFile("../../docs/orms.md")))
	repair := regexp.MustCompile("(?s)```sql\n(UPDATE events.*?)```").FindStringSubmatch(page)[1]
	damaged.Exec(t, repair, repair) // The second run must change nothing.
	equal(t, "repaired rows", storedRows(t, damaged), want)
}
