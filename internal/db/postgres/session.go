package postgres

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// The statements in this file and in settings.go run on users' connections, under any search path and perhaps in a
// transaction that an error would abort. So they qualify every name and operator, and need no privilege.

// sessionQuery is completed by withDefaults or withoutDefaults, and takes the argument of settingsColumn.
// The start time, in microseconds, stands for the server. Its system identifier would add nothing, and accounts that
// may read it would disagree with accounts that may not.
const sessionQuery = `SELECT
	pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'),
	this.oid,
	pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_database(), 'UTF8'), 'hex'),
	pg_catalog.array_to_json(pg_catalog.current_schemas(true)),
	pg_catalog.json_build_array(SESSION_USER, CURRENT_USER),
	` + settingsColumn + `,
	pg_catalog.current_setting('client_encoding'),
	pg_catalog.current_setting('server_encoding'),
	pg_catalog.current_setting('standard_conforming_strings'),
	pg_catalog.current_setting('default_transaction_isolation'),
	pg_catalog.pg_is_in_recovery()::pg_catalog.text,
	pg_catalog.pg_my_temp_schema(),
	pg_catalog.floor(pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()))::pg_catalog.int8, `

const (
	fromThisDatabase = ` FROM pg_catalog.pg_database this WHERE pg_catalog.nameeq(datname, pg_catalog.current_database())`
	withDefaults     = defaultsColumn + fromThisDatabase
	withoutDefaults  = `'[]'` + fromThisDatabase
)

// The columns of sessionQuery.
const (
	colStarted = iota
	colDatabaseOID
	colDatabase
	colPath
	colRoles
	colSettings
	colClientEncoding
	colServerEncoding
	colConformingStrings
	colIsolation
	colRecovery
	colTempSchema
	colClock
	colDefaults
	sessionColumns
)

// readSession runs sessionQuery. Only a new connection is asked for the defaults. Their table can hold secrets, so an
// administrator may have closed it; the session then does without them.
func (l *Link) readSession(ctx context.Context) ([]string, error) {
	names := l.settings.argument()
	if l.settings.defaults != nil {
		return l.queryRow(ctx, sessionColumns, sessionQuery+withoutDefaults, names)
	}
	row, err := l.queryRow(ctx, sessionColumns, sessionQuery+withDefaults, names)
	if isPermissionDenied(err) {
		row, err = l.queryRow(ctx, sessionColumns, sessionQuery+withoutDefaults, names)
	}
	if err != nil {
		return nil, err
	}
	return row, l.settings.setDefaults(row[colDefaults])
}

func isPermissionDenied(err error) bool {
	var refusal interface{ SQLState() string }
	return errors.As(err, &refusal) && refusal.SQLState() == "42501"
}

// Session implements [dialect.DatabaseLink].
func (l *Link) Session(ctx context.Context) (*dialect.Session, error) {
	asked := time.Now()
	row, err := l.readSession(ctx)
	if err != nil {
		return nil, err
	}
	settings, err := l.settings.changed(row[colSettings])
	if err != nil {
		return nil, err
	}
	if err := l.discardOldPlans(ctx, settings); err != nil {
		return nil, err
	}
	database, err := hex.DecodeString(row[colDatabase])
	if err != nil {
		return nil, fmt.Errorf("reading the database's name: %w", err)
	}
	var path []string
	if err := json.Unmarshal([]byte(row[colPath]), &path); err != nil {
		return nil, fmt.Errorf("reading the search path: %w", err)
	}
	path = slices.DeleteFunc(path, isTempSchema)

	s := &dialect.Session{
		Database: "postgres/" + row[colStarted] + "/" + row[colDatabaseOID],
		Key:      fmt.Sprintf("%q%s%q%s", path, row[colRoles], settings, l.settings.private), // fmt sorts the map.
		Syntax: sql.Syntax{
			Family:           sql.PostgreSQL,
			BackslashEscapes: row[colConformingStrings] != "on",
			Foreign:          !speaksUTF8(row[colClientEncoding], row[colServerEncoding]),
		},
		Env:           catalog.Env{Database: string(database), Path: path, RoutinePath: path, ClockSkewed: catalog.ClockSkewed(row[colClock], asked)},
		ReadCommitted: strings.HasPrefix(row[colIsolation], "read "), // READ UNCOMMITTED is the same level
		Levels:        true,
		Replica:       row[colRecovery] == "true",
	}
	if row[colTempSchema] != "0" {
		if err := l.inspectTemporary(ctx, s); err != nil {
			return nil, err
		}
	}
	l.sessionRead = true
	if s.Syntax.Foreign {
		s.Unsafe = bypass.ClientEncoding
	}
	return s, nil
}

