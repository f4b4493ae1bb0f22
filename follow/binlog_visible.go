package follow

import (
	"context"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

func (b *binlog) visible(ctx context.Context, waiting []pendingChange) (func(txID) bool, error) {
	if b.mariaDB {
		return b.visibleByPosition(ctx, waiting)
	}
	executed, err := b.executed(ctx)
	return func(m txID) bool {
		gtid, err := gomysql.ParseMysqlGTIDSet(m.source + ":" + strconv.FormatUint(m.number, 10))
		return err == nil && executed.Contain(gtid)
	}, err
}

// executed returns MySQL's GTIDs, each of which is added after the engine has committed.
func (b *binlog) executed(ctx context.Context) (gomysql.GTIDSet, error) {
	row, err := queryRow(ctx, b.db, "SELECT @@GLOBAL.gtid_executed")
	if err != nil {
		return nil, err
	}
	return gomysql.ParseMysqlGTIDSet(row[0])
}

// snapshotPosition returns the place in MariaDB's log that a new snapshot corresponds to.
func (b *binlog) snapshotPosition(ctx context.Context) (gomysql.Position, error) {
	rows, err := query(ctx, b.db, "SHOW SESSION STATUS LIKE 'Binlog_snapshot%'")
	if err != nil {
		return gomysql.Position{}, err
	}
	if len(rows) != 2 {
		return gomysql.Position{}, errors.New("the server does not show Binlog_snapshot_file and Binlog_snapshot_position")
	}
	position, err := strconv.ParseUint(rows[1][1], 10, 64)
	return gomysql.Position{Name: rows[0][1], Pos: uint32(min(position, 1<<32-1))}, err
}

func (b *binlog) visibleByPosition(ctx context.Context, waiting []pendingChange) (func(txID) bool, error) {
	snapshot, err := b.snapshotPosition(ctx)
	if err != nil {
		return nil, err
	}
	// The position passes an XA COMMIT before the engine has it. The transaction is listed until then.
	var prepared [][]string
	if slices.ContainsFunc(waiting, func(w pendingChange) bool { return w.xa != "" }) {
		prepared, err = query(ctx, b.db, "XA RECOVER")
		if err != nil {
			return nil, err
		}
	}
	return func(m txID) bool {
		passed := snapshot.Compare(gomysql.Position{Name: m.source, Pos: uint32(m.number)}) >= 0
		stillPrepared := slices.ContainsFunc(prepared, func(row []string) bool { return hex.EncodeToString([]byte(row[3])) == m.xa })
		return passed && !stillPrepared
	}, nil
}

var xaCommit = regexp.MustCompile(`^XA COMMIT X'([[:xdigit:]]*)',X'([[:xdigit:]]*)'`)

// committedXID returns the XID of an XA COMMIT as the server logs it, in the form of XA RECOVER, or "".
func committedXID(text string) string {
	parts := xaCommit.FindStringSubmatch(text)
	if parts == nil {
		return ""
	}
	return strings.ToLower(parts[1] + parts[2])
}
