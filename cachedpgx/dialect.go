package cachedpgx

import (
	"database/sql/driver"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	pgdb "github.com/cachedsql/cachedsql/internal/db/postgres"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

const driverName = "cachedpgx"

// pgxDialect is the dialect of PostgreSQL as reached through pgx.
type pgxDialect struct{ pgdb.Database }

func (pgxDialect) Traits() dialect.Traits {
	return dialect.Traits{
		Name:         driverName,
		Syntax:       pgdb.DefaultSyntax,
		CloseDrains:  true,
		Rebinds:      true,
		FreeTxStatus: true,
	}
}

func (pgxDialect) Connector(dsn string) (driver.Connector, string, error) {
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
	// The parameters count as well as the session's key, which cannot see all of them through a wrapper.
	delete(config.RuntimeParams, "application_name")
	return fmt.Sprintf("pgx %d %q", config.DefaultQueryExecMode, config.RuntimeParams) // fmt sorts the keys
}
