package cachedpgx

import (
	"context"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

var _ dialect.StatementCache = (*link)(nil)

// Reprepares implements [dialect.StatementCache]. pgx forgets a statement that has failed. Inside a transaction the
// failure has aborted that, and has to stand.
func (l *link) Reprepares(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	outdated := ok && refusal.Code == "0A000" && refusal.Routine == "RevalidateCachedQuery"
	return outdated && refusal.Where == "" && l.TxStatus(context.Background()) == dialect.TxIdle
}

func (l *link) Notes() *any {
	const key = "github.com/cachedsql/cachedsql"
	if l.pgx == nil {
		return new(any)
	}
	data := l.pgx.PgConn().CustomData()
	notes, ok := data[key].(*any)
	if !ok {
		notes = new(any)
		data[key] = notes
	}
	return notes
}

// CachedTypes reads pgx's own records, by reflection. The server's list would cost a round trip, lacks what the mode
// cache_describe keeps, and behind a pooler is that of any connection.
func (l *link) CachedTypes(text string) (kept [][]uint32, ok bool) {
	return keptTypes(reflect.ValueOf(l.pgx), text)
}

func keptTypes(conn reflect.Value, text string) (kept [][]uint32, ok bool) {
	// A statement that the user has prepared is used in every mode.
	kept, ok = describedTypes(dialect.PrivateField(conn, "preparedStatements"), text)
	if !ok || kept != nil {
		return kept, ok
	}
	for _, name := range []string{"statementCache", "descriptionCache"} {
		cache := dialect.PrivateField(conn, name)
		if cache.IsValid() && cache.IsZero() {
			continue // It is turned off.
		}
		more, ok := describedTypes(dialect.PrivateField(cache, "m"), text, "sd")
		if !ok {
			return nil, false
		}
		kept = append(kept, more...)
	}
	return kept, true
}

// describedTypes follows a path from the text's entry in one of pgx's maps, if there is one, to its description. It
// reports false if the map or the entry is not as expected.
func describedTypes(entries reflect.Value, text string, path ...string) ([][]uint32, bool) {
	if entries.Kind() != reflect.Map || entries.Type().Key() != reflect.TypeFor[string]() {
		return nil, false
	}
	entry := entries.MapIndex(reflect.ValueOf(text))
	if !entry.IsValid() {
		return nil, true
	}
	description := dialect.PrivateField(entry, path...)
	if !description.IsValid() || description.Type() != reflect.TypeFor[*pgconn.StatementDescription]() || description.IsNil() {
		return nil, false
	}
	return [][]uint32{(*pgconn.StatementDescription)(description.UnsafePointer()).ParamOIDs}, true
}

func (l *link) FreshTypes(ctx context.Context, text string) (_ []uint32, err error) {
	switch l.TxStatus(ctx) {
	case dialect.TxIdle:
	case dialect.TxOpen:
		if _, err := l.Run(ctx, "SAVEPOINT cachedsql_probe"); err != nil {
			return nil, err
		}
		defer func() {
			_, endErr := l.Run(ctx, "ROLLBACK TO cachedsql_probe; RELEASE cachedsql_probe")
			if endErr != nil {
				_ = l.pgx.Close(ctx) // The user's statements must not go on inside the savepoint.
			}
			err = errors.Join(err, endErr)
		}()
	default:
		return nil, errors.New("the connection takes no statement now")
	}
	description, err := l.pgx.PgConn().Prepare(ctx, "", text, nil)
	if err != nil {
		return nil, err
	}
	return description.ParamOIDs, nil
}
