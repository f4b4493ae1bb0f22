package cachedmysql

import (
	"database/sql/driver"
	"encoding/binary"
	"encoding/json"

	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

const driverName = "cachedmysql"

// defaultSyntax is that of the default sql_mode. The servers also print views and column expressions in it.
var defaultSyntax = sqltext.Syntax{Family: sqltext.MySQL, BackslashEscapes: true}

type mysqlDialect struct{}

var _ dialect.Dialect = mysqlDialect{}

func (mysqlDialect) Traits() dialect.Traits {
	return dialect.Traits{Name: driverName, Syntax: defaultSyntax, CloseDrains: true, LearnsTypes: true}
}

func (mysqlDialect) Link(conn driver.Conn, settings dialect.Settings) dialect.Link {
	return &link{conn: conn, base: unwrap(conn), settings: settings}
}

// AppendArg knows json.RawMessage, the one further type that the driver can send. It is not []byte in
// disguise: interpolated, it is text where []byte is binary.
func (mysqlDialect) AppendArg(key []byte, arg driver.Value) ([]byte, bool) {
	raw, ok := arg.(json.RawMessage)
	switch {
	case !ok:
		return key, false
	case raw == nil:
		return append(key, 'n'), true
	}
	key = binary.AppendUvarint(append(key, 'j'), uint64(len(raw)))
	return append(key, raw...), true
}

// Clock is false because these servers have no words such as 'now' among their date formats.
func (mysqlDialect) Clock(string) bool { return false }
