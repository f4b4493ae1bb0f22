package main

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/url"
	"os"
	"strings"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/cachedmysql"
	"github.com/cachedsql/cachedsql/cachedpgx"
	"github.com/cachedsql/cachedsql/cachedsqlite"
)

// An invocation is a parsed command line. By the time that a command runs, the driver is one of drivers and the DSN is
// not empty.
type invocation struct {
	driver, dsn, publication string
	json, all                bool
	operands                 []string
	stdout, stderr           io.Writer
	// db is the handle that open has made, if any. It is closed when the command returns.
	db *sql.DB
}

var drivers = map[string]struct {
	connect func(string, cachedsql.Options) (*cachedsql.Connector, error)
	// relations lists the quoted names of the application's tables and views, and whether each is a view.
	relations string
}{
	"cachedmysql": {cachedmysql.NewConnector, "SELECT CONCAT('`', REPLACE(table_name, '`', '``'), '`'), table_type = 'VIEW' " +
		"FROM information_schema.tables WHERE table_schema = DATABASE() AND table_type <> 'SEQUENCE' ORDER BY 1"},
	"cachedpgx": {cachedpgx.NewConnector, `SELECT pg_catalog.quote_ident(n.nspname) || '.' || pg_catalog.quote_ident(c.relname), c.relkind = 'v'
		FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
		WHERE c.relkind IN ('r', 'p', 'v') AND NOT c.relispartition AND n.nspname = ANY (pg_catalog.current_schemas(false)) ORDER BY 1`},
	"cachedsqlite": {connectSQLite, `SELECT '"' || replace(name, '"', '""') || '"', type = 'view'
		FROM sqlite_schema WHERE type IN ('table', 'view') AND name NOT LIKE 'sqlite%' ORDER BY 1`},
}

// connectSQLite refuses a file that is not there, which SQLite would create.
func connectSQLite(dsn string, opts cachedsql.Options) (*cachedsql.Connector, error) {
	path, _, _ := strings.Cut(dsn, "?")
	if uri, err := url.Parse(path); err == nil && uri.Scheme == "file" {
		path, _ = url.PathUnescape(uri.Opaque + uri.EscapedPath())
	}
	if _, err := os.Stat(path); err != nil {
		return nil, fmt.Errorf("looking for the database: %w", err)
	}
	return cachedsqlite.NewConnector(dsn, opts)
}

// open returns a handle and its cache. The handle is a guest, so that it does not disturb the application. It logs
// nothing, since the commands report trouble themselves.
func (in *invocation) open() (*sql.DB, *cachedsql.Cache, error) {
	connector, err := drivers[in.driver].connect(in.dsn, cachedsql.Options{Guest: true, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, nil, err
	}
	in.db = sql.OpenDB(connector)
	return in.db, connector.Cache(), nil
}

// print writes a report as JSON or as text, whichever was asked for.
func (in *invocation) print(report any, text string) error {
	if !in.json {
		_, err := io.WriteString(in.stdout, text)
		return err
	}
	encoder := json.NewEncoder(in.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
