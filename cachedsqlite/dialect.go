package cachedsqlite

import (
	"database/sql/driver"
	"errors"
	"net/url"
	"strings"

	"modernc.org/sqlite"

	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
	"github.com/cachedsql/cachedsql/internal/dialect"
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

// SplitDSN treats plain paths and file: URIs alike: in both, the parameters follow the first question mark.
func (sqliteDialect) SplitDSN(dsn string) (string, []dialect.Param, error) {
	path, query, _ := strings.Cut(dsn, "?")
	var kept []string
	var params []dialect.Param
	for pair := range strings.SplitSeq(query, "&") {
		rawName, rawValue, _ := strings.Cut(pair, "=")
		name, err := url.PathUnescape(rawName)
		if err != nil {
			name = rawName
		}
		if !strings.HasPrefix(name, "cache_") {
			kept = append(kept, pair)
			continue
		}
		value, err := url.PathUnescape(rawValue)
		if err != nil {
			return "", nil, errors.New("a cache_ parameter has a % that starts no escape; write it as %25")
		}
		params = append(params, dialect.Param{Name: name, Value: value})
	}
	switch {
	case len(params) == 0:
		return dsn, nil, nil
	case len(kept) == 0:
		return path, params, nil
	}
	return path + "?" + strings.Join(kept, "&"), params, nil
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
