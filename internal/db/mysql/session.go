package mysql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// These are the expressions whose values are looked at. None in this file opens a transactional table.
const (
	exprDatabase    = "DATABASE()"
	exprSQLMode     = "@@sql_mode"
	exprClientSet   = "@@character_set_client"
	exprAutocommit  = "@@autocommit + 0"
	exprCompletion  = "@@completion_type"
	exprAutoIsNull  = "@@sql_auto_is_null + 0"
	exprReadOnly    = "@@read_only"
	exprInnoDBReads = "@@innodb_read_only + 0"
	exprIsolation   = "COALESCE(/*M!110100 @@transaction_isolation, */ /*M! @@tx_isolation, */ /*!50720 @@transaction_isolation, */ NULL)"
	exprAsOf        = "COALESCE(/*M!100500 @@system_versioning_asof, */ 'DEFAULT')"
	exprVersion     = "VERSION()"
	exprFold        = "@@lower_case_table_names"
	exprClock       = "UNIX_TIMESTAMP()"
	exprInitConnect = "@@init_connect"
	exprMaxPacket   = "@@max_allowed_packet"
)

const (
	mariaDBStatus  = " FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME "
	mysqlStatus    = " FROM performance_schema.global_status WHERE VARIABLE_NAME "
	mysqlVariables = " FROM performance_schema.global_variables WHERE VARIABLE_NAME "
	// unlimitedSelect starts a query that max_join_size does not refuse.
	unlimitedSelect = "/*M! SET STATEMENT sql_big_selects = 1 FOR */ SELECT /*+ SET_VAR(sql_big_selects = 1) */"

	// ignoredVariables matches those that change no row of a result: limits on time, logging, tracking, and the modes
	// of transactions, which the cache follows by other means. sql_big_selects is in keyExprs instead, because
	// unlimitedSelect changes it.
	ignoredVariables = "timeout|^(log|slow|long_query|profiling|session_track|gtid|tx|transaction)(_|$)|" +
		"^(autocommit|completion_type|max_(statement|execution)_time|sql_big_selects)$"
	// hashOfVariables reduces rows to 64 bits, whatever their order. GROUP_CONCAT would obey the session's limit.
	hashOfVariables = "(SELECT BIT_XOR(CAST(CONV(LEFT(SHA2(CONCAT_WS('=', VARIABLE_NAME, %s), 256), 16), 16, 10) AS UNSIGNED))" +
		" FROM %s AND LOWER(VARIABLE_NAME) NOT REGEXP _utf8mb4'" + ignoredVariables + "')"
)

