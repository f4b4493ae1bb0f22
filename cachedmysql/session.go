package cachedmysql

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
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// either picks an expression by server, through comments that only one of them runs. Servers older than
// MariaDB 10.5 and MySQL 8.0 get NULL.
func either(mariaDB, mysql string) string {
	return "COALESCE(/*M!100500 " + mariaDB + ", */ /*!80000 " + mysql + ", */ NULL)"
}

// The expressions whose values are looked at. None of them opens a transactional table.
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
	mariaDBStatus   = " FROM information_schema.GLOBAL_STATUS WHERE VARIABLE_NAME "
	mysqlStatus     = " FROM performance_schema.global_status WHERE VARIABLE_NAME "
	mysqlVariables  = " FROM performance_schema.global_variables WHERE VARIABLE_NAME "
	unlimitedJoins  = "/*M! SET STATEMENT sql_big_selects = 1 FOR */ SELECT /*+ SET_VAR(sql_big_selects = 1) */"
)

var (
	exprMariaDB = either("1", "0")
	exprRole    = either("CURRENT_ROLE()", "CURRENT_ROLE()")
	exprUptime  = either(
		"(SELECT VARIABLE_VALUE"+mariaDBStatus+"= 'UPTIME')",
		"(SELECT VARIABLE_VALUE"+mysqlStatus+"= 'Uptime')")
	// exprApplies counts the signs, among those that need no privilege, that rows arrive from another server:
	// running replica threads, a Galera cluster, a replication group with several primaries.
	exprApplies = either(
		"(SELECT COUNT(*)"+mariaDBStatus+"IN ('SLAVES_RUNNING', 'WSREP_CLUSTER_SIZE') AND VARIABLE_VALUE <> '0')",
		"(SELECT COUNT(*)"+mysqlVariables+"IN ('group_replication_single_primary_mode', 'wsrep_provider')"+
			" AND VARIABLE_VALUE NOT IN ('ON', 'none'))")

	// instanceExprs tell one server from another.
	instanceExprs = []string{"@@hostname", "@@port", "@@socket", "@@datadir", either(
		"(SELECT VARIABLE_VALUE FROM information_schema.GLOBAL_VARIABLES WHERE VARIABLE_NAME = 'SERVER_UID')", // not in every release
		"@@server_uuid")}
	// serverExprs are read once for each connection, since it cannot outlive its server.
	serverExprs = append([]string{exprMariaDB, exprVersion, exprFold, exprUptime, exprApplies, exprInitConnect}, instanceExprs...)

	// keyExprs can change a result, or turn it into an error.
	keyExprs = []string{
		"CURRENT_USER()", exprRole, exprDatabase, exprSQLMode,
		"@@time_zone", "@@lc_time_names", "@@default_week_format",
		exprClientSet, "@@character_set_results", "@@collation_connection", "@@collation_database",
		"@@div_precision_increment", "@@group_concat_max_len", "@@max_sort_length",
		"@@sql_select_limit", "@@max_join_size", "@@sql_big_selects", "@@sql_safe_updates", "@@max_allowed_packet",
		"@@max_sp_recursion_depth", "@@optimizer_switch", "@@sql_buffer_result",
		// A TIME cast to a date takes today's, which SET timestamp can move.
		"IF(ABS(UNIX_TIMESTAMP(SYSDATE()) - UNIX_TIMESTAMP()) > 7200, CURDATE(), NULL)",
		either("@@max_recursive_iterations", "@@cte_max_recursion_depth"),
		either("@@old_mode", "@@default_collation_for_utf8mb4"),
		either("@@default_regex_flags", "@@windowing_use_high_precision"),
		either("@@standard_compliant_cte", "@@block_encryption_mode"),
		"COALESCE(/*M!110200 @@character_set_collations, */ NULL)",
		"COALESCE(/*M!110200 @@block_encryption_mode, */ NULL)",
	}
	sessionExprs = append([]string{
		exprAutocommit, exprCompletion, exprAutoIsNull, exprReadOnly, exprInnoDBReads, exprIsolation, exprAsOf, exprClock,
	}, keyExprs...)
)

// values holds what each expression came to.
type values map[string]string

func (l *link) evaluate(ctx context.Context, into values, head string, expressions []string) error {
	row, err := l.rowWith(ctx, head, expressions)
	for i, value := range row {
		into[expressions[i]] = value
	}
	return err
}

