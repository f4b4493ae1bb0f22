package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// beginCatalog starts the transaction in which a catalog query runs.
//
//   - With only pg_catalog on the path, users' objects cannot capture our names, and the server qualifies
//     theirs when it prints a definition.
//   - Printing a definition waits for locks, and the transaction that has them may be waiting for us.
//   - The planner cannot tell how few names are asked for, and must not scan whole catalogs.
const beginCatalog = `BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY;
	SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 100;
	SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL client_encoding = 'UTF8'; SET LOCAL quote_all_identifiers = off;
	SET LOCAL jit = off; SET LOCAL enable_seqscan = off; SET LOCAL enable_hashjoin = off; SET LOCAL enable_mergejoin = off;
	SET LOCAL max_parallel_workers_per_gather = 0`

// askedNames is the table of the names given to a catalog query.
const askedNames = `json_to_recordset($1::json) asked("Schema" name, "Name" name)`

// firstUserOID is the lowest OID of an object that did not come with the server.
const firstUserOID = "16384"

// describe runs a query over askedNames that gives one JSON object a row.
func describe[T any](ctx context.Context, l *Link, query string, names []catalog.Name) ([]T, error) {
	names = slices.DeleteFunc(slices.Clone(names), func(n catalog.Name) bool {
		text := n.Schema + "." + n.Name
		return !utf8.ValidString(text) || strings.ContainsRune(text, 0) // no object has such a name
	})
	if len(names) == 0 {
		return nil, nil
	}
	asked, err := json.Marshal(names)
	if err != nil {
		return nil, err
	}
	var rows [][]string
	_, err = l.conn.Run(ctx, beginCatalog)
	if err == nil {
		rows, err = l.conn.Query(ctx, query, string(asked))
	}
	_, endErr := l.conn.Run(ctx, "ROLLBACK")
	if err := errors.Join(err, endErr); err != nil {
		return nil, err
	}
	objects := make([]T, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal([]byte(row[0]), &objects[i]); err != nil {
			return nil, fmt.Errorf("reading the catalog: %w", err)
		}
	}
	return objects, nil
}

// quoting is the standard_conforming_strings under which stored code is read: "on" or "off".
type quoting string

const quotingColumn = `current_setting('standard_conforming_strings') AS quoting`

func (q quoting) syntax() sql.Syntax {
	return sql.Syntax{Family: sql.PostgreSQL, BackslashEscapes: q != "on"}
}

// printed wraps SQL that the server printed under beginCatalog, or that we wrote in the same way.
func (q quoting) printed(text string) catalog.Code {
	return catalog.Code{Text: strings.TrimRight(text, "; \t\n\r\v\f"), Syntax: q.syntax(), Path: []string{"pg_catalog"}}
}

// call is a routine that the server runs without a statement naming it.
type call struct {
	Schema, Name string
	Immutable    bool
}

// callColumns selects a call from pg_proc p.
const callColumns = `(SELECT nspname FROM pg_namespace WHERE oid = p.pronamespace) AS schema, p.proname AS name,
	p.provolatile = 'i' AS immutable`

// callsIn is a JSON array of the calls in the stored expressions that a query selects. Reading their trees
// takes no lock, and finds the functions behind operators and implicit casts too. Of the built-ins, only
// those that reach beyond their result are listed.
func callsIn(trees string) string {
	return `(SELECT json_agg(found) FROM (SELECT DISTINCT ` + callColumns + `
		FROM (` + trees + `) stored(tree), regexp_matches(stored.tree::text, ':(?:op)?funcid ([0-9]+)', 'g') id, pg_proc p
		WHERE p.oid = id[1]::oid AND (p.oid >= ` + firstUserOID + ` OR p.proname ~ '^set_config$|` + unboundedBuiltIns + `')) found)`
}

// typeCode is what users' code can run when a value of some type is made or converted.
type typeCode struct {
	// Checks are called by the constraints and defaults of domains.
	Checks []call
	// Casts are the functions of casts to or from the type, where neither IMMUTABLE nor compiled.
	Casts []call
	// Zoned is set if the type is, or has a part that is, a time with a zone but no date.
	Zoned bool
	// Temporal is set if it is, or has a part that is, any date or time.
	Temporal bool
}

// typeCodeOf is a subquery for the typeCode of a type and all that it is made of.
func typeCodeOf(typeOID string) string {
	return `(WITH RECURSIVE used(oid) AS (
			SELECT ` + typeOID + `
			UNION
			SELECT part.oid FROM used JOIN pg_type whole ON whole.oid = used.oid, LATERAL (
				VALUES (whole.typbasetype), (whole.typelem), (whole.typarray)
				UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = whole.typrelid AND attnum > 0
				UNION ALL SELECT rngsubtype FROM pg_range WHERE whole.typtype IN ('r', 'm') AND whole.oid IN (rngtypid, rngmultitypid)
			) part(oid) WHERE part.oid <> 0)
		SELECT ` + callsIn(`SELECT conbin FROM used JOIN pg_constraint ON contypid = used.oid
				UNION ALL SELECT typdefaultbin FROM used JOIN pg_type USING (oid)`) + ` AS checks,
			(SELECT json_agg(found) FROM (SELECT ` + callColumns + `
				FROM pg_cast k JOIN pg_proc p ON p.oid = k.castfunc JOIN pg_language l ON l.oid = p.prolang
				WHERE k.oid >= ` + firstUserOID + ` AND p.provolatile <> 'i' AND l.lanname NOT IN ('c', 'internal')
					AND EXISTS (SELECT FROM used WHERE used.oid IN (k.castsource, k.casttarget)
						AND (used.oid >= ` + firstUserOID + ` OR greatest(k.castsource, k.casttarget) < ` + firstUserOID + `))
			) found) AS casts,
			` + typeOID + ` >= ` + firstUserOID + ` AND EXISTS (SELECT FROM used WHERE used.oid = 'timetz'::regtype) AS zoned,
			EXISTS (SELECT FROM used WHERE used.oid = ANY ('{date, time, timetz, timestamp, timestamptz}'::regtype[])) AS temporal)`
}

// query does all that converting a value to the type may do, less what is declared to depend on the value
// alone. It is empty if that leaves nothing.
func (t typeCode) query() string {
	calls := slices.DeleteFunc(slices.Concat(t.Checks, t.Casts), func(c call) bool { return c.Immutable })
	if t.Zoned {
		calls = append(calls, call{Schema: "pg_catalog", Name: "timetz"})
	}
	if len(calls) == 0 {
		return ""
	}
	return selectCalls(calls)
}

// selectCalls returns a query for the analyser alone: the calls have no arguments.
func selectCalls(calls []call) string {
	list := make([]string, len(calls))
	for i, c := range calls {
		list[i] = quote(c.Schema) + "." + quote(c.Name) + "()"
	}
	return "SELECT " + strings.Join(list, ", ")
}

// quote writes an identifier.
func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