var (
	exprMariaDB = either("1", "0")
	exprRole    = either("CURRENT_ROLE()", "CURRENT_ROLE()")
	// exprUptime gives the clock and the uptime. The server works out both from the statement's start time, so their
	// difference is constant as long as one statement asks for both.
	exprUptime = "CONCAT(" + exprClock + ", ' ', " + either(
		"(SELECT VARIABLE_VALUE"+mariaDBStatus+"= 'UPTIME')",
		"(SELECT VARIABLE_VALUE"+mysqlStatus+"= 'Uptime')") + ")"
	// exprApplies counts the signs, among those that need no privilege, that rows arrive from another server:
	// running replica threads, a Galera cluster, a replication group with several primaries.
	exprApplies = either(
		"(SELECT COUNT(*)"+mariaDBStatus+"IN ('SLAVES_RUNNING', 'WSREP_CLUSTER_SIZE') AND VARIABLE_VALUE <> '0')",
		"(SELECT COUNT(*)"+mysqlVariables+"IN ('group_replication_single_primary_mode', 'wsrep_provider')"+
			" AND VARIABLE_VALUE NOT IN ('ON', 'none'))")
	// exprVariables covers every variable that the session has changed, those of plugins too, whether by SET or by
	// beginning after a SET GLOBAL. MariaDB compares with the built-in default. MySQL does not give that, so all of its
	// variables count. Those that have no global value are left out: they are such as timestamp and last_insert_id,
	// which change with each statement.
	exprVariables = either(
		fmt.Sprintf(hashOfVariables, "SESSION_VALUE",
			"information_schema.SYSTEM_VARIABLES WHERE VARIABLE_SCOPE = 'SESSION' AND NOT (SESSION_VALUE <=> DEFAULT_VALUE)"),
		fmt.Sprintf(hashOfVariables, "s.VARIABLE_VALUE",
			"performance_schema.session_variables s JOIN performance_schema.global_variables g USING (VARIABLE_NAME) WHERE TRUE"))

	// instanceExprs tell one server from another. Not every release of MariaDB has SERVER_UID.
	instanceExprs = []string{"@@hostname", "@@port", "@@socket", "@@datadir", either(
		"(SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_VARIABLES WHERE VARIABLE_NAME = 'SERVER_UID')", "@@server_uuid")}
	// serverExprs are read once for each connection, which outlives its server only behind a proxy.
	serverExprs = append([]string{exprMariaDB, exprVersion, exprFold, exprUptime, exprApplies, exprInitConnect, exprMaxPacket}, instanceExprs...)

	// keyExprs join exprVariables in the key.
	keyExprs = []string{
		"CURRENT_USER()", exprRole, exprDatabase, "@@max_join_size", "@@sql_big_selects",
		// A TIME cast to a date takes today's, which SET timestamp can move.
		"IF(ABS(UNIX_TIMESTAMP(SYSDATE()) - UNIX_TIMESTAMP()) > 7200, CURDATE(), NULL)",
	}
	// sessionExprs read no table.
	sessionExprs = append([]string{
		exprAutocommit, exprCompletion, exprAutoIsNull, exprReadOnly, exprInnoDBReads, exprIsolation, exprAsOf, exprClock,
		exprSQLMode, exprClientSet,
	}, keyExprs...)
)

// values holds what each expression came to.
type values map[string]string

func (v values) join(expressions ...string) string {
	var b []byte
	for _, expression := range expressions {
		b = strconv.AppendQuote(b, v[expression])
	}
	return string(b)
}

// readValues evaluates sessionExprs, and further expressions that may read the server's tables.
func (l *Link) readValues(ctx context.Context, further []string) (values, error) {
	expressions := slices.Concat(sessionExprs, further)
	row, err := l.row(ctx, expressions...)
	if isError(err, erTooBigSelect) {
		// Lifting max_join_size for sessionExprs too would hide it from the key.
		row, err = l.row(ctx, sessionExprs...)
		if err != nil {
			return nil, err
		}
		var rest []string
		rest, err = l.rowWith(ctx, unlimitedSelect, further)
		row = append(row, rest...)
	}
	v := values{}
	for i, value := range row {
		v[expressions[i]] = value
	}
	return v, err
}

// server is what holds until the server restarts.
type server struct {
	// database is Session.Database, and home the database that the connection was dialled with.
	database, home string
	mariaDB        bool
	version        [3]int
	maxPacket      int
	// folds is set if the names of schemas and tables ignore letter case.
	folds bool
	// tooOld is set if the server is older than any that is supported.
	tooOld bool
	// applies is set if rows arrive from another server. Unlike the rest, it ends when a replica is promoted.
	applies bool
	// initCreatesTables is set if init_connect may have made temporary tables.
	initCreatesTables bool
}

var mayCreateTables = regexp.MustCompile(`(?i)temporary|call|execute|\(`)

// newServer keeps the home of the connection's previous server, if it had one, since that does not follow USE.
func newServer(v values, previous *server) *server {
	s := &server{
		mariaDB:           v[exprMariaDB] == "1",
		folds:             v[exprFold] != "0",
		initCreatesTables: mayCreateTables.MatchString(v[exprInitConnect]),
	}
	s.home = s.fold(v[exprDatabase])
	if previous != nil {
		s.home = previous.home
	}
	// A number that cannot be read stays zero, which is the cautious value of each.
	_, _ = fmt.Sscanf(v[exprVersion], "%d.%d.%d", &s.version[0], &s.version[1], &s.version[2])
	s.maxPacket, _ = strconv.Atoi(v[exprMaxPacket])

	// After SET timestamp to an earlier time the uptime wraps round, and so does the subtraction.
	var clock, uptime uint64
	_, err := fmt.Sscan(v[exprUptime], &clock, &uptime)
	s.tooOld = err != nil
	s.database = fmt.Sprintf("%s%d%q", v.join(instanceExprs...), clock-uptime, s.home)
	return s
}

