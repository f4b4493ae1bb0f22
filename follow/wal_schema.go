package follow

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	// The pause between two checks of the catalog is at least schemaPeriod. For a large catalog it is
	// schemaPauseFactor times as long as the last check took.
	schemaPeriod      = 250 * time.Millisecond
	schemaPauseFactor = 20
)

// fingerprintQuery sums a hash of the version of every catalog row that describes users' permanent objects. DDL
// gives the rows that it touches a new xmin; VACUUM and ANALYZE do not.
var fingerprintQuery = func() string {
	const users, inSchema, ofTable = "oid >= 16384", " IN (SELECT oid FROM schemas)", " IN (SELECT oid FROM tables)"
	var parts []string
	for _, c := range []struct{ catalog, key, filter string }{
		{"pg_namespace", "oid", "oid" + inSchema},
		{"pg_class", "oid", "oid" + ofTable},
		{"pg_attribute", "attrelid", "attnum > 0 AND attrelid" + ofTable},
		{"pg_attrdef", "oid", "adrelid" + ofTable},
		{"pg_index", "indexrelid", "indrelid" + ofTable},
		{"pg_inherits", "inhrelid", "inhrelid" + ofTable},
		{"pg_policy", "oid", "polrelid" + ofTable},
		{"pg_rewrite", "oid", "ev_class" + ofTable},
		{"pg_trigger", "oid", "tgrelid" + ofTable},
		{"pg_constraint", "oid", users + " AND connamespace" + inSchema},
		{"pg_proc", "oid", users + " AND pronamespace" + inSchema},
		{"pg_type", "oid", users + " AND typnamespace" + inSchema},
		{"pg_enum", "oid", users},
		{"pg_operator", "oid", users},
		{"pg_cast", "oid", users},
		{"pg_collation", "oid", users},
		{"pg_auth_members", "member", "true"},
		{"pg_publication", "oid", "true"},
		{"pg_publication_rel", "oid", "true"},
	} {
		parts = append(parts, fmt.Sprintf("SELECT %s::text || ' ' || xmin::text FROM %s WHERE %s", c.key, c.catalog, c.filter))
	}
	return `WITH schemas AS (SELECT oid FROM pg_namespace WHERE nspname !~ '^pg_(toast_)?temp_'),
		tables AS (SELECT oid FROM pg_class WHERE oid >= 16384 AND relpersistence <> 't')
		SELECT sum(hashtextextended(version, 0))::text FROM (` + strings.Join(parts, " UNION ALL ") + `
			UNION ALL SELECT concat_ws(' ', oid, rolname, rolsuper, rolinherit, rolbypassrls) FROM pg_roles
			UNION ALL SELECT current_setting('synchronous_standby_names')) versions(version)`
}()

func (w *wal) fingerprint(ctx context.Context) (string, error) {
	row, err := queryRow(ctx, w.db, fingerprintQuery)
	if err != nil {
		return "", fmt.Errorf("looking for DDL: %w", err)
	}
	return row[0], nil
}

// watch notices DDL, which logical replication does not carry, and a failover that leaves the old primary running.
func (w *wal) watch(ctx context.Context, emit emitFunc) error {
	for pause := schemaPeriod; sleep(ctx, pause) == nil; {
		_, err := queryRow(ctx, w.db, "SELECT 1 FROM pg_replication_slots WHERE slot_name = $1", w.slot)
		if errors.Is(err, sql.ErrNoRows) {
			return errMoved
		}
		if err != nil {
			return err
		}
		began := time.Now()
		schema, err := w.fingerprint(ctx)
		if err != nil {
			return err
		}
		pause = min(max(schemaPeriod, schemaPauseFactor*time.Since(began)), databaseTimeout)
		if schema == w.schema {
			continue
		}
		w.schema = schema
		emit(txID{}, invalidate.Change{Extent: invalidate.Schema})
		if err := w.check(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}
