package cachedsqlite

import (
	"cmp"
	"context"
	"database/sql/driver"
	"net/url"
	"strings"
	"sync"

	"github.com/cachedsql/cachedsql/internal/bypass"
	sqlitedb "github.com/cachedsql/cachedsql/internal/db/sqlite"
)

// connector is the inner driver's, with what its DSN says.
type connector struct {
	driver.Connector
	// path is as the DSN has it, since a link on the way can be replaced as well as the file.
	path string
	// unsafe says why the DSN's database cannot be watched, as far as the DSN tells.
	unsafe bypass.Reason
}

func newConnector(inner driver.Connector, dsn string) connector {
	c := connector{Connector: inner, path: pathOf(dsn)}
	_, query, _ := strings.Cut(dsn, "?")
	params, _ := url.ParseQuery(query) // The driver has accepted it.
	switch {
	case params.Get("cache") == "shared":
		c.unsafe = bypass.SharedCache
	case params.Has("vfs"):
		c.unsafe = bypass.OtherVFS
	case params.Has("immutable") || params.Has("nolock"):
		c.unsafe = bypass.NoFileLocking
	}
	return c
}

// pathOf need not be exact: if it leads to no file or another one, every connection is dialled.
func pathOf(dsn string) string {
	path, _, _ := strings.Cut(dsn, "?")
	if uri, err := url.Parse(path); err == nil && uri.Scheme == "file" {
		relative, _ := url.PathUnescape(uri.Opaque)
		return cmp.Or(uri.Path, relative)
	}
	return path
}

// Reaches implements [dialect.Locator].
func (c connector) Reaches(database string) bool {
	id := sqlitedb.FileID(c.path)
	return id != "" && strings.HasPrefix(database, id)
}

// justDialled passes connector.unsafe from Connect to the call of Link that follows it, by connection. It is needed
// only when SQLite's internals are out of reach, since SQL cannot tell how a connection was opened.
var justDialled sync.Map

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err == nil && !internalsWork() {
		justDialled.Store(conn, c.unsafe)
	}
	return conn, err
}
