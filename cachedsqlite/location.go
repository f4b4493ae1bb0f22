package cachedsqlite

import (
	"cmp"
	"database/sql/driver"
	"net/url"
	"os"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// location is a database file.
type location struct {
	path string
	// id tells the file from one that takes its path later.
	id       string
	readOnly bool
}

// locate fails if the connection's file is no longer at its path.
func locate(h *handle) (location, bool) {
	path := h.filename()
	info, err := os.Stat(path)
	if err != nil || h.moved() {
		return location{}, false
	}
	return location{path: path, id: fileID(info) + path, readOnly: h.readOnly()}, true
}

func fileID(info os.FileInfo) string { return "file " + inode(info) + " " }

// connector keeps the path as the DSN has it, since a link on the way can be replaced as well as the file.
type connector struct {
	driver.Connector
	path string
}

var _ dialect.Locator = connector{}

func (c connector) Reaches(database string) bool {
	info, err := os.Stat(c.path)
	return err == nil && strings.HasPrefix(database, fileID(info))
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
