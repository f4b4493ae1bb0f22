package mysql

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/cachedsql/cachedsql/internal/catalog"
)

func (l *Link) exec(ctx context.Context, text string) error {
	_, err := l.conn.Query(ctx, text)
	return err
}

// queryParts sends the parts as the one statement that join makes of them. If that is too long for the driver or the
// server, it sends each half in the same way. It returns the rows of all the statements in order.
func (l *Link) queryParts(ctx context.Context, parts []string, join func([]string) string) ([][]string, error) {
	if len(parts) == 0 {
		return nil, nil
	}
	text := join(parts)
	// The server would answer a packet over its limit by closing the connection. The first statement, which asks for
	// the limit, is short enough for the 16 KiB buffer that a server fills before it checks.
	fits := l.server == nil || len(text)+1 < l.server.maxPacket
	if fits || len(parts) == 1 {
		rows, err := l.conn.Query(ctx, text)
		if !errors.Is(err, ErrTooLong) || len(parts) == 1 {
			return rows, err
		}
	}
	first, err := l.queryParts(ctx, parts[:len(parts)/2], join)
	if err != nil {
		return nil, err
	}
	second, err := l.queryParts(ctx, parts[len(parts)/2:], join)
	return append(first, second...), err
}

// row evaluates expressions, whatever the session's limits and character sets.
func (l *Link) row(ctx context.Context, expressions ...string) ([]string, error) {
	return l.rowWith(ctx, "SELECT", expressions)
}

// rowWith is row with other words in place of SELECT. The expressions may be spread over several statements.
func (l *Link) rowWith(ctx context.Context, head string, expressions []string) ([]string, error) {
	// Binary strings escape character_set_results, and LIMIT overrides sql_select_limit.
	const before, after = "CAST(CONVERT(", " USING utf8mb4) AS BINARY) AS c"
	rows, err := l.queryParts(ctx, expressions, func(parts []string) string {
		return head + " " + before + strings.Join(parts, after+", "+before) + after + " LIMIT 1"
	})
	if err != nil {
		return nil, err
	}
	row := slices.Concat(rows...)
	if len(row) != len(expressions) {
		return nil, fmt.Errorf("the server did not answer with one row of %d values", len(expressions))
	}
	return row, nil
}

// either picks an expression by server, through comments that only one of them runs. Servers older than
// MariaDB 10.5 and MySQL 8.0 get NULL.
func either(mariaDB, mysql string) string {
	return "COALESCE(/*M!100500 " + mariaDB + ", */ /*!80000 " + mysql + ", */ NULL)"
}

// literal writes a string so that no sql_mode or character set can read it as anything else.
func literal(s string) string { return "_utf8mb4 X'" + hex.EncodeToString([]byte(s)) + "'" }

// quote writes an identifier. Unless it is ASCII, the connection's character set must be UTF-8.
func quote(s string) string { return "`" + strings.ReplaceAll(s, "`", "``") + "`" }

func quoteName(name catalog.Name) string { return quote(name.Schema) + "." + quote(name.Name) }

// validName reports whether a server could hold the name. Asking for another can fail instead of finding nothing.
func validName(name catalog.Name) bool {
	return validIdentifier(name.Schema) && validIdentifier(name.Name)
}

func validIdentifier(s string) bool {
	badLength := s == "" || utf8.RuneCountInString(s) > 64
	badRune := !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool { return r == 0 || r > 0xFFFF })
	return !badLength && !badRune && !strings.HasSuffix(s, " ")
}

// lookup is a query on information_schema for objects by name.
type lookup struct {
	columns, from string
	// schema and name are the columns to match.
	schema, name string
}

// lookUp returns the rows for each of the names. Each name gets a SELECT of its own, because MariaDB goes
// straight to a table only for a pair of plain equalities, and otherwise reads whole directories.
func (l *Link) lookUp(ctx context.Context, q lookup, names []catalog.Name) ([][][]string, error) {
	var selects []string
	for i, name := range names {
		if validName(name) {
			selects = append(selects, fmt.Sprintf("SELECT %d, %s FROM information_schema.%s WHERE %s = %s AND %s = %s",
				i, q.columns, q.from, q.schema, literal(name.Schema), q.name, literal(name.Name)))
		}
	}
	const batchSize = 32
	found := make([][][]string, len(names))
	for batch := range slices.Chunk(selects, batchSize) {
		rows, err := l.queryParts(ctx, batch, func(parts []string) string { return strings.Join(parts, " UNION ALL ") })
		if err != nil {
			return nil, fmt.Errorf("reading information_schema.%s: %w", q.from, err)
		}
		for _, row := range rows {
			i, _ := strconv.Atoi(row[0]) // It is the position that was sent.
			found[i] = append(found[i], row[1:])
		}
	}
	return found, nil
}
