package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
)

const walSettings = `SELECT pg_is_in_recovery()::text, current_setting('wal_level'), current_setting('synchronous_standby_names'),
	quote_ident(rolname), (rolsuper OR rolreplication OR EXISTS (
		SELECT FROM pg_roles r WHERE r.rolname = 'rds_replication' AND pg_has_role(r.oid, 'member')))::text,
	quote_ident($1::text), (SELECT (pubinsert AND pubupdate AND pubdelete AND pubtruncate)::text FROM pg_publication WHERE pubname = $1::text)
FROM pg_roles WHERE rolname = session_user`

// walTables lists users' tables with what each lacks. A partition may be published as its root.
const walTables = `WITH published AS MATERIALIZED (
	SELECT format('%I.%I', schemaname, tablename) AS name, to_jsonb(p) ->> 'rowfilter' AS filter
	FROM pg_publication_tables p WHERE pubname = $1::text
) SELECT c.oid::regclass::text,
	CASE WHEN c.relpersistence = 'u' THEN 'unlogged' WHEN p.name IS NULL AND root.name IS NULL THEN 'unpublished'
		WHEN coalesce(p.filter, root.filter) IS NOT NULL THEN 'filtered' ELSE 'published' END,
	(c.relreplident = 'f' OR EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
		AND CASE c.relreplident WHEN 'd' THEN indisprimary WHEN 'i' THEN indisreplident END))::text
FROM pg_class c LEFT JOIN published p ON p.name = c.oid::regclass::text
LEFT JOIN published root ON root.name = pg_partition_root(c.oid)::text
WHERE c.relkind = 'r' AND c.oid >= 16384 AND c.relpersistence <> 't' ORDER BY 1`

// check names each setting and grant that is missing. A fault that affects only some tables is just a warning.
func (w *wal) check(ctx context.Context) error {
	row, err := queryRow(ctx, w.db, walSettings, w.follower.publication)
	if err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	standby, level, standbys, role, replicates, publication, complete := row[0], row[1], row[2], row[3], row[4], row[5], row[6]
	rows, err := query(ctx, w.db, walTables, w.follower.publication)
	if err != nil {
		return fmt.Errorf("listing the publication's tables: %w", err)
	}
	// Both maps are by state. identityFixes has the statements that give those tables a replica identity.
	tables := map[string][]string{}
	identityFixes := map[string]string{}
	for _, row := range rows {
		name, state, identified := row[0], row[1], row[2]
		tables[state] = append(tables[state], name)
		if identified != "true" {
			identityFixes[state] += "ALTER TABLE " + name + " REPLICA IDENTITY FULL; "
		}
	}
	list := func(state string) string { return strings.Join(tables[state], ", ") }

	var missing checklist
	missing.require(standby != "true", needsPrimary)
	missing.require(level == "logical", "wal_level is "+level+": run ALTER SYSTEM SET wal_level = logical, and restart the server")
	missing.require(replicates == "true", "the account may not replicate: run ALTER ROLE "+role+" REPLICATION")
	missing.require(!countsAsStandby(standbys), "synchronous_standby_names would take the follower, which keeps no data, for a standby: "+
		"name the real standbys in it instead of * or "+applicationName)
	missing.require(complete != "", "there is no publication "+publication+": as a superuser, run "+identityFixes["unpublished"]+
		"CREATE PUBLICATION "+publication+" FOR ALL TABLES (from then on, a table needs a primary key or a REPLICA IDENTITY for UPDATE and DELETE to work)")
	missing.require(complete != "false", "the publication leaves out some kinds of writes: run "+identityFixes["published"]+
		"ALTER PUBLICATION "+publication+" SET (publish = 'insert, update, delete, truncate')")
	missing.require(tables["filtered"] == nil, "the publication filters the rows of "+list("filtered")+": run ALTER PUBLICATION "+
		publication+" DROP TABLE "+list("filtered")+"; ALTER PUBLICATION "+publication+" ADD TABLE "+list("filtered"))
	if len(missing) > 0 {
		return missing.err()
	}

	if tables["unpublished"] != nil {
		w.follower.warn("some tables are not followed: run " + identityFixes["unpublished"] + "ALTER PUBLICATION " + publication + " ADD TABLE " + list("unpublished"))
	}
	if tables["unlogged"] != nil {
		w.follower.warn("unlogged tables are not followed; run ALTER TABLE ... SET LOGGED, or put them in cache_deny: " + list("unlogged"))
	}
	if fix := identityFixes["published"]; fix != "" {
		w.follower.warn("the server refuses UPDATE and DELETE on published tables that have no replica identity: run " + strings.TrimSpace(fix))
	}
	return nil
}

// countsAsStandby reports whether commits would count the follower's acknowledgements as those of a replica.
func countsAsStandby(names string) bool {
	standbys := strings.FieldsFunc(names, func(r rune) bool { return strings.ContainsRune(`(), "`, r) })
	return slices.ContainsFunc(standbys, func(name string) bool {
		return name == "*" || strings.EqualFold(name, applicationName)
	})
}

// limitSettings names the setting to raise for each SQLSTATE that reports one of the server's limits.
var limitSettings = map[string]string{"53300": "max_wal_senders", "53400": "max_replication_slots", "55000": "max_replication_slots"}

// explainRefusal adds the fix to an error that is caused by one of the server's limits.
func explainRefusal(doing string, err error) error {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && limitSettings[refusal.Code] != "" {
		return fmt.Errorf("%s: %w; each follower needs one more in %s: raise it with ALTER SYSTEM SET, and restart the server",
			doing, err, limitSettings[refusal.Code])
	}
	return fmt.Errorf("%s: %w", doing, err)
}