// fold returns a schema's or table's name in the form that the catalog uses.
func (s *server) fold(name string) string {
	if s.folds {
		return strings.ToLower(name)
	}
	return name
}

func (s *server) name(schema, table string) catalog.Name {
	return catalog.Name{Schema: s.fold(schema), Name: s.fold(table)}
}

// RecheckServer implements dialect.ServerCache.
func (l *Link) RecheckServer() { l.recheck = true }

// Session also learns about the server, the first time that it is called.
func (l *Link) Session(ctx context.Context) (*dialect.Session, error) {
	further := []string{exprVariables}
	readsServer := l.server == nil || l.recheck
	if readsServer {
		further = append(further, serverExprs...)
	} else if l.server.applies {
		further = append(further, exprApplies)
	}
	asked := time.Now()
	v, err := l.readValues(ctx, further)
	if err != nil {
		return nil, fmt.Errorf("reading the session's settings: %w", err)
	}
	if readsServer {
		l.recheck = false
		if found := newServer(v, l.server); l.server == nil || found.database != l.server.database {
			l.server = found
		}
	}
	if signs, read := v[exprApplies]; read {
		// A read-only server that has stopped applying may start again, so it is asked until it takes writes.
		stillReplica := l.server.applies && isOn(v[exprReadOnly])
		l.server.applies = signs != "0" || stillReplica
	}
	l.utf8 = strings.HasPrefix(v[exprClientSet], "utf8")

	s := &dialect.Session{
		Database: l.server.database,
		Key:      v.join(keyExprs...) + v.join(exprVariables),
		Syntax:   syntaxOf(v[exprSQLMode]),
		Env: catalog.Env{
			RoutinePath:      []string{""},
			FoldRelations:    l.server.folds,
			FoldRoutines:     true,
			Home:             l.server.home,
			HomeOnly:         true,
			NonTransactional: true,
			ClockSkewed:      catalog.ClockSkewed(v[exprClock], asked),
		},
		Unsafe:        l.server.whyUnsafe(v),
		Replica:       isOn(v[exprReadOnly]) || isOn(v[exprInnoDBReads]),
		Temporary:     l.server.initCreatesTables,
		ManualCommit:  v[exprAutocommit] == "0" || v[exprCompletion] != "NO_CHAIN",
		ReadCommitted: v[exprIsolation] == "READ-COMMITTED",
		Levels:        true,
	}
	if current := l.server.fold(v[exprDatabase]); current != "" {
		s.Env.Path = []string{current}
		s.Env.RoutinePath = append(s.Env.RoutinePath, current)
	}
	switch v[exprClientSet] {
	case "big5", "cp932", "gb18030", "gbk", "sjis", "swe7":
		// Bytes that are a backslash or a backtick in ASCII can be part of a letter.
		s.Syntax.Foreign = true
	}
	return s, nil
}

func (s *server) whyUnsafe(v values) bypass.Reason {
	switch {
	case s.tooOld:
		return bypass.OldServer
	case s.applies && !isOn(v[exprReadOnly]):
		return bypass.WritableReplica
	case s.home == "":
		return bypass.NoDatabase
	case v[exprIsolation] == "READ-UNCOMMITTED":
		return bypass.ReadUncommitted
	case v[exprAutoIsNull] != "0":
		return bypass.AutoIsNull
	case v[exprAsOf] != "DEFAULT":
		return bypass.VersioningAsOf
	}
	return ""
}

func syntaxOf(sqlMode string) sql.Syntax {
	modes := strings.Split(sqlMode, ",")
	return sql.Syntax{
		Family:           sql.MySQL,
		BackslashEscapes: !slices.Contains(modes, "NO_BACKSLASH_ESCAPES"),
		ANSIQuotes:       slices.Contains(modes, "ANSI_QUOTES"),
		Foreign:          slices.Contains(modes, "ORACLE") || slices.Contains(modes, "MSSQL"),
	}
}
