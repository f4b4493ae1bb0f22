package cachedpgx

import (
	"context"
	"errors"
	"reflect"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/cachedsql/cachedsql/internal/dialect"
)

var _ dialect.Keeper = (*link)(nil)

// Reprepares implements dialect.Keeper. pgx forgets a statement that has failed. Inside a transaction the
// failure has aborted that, and has to stand.
func (l *link) Reprepares(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == "0A000" && refusal.Routine == "RevalidateCachedQuery" && refusal.Where == "" &&
		l.TxStatus(context.Background()) == dialect.TxIdle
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

// KeptTypes reads pgx's own records, by reflection. The server's list would cost a round trip, lacks what the mode
// cache_describe keeps, and behind a pooler is that of any connection.
func (l *link) KeptTypes(text string) (kept [][]uint32, ok bool) {
	conn := reflect.ValueOf(l.pgx)
	// keep follows the entry for the text, if the map has one, to its description.
	keep := func(entries reflect.Value, path ...string) bool {
		if entries.Kind() != reflect.Map || entries.Type().Key() != reflect.TypeFor[string]() {
			return false
		}
		entry := entries.MapIndex(reflect.ValueOf(text))
		description := private(entry, path...)
		if !description.IsValid() || description.Type() != reflect.TypeFor[*pgconn.StatementDescription]() {
			return !entry.IsValid()
		}
		kept = append(kept, (*pgconn.StatementDescription)(description.UnsafePointer()).ParamOIDs)
		return true
	}
	// A statement that the user has prepared is used in every mode.
	if ok = keep(private(conn, "preparedStatements")); !ok || kept != nil {
		return kept, ok
	}
	for _, name := range []string{"statementCache", "descriptionCache"} {
		if cache := private(conn, name); !cache.IsValid() || !cache.IsZero() && !keep(private(cache, "m"), "sd") {
			return nil, false
		}
	}
	return kept, true
}

// private follows a path of fields that pgx does not export. The result is not valid if there is no such path.
func private(v reflect.Value, path ...string) reflect.Value {
	for _, name := range path {
		for v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface {
			v = v.Elem()
		}
		if v.Kind() != reflect.Struct {
			return reflect.Value{}
		}
		v = v.FieldByName(name)
	}
	return v
}

func (l *link) FreshTypes(ctx context.Context, text string) (_ []uint32, err error) {
	switch l.TxStatus(ctx) {
	case dialect.TxIdle:
	case dialect.TxOpen:
		if _, err := l.run(ctx, "SAVEPOINT cachedsql_probe"); err != nil {
			return nil, err
		}
		defer func() {
			_, endErr := l.run(ctx, "ROLLBACK TO cachedsql_probe; RELEASE cachedsql_probe")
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
