package dsn

import (
	"net/url"
	"strings"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// sqliteQuery reserves the names of two pragmas, which DSNs written for other SQLite drivers have as parameters.
var sqliteQuery = QuerySyntax{Unescape: url.PathUnescape, Reserved: []string{"cache_size", "cache_spill"}}

// SplitSQLite takes our parameters out of a plain path or a file: URI. In both they follow the first question mark.
func SplitSQLite(dsn string) (inner string, params []dialect.Param, err error) {
	path, _, _ := strings.Cut(dsn, "?")
	part := Part{"the file name", QueryAdvice + ", or use a file: URI and write = as %3D if the name is meant"}
	if err := part.CheckFileName(strings.TrimPrefix(path, "file://")); err != nil {
		return "", nil, err
	}
	query, params, err := sqliteQuery.Split(dsn[len(path):])
	if err != nil {
		return "", nil, err
	}
	return path + query, params, nil
}
