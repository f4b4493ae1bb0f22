package cachedmysql

import (
	"database/sql/driver"
	"encoding/binary"
	"encoding/json"

	mysqldb "github.com/cachedsql/cachedsql/internal/db/mysql"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

const driverName = "cachedmysql"

// mysqlDialect is MySQL or MariaDB as reached through go-sql-driver/mysql.
type mysqlDialect struct{ mysqldb.Database }

func (mysqlDialect) Traits() dialect.Traits {
	return dialect.Traits{Name: driverName, Syntax: mysqldb.DefaultSyntax, Recalls: true, CloseDrains: true, LearnsTypes: true}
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