func isTempSchema(name string) bool { return name == "pg_temp" || strings.HasPrefix(name, "pg_temp_") }

// speaksUTF8 reports whether names in statements have the bytes that the catalog, read as UTF-8, gives them.
// SQL_ASCII on either side turns conversion off.
func speaksUTF8(client, server string) bool {
	if client == "SQL_ASCII" {
		return server == "UTF8" || server == "SQL_ASCII"
	}
	return client == "UTF8"
}

// temporaryQuery asks whether a temporary relation can run code, whether one adds rows to a lasting table, and
// whether a login trigger may have made one.
const temporaryQuery = `SELECT
	pg_catalog.bool_or(c.relhasrules OR c.relhastriggers OR c.relrowsecurity OR EXISTS (
		SELECT FROM pg_catalog.pg_depend part, pg_catalog.pg_depend uses
		WHERE part.refclassid OPERATOR(pg_catalog.=) c.tableoid AND part.refobjid OPERATOR(pg_catalog.=) c.oid
			AND uses.classid OPERATOR(pg_catalog.=) part.classid AND uses.objid OPERATOR(pg_catalog.=) part.objid
			AND uses.refclassid OPERATOR(pg_catalog.=) ANY (
				'{pg_catalog.pg_proc, pg_catalog.pg_operator}'::pg_catalog.regclass[])))::pg_catalog.text,
	pg_catalog.bool_or(EXISTS (
		SELECT FROM pg_catalog.pg_inherits i, pg_catalog.pg_class parent
		WHERE i.inhrelid OPERATOR(pg_catalog.=) c.oid AND parent.oid OPERATOR(pg_catalog.=) i.inhparent
			AND parent.relnamespace OPERATOR(pg_catalog.<>) c.relnamespace))::pg_catalog.text,
	pg_catalog.bool_or(EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE pg_catalog.nameeq(evtevent, 'login')))::pg_catalog.text
FROM pg_catalog.pg_class c WHERE c.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema()`

// inspectTemporary costs a second round trip, on the few connections that have made a temporary object.
func (l *Link) inspectTemporary(ctx context.Context, s *dialect.Session) error {
	row, err := l.queryRow(ctx, 3, temporaryQuery)
	if err != nil {
		return err
	}
	s.Opaque = row[0] == "true"
	if row[1] == "true" {
		s.Unsafe = bypass.TemporaryChild
	}
	// No statement has announced such a table, and it outlives its trigger.
	if !l.sessionRead && row[2] == "true" {
		l.loginTables = true
	}
	if l.loginTables {
		s.Unsafe = bypass.LoginTrigger
	}
	return nil
}

// Temporary also counts a temporary child, which adds rows to the table for this connection alone.
func (l *Link) Temporary(ctx context.Context, name catalog.Name) (bool, error) {
	rows, err := l.conn.Query(ctx, `SELECT 1 FROM pg_catalog.pg_class c WHERE c.relname OPERATOR(pg_catalog.=) $1::pg_catalog.name
		AND (c.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema() OR EXISTS (
			SELECT FROM pg_catalog.pg_inherits i, pg_catalog.pg_class child
			WHERE i.inhparent OPERATOR(pg_catalog.=) c.oid AND child.oid OPERATOR(pg_catalog.=) i.inhrelid
				AND child.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema()))`, name.Name)
	return len(rows) > 0, err
}