func (v values) join(expressions []string) string {
	var b []byte
	for _, expression := range expressions {
		b = strconv.AppendQuote(b, v[expression])
	}
	return string(b)
}

// server is what holds for the life of a connection.
type server struct {
	// database is Session.Database, and home the database that the connection was dialled with.
	database, home string
	mariaDB        bool
	version        [3]int
	// folds is set if the names of schemas and tables ignore letter case.
	folds  bool
	unsafe bypass.Reason
	// applies is set if rows arrive from another server.
	applies bool
	// furnishes is set if init_connect may have made temporary tables.
	furnishes bool
}

var furnishing = regexp.MustCompile(`(?i)temporary|call|execute|\(`)

func newServer(v values) *server {
	s := &server{mariaDB: v[exprMariaDB] == "1", folds: v[exprFold] != "0"}
	s.home = s.fold(v[exprDatabase])
	_, _ = fmt.Sscanf(v[exprVersion], "%d.%d.%d", &s.version[0], &s.version[1], &s.version[2]) // zero is oldest

	// The server works out both from the statement's start time, so the difference never flickers. After SET
	// timestamp to an earlier time the uptime wraps round, and so does this subtraction.
	clock, _ := strconv.ParseUint(v[exprClock], 10, 64)
	uptime, err := strconv.ParseUint(v[exprUptime], 10, 64)
	started := clock - uptime
	if err != nil {
		started, s.unsafe = 0, bypass.OldServer
	}
	s.applies, s.furnishes = v[exprApplies] != "0", furnishing.MatchString(v[exprInitConnect])
	s.database = fmt.Sprintf("%s%d%q", v.join(instanceExprs), started, s.home)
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

func (l *link) readState(ctx context.Context) (values, error) {
	v := values{}
	if l.server != nil {
		err := l.evaluate(ctx, v, "SELECT", sessionExprs)
		if err == nil && l.server.applies && !isOn(v[exprReadOnly]) { // It may have been promoted.
			err = l.evaluate(ctx, v, unlimitedJoins, []string{exprApplies})
			l.server.applies = v[exprApplies] != "0"
		}
		return v, err
	}
	err := l.evaluate(ctx, v, "SELECT", slices.Concat(sessionExprs, serverExprs))
	if isError(err, erTooBigSelect) {
		// Lifting max_join_size for the one statement would show in the key.
		// The clock is read again, since it must be of the same statement as the uptime.
		if err = l.evaluate(ctx, v, "SELECT", sessionExprs); err == nil {
			err = l.evaluate(ctx, v, unlimitedJoins, slices.Concat(serverExprs, []string{exprClock}))
		}
	}
	if err == nil {
		l.server = newServer(v)
	}
	return v, err
}

func (l *link) Session(ctx context.Context) (*dialect.Session, error) {
	asked := time.Now()
	v, err := l.readState(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the session's settings: %w", err)
	}
	l.utf8 = strings.HasPrefix(v[exprClientSet], "utf8")

	s := &dialect.Session{
		Database: l.server.database,
		Key:      v.join(keyExprs),
		Syntax:   syntaxOf(v[exprSQLMode]),
		Env: catalog.Env{
			RoutinePath:      []string{""},
			FoldRelations:    l.server.folds,
			FoldRoutines:     true,
			Home:             l.server.home,
			HomeOnly:         true,
			NonTransactional: true,
			Skewed:           catalog.Skewed(v[exprClock], asked),
		},
		Unsafe:        l.server.whyUnsafe(v),
		Replica:       isOn(v[exprReadOnly]) || isOn(v[exprInnoDBReads]),
		Temporary:     l.server.furnishes,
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
	case s.unsafe != "":
		return s.unsafe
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

func syntaxOf(sqlMode string) sqltext.Syntax {
	modes := strings.Split(sqlMode, ",")
	return sqltext.Syntax{
		Family:           sqltext.MySQL,
		BackslashEscapes: !slices.Contains(modes, "NO_BACKSLASH_ESCAPES"),
		ANSIQuotes:       slices.Contains(modes, "ANSI_QUOTES"),
		Foreign:          slices.Contains(modes, "ORACLE") || slices.Contains(modes, "MSSQL"),
	}
}
