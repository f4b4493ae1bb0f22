package postgres

import (
	"context"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// statisticsLag has the ten seconds for which an idle backend may keep its counts to itself.
const statisticsLag = 11 * time.Second

// statisticsQuery takes no lock on users' relations. The counts of rows include those rolled back, while the count
// since ANALYZE does not, but is reset. TRUNCATE and REFRESH give the table a new file.
func statisticsQuery(definition string) string {
	return `SELECT json_build_object('schema', n.nspname, 'name', c.relname,
	'rows', concat_ws(' ', c.oid, c.relfilenode,
		pg_stat_get_tuples_inserted(c.oid), pg_stat_get_tuples_updated(c.oid), pg_stat_get_tuples_deleted(c.oid)),
	'commits', concat_ws(' ', c.oid, c.relfilenode,
		pg_stat_get_mod_since_analyze(c.oid), pg_stat_get_analyze_count(c.oid), pg_stat_get_autoanalyze_count(c.oid)),
	'definition', ` + definition + `)
FROM ` + askedNames + ` JOIN pg_namespace n ON n.nspname = asked."Schema"
JOIN pg_class c ON c.relname = asked."Name" AND c.relnamespace = n.oid`
}

// definitionColumn goes by xmin, which DDL changes in each catalog row that it touches. Foreign keys show as
// triggers at both ends.
var definitionColumn = `json_build_array(c.oid, c.relowner, c.relacl, c.relrowsecurity, c.relforcerowsecurity, n.nspacl,
	(SELECT sum(xmin::text::int8) FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0),
	(SELECT sum(xmin::text::int8) FROM pg_trigger WHERE tgrelid = c.oid),
	(SELECT sum(xmin::text::int8) FROM pg_rewrite WHERE ev_class = c.oid),
	(SELECT sum(xmin::text::int8) FROM pg_policy WHERE polrelid = c.oid),
	(SELECT sum(xmin::text::int8) FROM pg_attrdef WHERE adrelid = c.oid),
	(SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhparent = c.oid),
	(SELECT sum(xmin::text::int8) FROM pg_inherits WHERE inhrelid = c.oid),
	(SELECT sum(indexrelid::int8) FROM pg_index WHERE indrelid = c.oid AND indisunique),
	` + subscribed("c.oid") + `,
	(SELECT sum(xmin::text::int8) FROM pg_event_trigger), (SELECT count(*) FROM (` + backgroundTriggerFunctions + `) found),
	has_table_privilege(c.oid, 'SELECT'), has_any_column_privilege(c.oid, 'SELECT'),
	(SELECT sum(xmin::text::int8) FROM pg_proc p WHERE oid >= ` + firstUserOID + `
		AND (SELECT nspname !~ '^pg_temp_' FROM pg_namespace WHERE oid = p.pronamespace)))::text`

type statisticsRow struct {
	Schema, Name, Rows, Commits, Definition string
}

// Fingerprints implements [dialect.Fingerprinter].
func (l *Link) Fingerprints(ctx context.Context, names []catalog.Name, definitions bool) ([]dialect.Fingerprint, time.Duration, error) {
	definition, settings := "NULL", ""
	if definitions {
		// A reload of the configuration changes this session as it does the users'. pg_conf_load_time() would not do
		// here, since each backend has its own.
		s, err := l.Session(ctx)
		if err != nil {
			return nil, 0, err
		}
		definition, settings = definitionColumn, s.Key+strconv.FormatBool(s.ReadCommitted)
	}
	rows, err := describe[statisticsRow](ctx, l, statisticsQuery(definition), names)
	found := make(map[catalog.Name]dialect.Fingerprint, len(rows))
	for _, row := range rows {
		fingerprint := dialect.Fingerprint{Rows: xxhash.Sum64String(row.Rows), Commits: xxhash.Sum64String(row.Commits)}
		if definitions {
			fingerprint.Definition = xxhash.Sum64String(row.Definition + settings)
		}
		found[catalog.Name{Schema: row.Schema, Name: row.Name}] = fingerprint
	}
	prints := make([]dialect.Fingerprint, len(names))
	for i, name := range names {
		prints[i] = found[name]
	}
	return prints, statisticsLag, err
}
