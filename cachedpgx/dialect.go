package cachedpgx

import (
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

const driverName = "cachedpgx"

// postgres is the dialect of PostgreSQL as reached through pgx.
type postgres struct{}

var (
	_ dialect.Dialect  = postgres{}
	_ dialect.Scanner  = postgres{}
	_ dialect.Rewriter = postgres{}
	_ dialect.Drifter  = (*link)(nil)
)

func (postgres) Traits() dialect.Traits {
	return dialect.Traits{
		Name:         driverName,
		Syntax:       sqltext.Syntax{Family: sqltext.PostgreSQL},
		CloseDrains:  true,
		Rebinds:      true,
		FreeTxStatus: true,
	}
}

func (postgres) Clock(arg string) bool { return sqltext.Clock(arg, sqltext.PostgreSQL) }

func (postgres) Connector(dsn string) (driver.Connector, string, error) {
	connector, err := stdlib.GetDefaultDriver().(driver.DriverContext).OpenConnector(dsn)
	return connector, identity(dsn), err
}

// identity is empty for a DSN that pgx refuses. The plain driver reports that when it connects, and so do we.
func identity(dsn string) string {
	if strings.HasPrefix(dsn, handlePrefix) {
		return ""
	}
	config, err := pgx.ParseConfig(dsn)
	if err != nil {
		return ""
	}
	// The server does not list settings such as app.tenant, so the session's key cannot cover them.
	delete(config.RuntimeParams, "application_name")
	return fmt.Sprintf("pgx %d %q", config.DefaultQueryExecMode, config.RuntimeParams) // fmt sorts the keys
}

func (postgres) Link(conn driver.Conn, _ dialect.Settings) dialect.Link {
	return &link{conn: conn, pgx: unwrap(conn)}
}

// unwrap finds the pgx connection under other drivers' wrappers. It returns nil if one of them hides it.
func unwrap(conn driver.Conn) *pgx.Conn {
	const maxWrappers = 16
	for range maxWrappers {
		switch c := conn.(type) {
		case *stdlib.Conn:
			return c.Conn()
		case interface{ Unwrap() driver.Conn }:
			conn = c.Unwrap()
		case interface{ Raw() driver.Conn }:
			conn = c.Raw()
		default:
			return nil
		}
	}
	return nil
}
