package orms

import (
	"context"
	dbsql "database/sql"
	"database/sql/driver"
	"io/fs"
	"time"

	"github.com/XSAM/otelsql"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/jmoiron/sqlx"
	"github.com/libtnb/sqlite"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/mysqldialect"
	"github.com/uptrace/bun/dialect/pgdialect"
	"github.com/uptrace/bun/dialect/sqlitedialect"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"

	"github.com/cachedsql/cachedsql"
	_ "github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	_ "github.com/cachedsql/cachedsql/cachedsqlite"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// The other tests open their handles with the functions here, which the manual quotes.

// gormOn puts GORM on an open handle. For SQLite, the handle's DSN must have had sqliteDefaults.
func gormOn(family sql.Family, db gorm.ConnPool, config *gorm.Config) (*gorm.DB, error) {
	switch family {
	case sql.MySQL:
		return gorm.Open(mysql.New(mysql.Config{Conn: db}), config)
	case sql.SQLite:
		return gorm.Open(sqlite.New(sqlite.Config{Conn: db}), config)
	}
	return gorm.Open(postgres.New(postgres.Config{Conn: db}), config)
}

// sqliteDefaults is what GORM's SQLite dialector adds to a DSN that it opens itself.
const sqliteDefaults = "_busy_timeout=5000&_time_format=sqlite&_texttotime=1&_inttotime=1"

// gormByName has GORM open the caching driver.
func gormByName(family sql.Family, dsn string, config *gorm.Config) (*gorm.DB, error) {
	switch family {
	case sql.MySQL:
		return gorm.Open(mysql.New(mysql.Config{DriverName: "cachedmysql", DSN: dsn}), config)
	case sql.SQLite:
		return gorm.Open(sqlite.New(sqlite.Config{DriverName: "cachedsqlite", DSN: dsn}), config)
	}
	return gorm.Open(postgres.New(postgres.Config{DriverName: "cachedpgx", DSN: dsn}), config)
}

// plainGORM opens a database as GORM's own manual does, without the cache.
func plainGORM(family sql.Family, dsn string, config *gorm.Config) (*gorm.DB, error) {
	switch family {
	case sql.MySQL:
		return gorm.Open(mysql.Open(dsn), config)
	case sql.SQLite:
		return gorm.Open(sqlite.Open(dsn), config)
	}
	return gorm.Open(postgres.Open(dsn), config)
}

func openInZone(dsn string, zone *time.Location, opts cachedsql.Options) (*dbsql.DB, error) {
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return nil, err
	}
	inZone := stdlib.OptionAfterConnect(func(_ context.Context, conn *pgx.Conn) error {
		codec := &pgtype.TimestampCodec{ScanLocation: zone}
		conn.TypeMap().RegisterType(&pgtype.Type{Name: "timestamp", OID: pgtype.TimestampOID, Codec: codec})
		return nil
	})
	connector, err := cachedpgx.Wrap(stdlib.GetConnector(*config, inZone), opts)
	if err != nil {
		return nil, err
	}
	return dbsql.OpenDB(connector), nil
}

func sqlxOn(db *dbsql.DB, plainDriver string) *sqlx.DB {
	return sqlx.NewDb(db, plainDriver) // "pgx", "mysql" or "sqlite"
}

func bunOn(family sql.Family, db *dbsql.DB) *bun.DB {
	switch family {
	case sql.MySQL:
		return bun.NewDB(db, mysqldialect.New())
	case sql.SQLite:
		return bun.NewDB(db, sqlitedialect.New())
	}
	return bun.NewDB(db, pgdialect.New())
}

func gooseOnPostgreSQL(db *dbsql.DB, migrations fs.FS) (*goose.Provider, error) {
	locker, err := lock.NewPostgresSessionLocker(lock.WithLockTimeout(1, 60))
	if err != nil {
		return nil, err
	}
	return goose.NewProvider(goose.DialectPostgres, db, migrations, goose.WithSessionLocker(locker))
}

func traceAbove(connector *cachedsql.Connector, tracing ...otelsql.Option) (*dbsql.DB, *cachedsql.Cache) {
	return otelsql.OpenDB(connector, tracing...), connector.Cache()
}

func tracedConnector(plain driver.Driver, dsn string, tracing ...otelsql.Option) (driver.Connector, error) {
	return otelsql.WrapDriver(plain, tracing...).(driver.DriverContext).OpenConnector(dsn)
}
