package cachedmysql

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
)

// Error numbers of the servers.
const (
	erDBAccessDenied      = 1044
	erBadDB               = 1049
	erTableNotLocked      = 1100
	erTooBigSelect        = 1104
	erUnknownTable        = 1109
	erTableAccessDenied   = 1142
	erNoSuchTable         = 1146
	erLockDeadlock        = 1213
	erSpecificAccess      = 1227
	erOptionPrevents      = 1290
	erDoesNotExist        = 1305
	erNoSuchTrigger       = 1360
	erConnectionKilled    = 1927
	erQueryTimeout        = 3024
	erUserLockDeadlock    = 3058
	erSeveralChannels     = 3079
	erSessionKilled       = 3169
	erClientInactive      = 4031
	firstClientError      = 2000
	lastClientError       = 2999
	firstProxyError       = 9000
	userDefinedErrorClass = "45"
	connectionErrorClass  = "08"
)

// isError reports whether the server answered with one of the numbers.
func isError(err error, numbers ...uint16) bool {
	server, ok := errors.AsType[*mysql.MySQLError](err)
	return ok && slices.Contains(numbers, server.Number)
}

func (l *link) query(ctx context.Context, text string) ([][]string, error) {
	return dialect.Query(ctx, l.conn, text)
}

func (l *link) exec(ctx context.Context, text string) error {
	_, err := l.query(ctx, text)
	return err
}

// row evaluates expressions, whatever the session's limits and character sets.
func (l *link) row(ctx context.Context, expressions ...string) ([]string, error) {
	return l.rowWith(ctx, "SELECT", expressions)
}

func (l *link) rowWith(ctx context.Context, head string, expressions []string) ([]string, error) {
	// Binary strings escape character_set_results, and LIMIT overrides sql_select_limit.
	const before, after = "CAST(CONVERT(", " USING utf8mb4) AS BINARY) AS c"
	rows, err := l.query(ctx, head+" "+before+strings.Join(expressions, after+", "+before)+after+" LIMIT 1")
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 || len(rows[0]) != len(expressions) {
		return nil, fmt.Errorf("the server did not answer with one row of %d values", len(expressions))
	}
	return rows[0], nil
}

// literal writes a string so that no sql_mode or character set can read it as anything else.
func literal(s string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(s)) + "'" }

// quote writes an identifier. Unless it is ASCII, the connection's character set must be UTF-8.
func quote(s string) string { return "`" + strings.ReplaceAll(s, "`", "``") + "`" }

func quoteName(name catalog.Name) string { return quote(name.Schema) + "." + quote(name.Name) }

// possible reports whether a server could hold the name. Asking for another can fail instead of finding nothing.
func possible(name catalog.Name) bool {
	for _, part := range []string{name.Schema, name.Name} {
		if part == "" || utf8.RuneCountInString(part) > 64 || !utf8.ValidString(part) || strings.HasSuffix(part, " ") ||
			strings.ContainsFunc(part, func(r rune) bool { return r == 0 || r > 0xFFFF }) {
			return false
		}
	}
	return true
}

// lookup is a query on information_schema for objects by name.
type lookup struct {
	columns, from string
	// schema and name are the columns to match.
	schema, name string
}

// lookUp returns the rows for each of the names. Each name gets a SELECT of its own, because MariaDB goes
// straight to a table only for a pair of plain equalities, and otherwise reads whole directories.
func (l *link) lookUp(ctx context.Context, q lookup, names []catalog.Name) ([][][]string, error) {
	const batch = 32
	found := make([][][]string, len(names))
	for start := 0; start < len(names); start += batch {
		var selects []string
		position := map[string]int{}
		for i := start; i < min(start+batch, len(names)); i++ {
			if possible(names[i]) {
				position[fmt.Sprint(i)] = i
				selects = append(selects, fmt.Sprintf("SELECT %d, %s FROM information_schema.%s WHERE %s = %s AND %s = %s",
					i, q.columns, q.from, q.schema, literal(names[i].Schema), q.name, literal(names[i].Name)))
			}
		}
		if selects == nil {
			continue
		}
		rows, err := l.query(ctx, strings.Join(selects, " UNION ALL "))
		if err != nil {
			return nil, fmt.Errorf("reading information_schema.%s: %w", q.from, err)
		}
		for _, row := range rows {
			i := position[row[0]]
			found[i] = append(found[i], row[1:])
		}
	}
	return found, nil
}
