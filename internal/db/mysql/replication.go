package mysql

import (
	"context"
	"path"
	"slices"
)

// appliesWrites reports whether the server now applies another's writes while it takes its own. It is for the
// cache's own connections, as it may cause errors and warnings.
func (l *Link) appliesWrites(ctx context.Context) (bool, error) {
	row, err := l.row(ctx, exprReadOnly, exprApplies, "@@log_bin_basename")
	switch {
	case err != nil || isOn(row[0]):
		return false, err
	case row[1] != "0" || l.server.mariaDB:
		return row[1] != "0", nil
	}
	channels, err := l.conn.Query(ctx, "SELECT 1 FROM performance_schema.replication_applier_status WHERE SERVICE_STATE = 'ON'"+
		" AND CHANNEL_NAME NOT LIKE 'group_replication%'")
	if isError(err, erTableAccessDenied, erNoSuchTable) {
		return l.waitsForSource(ctx, path.Base(row[2]))
	}
	return len(channels) > 0, err
}

// waitsForSource is all that MySQL tells an ordinary account: a wait for the start of the source's binary log
// gives NULL unless the applier runs. It also does if the log's name is wrong, so the likely names are tried.
func (l *Link) waitsForSource(ctx context.Context, ownLog string) (bool, error) {
	function := "SOURCE_POS_WAIT("
	if slices.Compare(l.server.version[:], []int{8, 0, 26}) < 0 {
		function = "MASTER_POS_WAIT("
	}
	var waits []string
	for _, log := range []string{ownLog, "binlog", "mysql-bin", "mysql-bin-changelog"} {
		waits = append(waits, function+literal(log+".000000")+", 4, 0.001)")
	}
	row, err := l.row(ctx, waits...)
	if isError(err, erSeveralChannels) {
		// Some channel has a name, and cannot be asked without it. The primary of a group has two of its own.
		group, err := l.conn.Query(ctx, "SELECT 1"+mysqlVariables+"= 'group_replication_group_name' AND VARIABLE_VALUE <> ''")
		return len(group) == 0, err
	}
	return slices.ContainsFunc(row, func(events string) bool { return events != "" }), err
}
