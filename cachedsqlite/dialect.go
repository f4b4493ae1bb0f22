package cachedsqlite

import (
	"database/sql/driver"
	"net/url"
	"strings"

	"modernc.org/sqlite"

	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/dsn"
)

const driverName = "cachedsqlite"

// valueKeys are the DSN keys that change how arguments are bound or values returned. What a DSN's pragmas
// change is read from the session.
var valueKeys = []string{"_time_format", "_time_integer_format", "_inttotime", "_texttotime", "_timezone", "_dqs"}

// sqliteDialect is SQLite as reached through modernc.org/sqlite.
type sqliteDialect struct{ sqlitedb.Database }

func (sqliteDialect) Traits() dialect.Traits {
	return dialect.Traits{Name: driverName, Syntax: sqlitedb.Syntax, Embedded: true, FreeTxStatus: true}
}

func (sqliteDialect) SplitDSN(text string) (string, []dialect.Param, error) {
	return dsn.SplitSQLite(text)
}

func (sqliteDialect) Connector(dsn string) (driver.Connector, string, error) {
	inner, err := sqlite.NewConnector(dsn)
	if err != nil {
		return nil, "", err
	}
	_, query, _ := strings.Cut(dsn, "?")
	given, _ := url.ParseQuery(query) // the driver has accepted all that it reads of this
	options := url.Values{}
	for _, key := range valueKeys {
		options[key] = given[key]
	}
	return newConnector(inner, dsn), "sqlite?" + options.Encode(), nil
}

// AppendArg has nothing to add, as the driver takes only the standard types.
func (sqliteDialect) AppendArg(key []byte, _ driver.Value) ([]byte, bool) { return key, false }
