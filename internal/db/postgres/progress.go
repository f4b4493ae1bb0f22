package postgres

import (
	"context"
	"errors"
	"strconv"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

// progressQuery takes the primary's insert position, because with synchronous_commit off a commit is
// acknowledged before it is written.
const progressQuery = `SELECT
	pg_catalog.concat((SELECT system_identifier FROM pg_catalog.pg_control_system()), '/',
		(SELECT oid FROM pg_catalog.pg_database WHERE pg_catalog.nameeq(datname, pg_catalog.current_database()))),
	standby::pg_catalog.text,
	pg_catalog.pg_wal_lsn_diff(CASE WHEN standby THEN pg_catalog.pg_last_wal_replay_lsn()
		ELSE pg_catalog.pg_current_wal_insert_lsn() END, '0/0'),
	CASE WHEN standby THEN pg_catalog.pg_snapshot_xmin(snapshot) ELSE pg_catalog.pg_snapshot_xmax(snapshot) END::pg_catalog.text
FROM pg_catalog.pg_is_in_recovery() standby, pg_catalog.pg_current_snapshot() snapshot`

type progress struct {
	lineage string
	standby bool
	lsn     uint64
	// xid is past every transaction that has ended on a primary. On a standby, all before it have ended.
	xid uint64
}

// Progress implements [dialect.Replicator].
func (l *Link) Progress(ctx context.Context) (dialect.Progress, error) {
	row, err := l.queryRow(ctx, 4, progressQuery)
	if err != nil {
		return nil, err
	}
	lsn, lsnErr := strconv.ParseUint(row[2], 10, 64)
	xid, xidErr := strconv.ParseUint(row[3], 10, 64)
	return progress{row[0], row[1] == "true", lsn, xid}, errors.Join(lsnErr, xidErr)
}

func (p progress) Follows(primary dialect.Progress) bool {
	other, ok := primary.(progress)
	return ok && p.standby && !other.standby && p.lineage == other.lineage && p.lsn <= other.lsn
}

// Covers takes either proof. The position can be held up by records that no commit has flushed yet, and the
// transaction number by a long transaction.
func (p progress) Covers(primary dialect.Progress) bool {
	other, ok := primary.(progress)
	return ok && (p.lsn >= other.lsn || p.xid >= other.xid)
}
