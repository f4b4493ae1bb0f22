package orms

import (
	dbsql "database/sql"
	"errors"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/jackc/pgx/v5/pgconn"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

type note struct {
	ID   uint
	Body string `gorm:"size:40"`
}

type starredNote struct {
	ID    uint
	Body  string `gorm:"size:40"`
	Stars int    `gorm:"default:3;index"`
}

func (starredNote) TableName() string { return "notes" }

func TestAutoMigrateAddsAColumn(t *testing.T) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T, *testenv.Database) gormPair{
		"Conn":       openGORMOnHandle,
		"DriverName": func(t *testing.T, d *testenv.Database) gormPair { return openGORM(t, d, false) },
	} {
		t.Run(name, func(t *testing.T) {
			eachDatabase(t, func(t *testing.T, d *testenv.Database) { migrateNotes(t, open(t, d)) })
		})
	}
}

func openGORMOnHandle(t *testing.T, d *testenv.Database) gormPair {
	return openPair(t, withGORMDefaults(d), func(db *dbsql.DB) *gorm.DB { return mustGORM(t, d.Family, db) })
}

// withGORMDefaults returns the database with the DSN that the manual asks for if GORM is given an open handle.
func withGORMDefaults(d *testenv.Database) *testenv.Database {
	changed := *d
	if d.Family == sql.SQLite {
		changed.DSN = d.With(sqliteDefaults)
	}
	return &changed
}

// handleOf returns the handle under GORM.
func handleOf(t *testing.T, g *gorm.DB) *dbsql.DB {
	db, err := g.DB()
	must(t, err)
	return db
}

func migrateNotes(t *testing.T, p gormPair) {
	must(t, p.cached.AutoMigrate(&note{}))
	must(t, p.cached.Create(&note{Body: "hello"}).Error)
	// This leaves the migrator's probe of the columns, an ordinary SELECT *, in the cache.
	must(t, p.cached.AutoMigrate(&note{}))

	everything := into(func(db *gorm.DB, rows *[]map[string]any) *gorm.DB {
		result := db.Table("notes").Find(rows)
		// With or without the cache, pgx fails once on a statement whose columns have changed.
		if failure, ok := errors.AsType[*pgconn.PgError](result.Error); ok && failure.Code == "0A000" {
			result = db.Table("notes").Find(rows)
		}
		return result
	})
	rows := follows(t, p, everything, func(db *gorm.DB) error { return db.AutoMigrate(&starredNote{}) })
	equal(t, "columns", len(rows[0]), 3)

	// A migrator that saw the old columns would add the new one again, and fail.
	must(t, p.cached.AutoMigrate(&starredNote{}))
	columns, err := p.cached.Migrator().ColumnTypes(&starredNote{})
	must(t, err)
	equal(t, "the migrator's columns", len(columns), 3)
	got := follows(t, p, into(func(db *gorm.DB, n *starredNote) *gorm.DB { return db.First(n) }),
		func(db *gorm.DB) error {
			return db.Model(&starredNote{ID: 1}).Update("stars", gorm.Expr("stars + 1")).Error
		})
	equal(t, "the note", got, starredNote{1, "hello", 4})
}

// Given only a DSN, GORM's PostgreSQL dialector reads columns without a zone in the DSN's TimeZone.
func TestGORMKeepsItsTimeZoneThroughWrap(t *testing.T) {
	t.Parallel()
	eachPostgreSQL(t, func(t *testing.T, d *testenv.Database) {
		d.Exec(t, "CREATE TABLE events (at timestamp)", "INSERT INTO events VALUES ('2024-05-06 07:08:09')")
		zone, err := time.LoadLocation("Asia/Tokyo")
		must(t, err)
		dsn := d.With("TimeZone=Asia/Tokyo")
		db, err := openInZone(dsn, zone, cachedsql.Options{})
		must(t, err)
		plain, err := gorm.Open(postgres.Open(dsn), gormConfig())
		must(t, err)
		closeAtEnd(t, handleOf(t, plain))

		got := follows(t, gormPair{mustGORM(t, d.Family, db), plain, own(t, db)},
			func(db *gorm.DB) (string, error) {
				var at time.Time
				err := db.Table("events").Select("at").Scan(&at).Error
				return at.String(), err
			},
			func(db *gorm.DB) error { return db.Exec("UPDATE events SET at = at + interval '1 day'").Error })
		equal(t, "the time", got, "2024-05-07 07:08:09 +0900 JST")
	})
}
