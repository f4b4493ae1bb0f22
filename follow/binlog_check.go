package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-sql-driver/mysql"
)

// These are the server's error numbers.
const (
	erAccessDenied   = 1045
	erParse          = 1064
	erTableAccess    = 1142
	erSpecificAccess = 1227
)

const (
	isReadOnly     = "CONCAT(@@read_only) NOT IN ('0', 'OFF')"
	binlogSettings = "SELECT VERSION(), CURRENT_USER(), @@log_bin + 0, @@GLOBAL.binlog_format, " + isReadOnly +
		", COALESCE(/*!80000 @@gtid_mode, */ 'ON')"
)

// check names each setting and grant that is missing, except REPLICATION SLAVE, which can be checked only by using it.
func (b *binlog) check(ctx context.Context) error {
	home := b.tags.session.Env.Home
	if home == "" {
		return errors.New("the follower's DSN must name the application's database")
	}
	row, err := queryRow(ctx, b.db, binlogSettings)
	if err != nil {
		return fmt.Errorf("reading the server's settings: %w", err)
	}
	version, user, logBin, format, readOnly, gtidMode := row[0], row[1], row[2], row[3], row[4], row[5]
	b.mariaDB = strings.Contains(version, "MariaDB")
	at := strings.LastIndexByte(user, '@')
	b.account = b.tags.quote(user[:max(at, 0)]) + "@" + b.tags.quote(user[at+1:])

	var list checklist
	list.require(readOnly == "0", needsPrimary)
	list.require(logBin == "1", "log_bin is off: put log_bin in the server's configuration, without skip-log-bin, and restart it")
	list.require(format == "ROW", "binlog_format is "+format+": run SET GLOBAL binlog_format = 'ROW', and put binlog_format=ROW in the server's configuration")
	list.require(gtidMode == "ON", "gtid_mode is "+gtidMode+": put gtid_mode=ON and enforce_gtid_consistency=ON in the server's configuration, and restart it")

	// Only an account that may read every table of the schema is told that this one is not there.
	_, err = query(ctx, b.db, "SELECT 1 FROM "+b.tags.quote(home)+".`cachedsql: no such table`")
	list.require(!isError(err, erTableAccess), "the account cannot see all tables and foreign keys: run "+b.grant("SELECT", b.tags.quote(home)))

	status, err := query(ctx, b.db, "SHOW MASTER STATUS")
	if isError(err, erParse) {
		status, err = query(ctx, b.db, "SHOW BINARY LOG STATUS")
	}
	switch {
	case isError(err, erSpecificAccess):
		list.require(false, "the account may not see the binary log: run "+b.grant("REPLICATION SLAVE, REPLICATION CLIENT", "*"))
	case err != nil:
		return fmt.Errorf("reading the binary log's status: %w", err)
	case len(status) > 0:
		only, ignored := status[0][2], status[0][3]
		listed := func(names string) bool {
			return slices.ContainsFunc(strings.Split(names, ","), func(name string) bool { return b.fold(name) == home })
		}
		list.require(only == "" || listed(only), "binlog_do_db leaves the database out: add binlog_do_db="+home+" to the server's configuration, and restart it")
		list.require(only != "" || !listed(ignored), "binlog_ignore_db leaves the database out: remove binlog_ignore_db="+home+" from the server's configuration, and restart it")
	}
	return list.err()
}

func (b *binlog) grant(privileges, schema string) string {
	return "GRANT " + privileges + " ON " + schema + ".* TO " + b.account
}

func isError(err error, number uint16) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && server.Number == number
}
