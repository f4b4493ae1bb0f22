package cachedpgx

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// keyedSettings can change the result of a query, or turn it into an error. Those of extensions are named
// because the server does not list them until the extension's library has been loaded.
const keyedSettings = `TimeZone DateStyle IntervalStyle timezone_abbreviations extra_float_digits bytea_output
	client_encoding lc_monetary lc_numeric lc_time default_text_search_config row_security
	standard_conforming_strings backslash_quote array_nulls transform_null_equals quote_all_identifiers
	xmlbinary xmloption gin_fuzzy_search_limit session_replication_role restrict_nonsystem_relation_kind
	pg_trgm.similarity_threshold pg_trgm.word_similarity_threshold pg_trgm.strict_word_similarity_threshold
	hnsw.ef_search hnsw.iterative_scan hnsw.max_scan_tuples hnsw.scan_mem_multiplier
	ivfflat.probes ivfflat.iterative_scan ivfflat.max_probes`

// The statements in this file run on users' connections, under any search path and perhaps in a transaction
// that an error would abort. So they qualify every name, use no operator and need no privilege.
//
// The start time, in microseconds, stands for the server. Its system identifier would add nothing, and
// accounts that may read it would disagree with accounts that may not.
var sessionQuery = `SELECT
	pg_catalog.encode(pg_catalog.timestamptz_send(pg_catalog.pg_postmaster_start_time()), 'hex'),
	(SELECT oid FROM pg_catalog.pg_database WHERE pg_catalog.nameeq(datname, pg_catalog.current_database())),
	pg_catalog.encode(pg_catalog.convert_to(pg_catalog.current_database(), 'UTF8'), 'hex'),
	pg_catalog.array_to_json(pg_catalog.current_schemas(true)),
	pg_catalog.json_build_array(SESSION_USER, CURRENT_USER,
		ARRAY(SELECT pg_catalog.current_setting(name, true)
			FROM pg_catalog.unnest('{` + strings.Join(strings.Fields(keyedSettings), ",") + `}'::pg_catalog.text[]) name),
		ARRAY(SELECT pg_catalog.concat(name, '=', setting) FROM pg_catalog.pg_show_all_settings()
			WHERE pg_catalog.textlike(name, '%.%') AND pg_catalog.texteq(context, 'user')
				AND pg_catalog.textne(source, 'default'))),
	pg_catalog.current_setting('client_encoding'),
	pg_catalog.current_setting('server_encoding'),
	pg_catalog.current_setting('standard_conforming_strings'),
	pg_catalog.current_setting('default_transaction_isolation'),
	pg_catalog.pg_is_in_recovery()::pg_catalog.text,
	pg_catalog.pg_my_temp_schema(),
	pg_catalog.floor(pg_catalog.date_part('epoch', pg_catalog.clock_timestamp()))::pg_catalog.int8`

// The columns of sessionQuery.
const (
	colStarted = iota
	colDatabaseOID
	colDatabase
	colPath
	colSettings
	colClientEncoding
	colServerEncoding
	colConformingStrings
	colIsolation
	colRecovery
	colTempSchema
	colClock
	sessionColumns
)

func (l *link) Session(ctx context.Context) (*dialect.Session, error) {
	asked := time.Now()
	row, err := l.queryRow(ctx, sessionColumns, sessionQuery)
	if err != nil {
		return nil, err
	}
	reported := l.readReported()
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
		Key:      fmt.Sprintf("%q%s", path, row[colSettings]),
		Syntax: sqltext.Syntax{
			Family:           sqltext.PostgreSQL,
			BackslashEscapes: row[colConformingStrings] != "on",
			Foreign:          !speaksUTF8(row[colClientEncoding], row[colServerEncoding]),
		},
		Env:           catalog.Env{Database: string(database), Path: path, RoutinePath: path, Skewed: catalog.Skewed(row[colClock], asked)},
		ReadCommitted: strings.HasPrefix(row[colIsolation], "read "), // READ UNCOMMITTED is the same level
		Levels:        true,
	}
	if row[colTempSchema] != "0" {
		if err := l.inspectTemporary(ctx, s); err != nil {
			return nil, err
		}
	}
	l.known, l.reported = true, reported
	if s.Replica = row[colRecovery] == "true"; s.Syntax.Foreign {
		s.Unsafe = bypass.ClientEncoding
	}
	return s, nil
}

// reportedSettings are those of a session that the server sends whenever they change; search_path from version 18.
var reportedSettings = [...]string{"TimeZone", "DateStyle", "IntervalStyle", "client_encoding", "standard_conforming_strings", "search_path"}

type reportedValues [len(reportedSettings)]string

func (l *link) readReported() (values reportedValues) {
	if l.pgx != nil {
		for i, name := range reportedSettings {
			values[i] = l.pgx.PgConn().ParameterStatus(name)
		}
	}
	return values
}

// Drifted implements dialect.Drifter. A connection that is closed may still be read by pgx's goroutine.
func (l *link) Drifted() bool { return l.idle() && l.readReported() != l.reported }

func isTempSchema(name string) bool { return name == "pg_temp" || strings.HasPrefix(name, "pg_temp_") }

// speaksUTF8 reports whether names in statements have the bytes that the catalog, read as UTF-8, gives them.
// SQL_ASCII on either side turns conversion off.
func speaksUTF8(client, server string) bool {
	return client == "UTF8" || client == "SQL_ASCII" && (server == "UTF8" || server == "SQL_ASCII")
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
func (l *link) inspectTemporary(ctx context.Context, s *dialect.Session) error {
	row, err := l.queryRow(ctx, 3, temporaryQuery)
	if err != nil {
		return err
	}
	s.Opaque = row[0] == "true"
	if row[1] == "true" {
		s.Unsafe = bypass.TemporaryChild
	}
	// No statement has announced such a table, and it outlives its trigger.
	if l.furnished = l.furnished || !l.known && row[2] == "true"; l.furnished {
		s.Unsafe = bypass.LoginTrigger
	}
	return nil
}

// Temporary also counts a temporary child, which adds rows to the table for this connection alone.
func (l *link) Temporary(ctx context.Context, name catalog.Name) (bool, error) {
	rows, err := l.query(ctx, `SELECT 1 FROM pg_catalog.pg_class c WHERE c.relname OPERATOR(pg_catalog.=) $1::pg_catalog.name
		AND (c.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema() OR EXISTS (
			SELECT FROM pg_catalog.pg_inherits i, pg_catalog.pg_class child
			WHERE i.inhparent OPERATOR(pg_catalog.=) c.oid AND child.oid OPERATOR(pg_catalog.=) i.inhrelid
				AND child.relnamespace OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema()))`, name.Name)
	return len(rows) > 0, err
}
