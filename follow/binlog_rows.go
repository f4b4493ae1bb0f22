package follow

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

var rowOps = map[replication.EnumRowsEventType]sql.Op{
	replication.EnumRowsEventTypeInsert: sql.Insert,
	replication.EnumRowsEventTypeUpdate: sql.Update,
	replication.EnumRowsEventTypeDelete: sql.Delete,
	// The one kind that the library leaves out updates part of a JSON value.
	replication.EnumRowsEventTypeUnknown: sql.Update,
}

// uncertainTypes have a width that the log does not give, or a format that the library does not know: the
// temporal types of old tables, and MariaDB's compressed columns.
var uncertainTypes = []byte{gomysql.MYSQL_TYPE_TIME, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP, 140, 141}

// decodeRows runs in the syncer's goroutine. It leaves an event without rows unless they are needed and certain.
func (b *binlog) decodeRows(e *replication.RowsEvent, data []byte) error {
	at, err := e.DecodeHeader(data)
	if err != nil || b.fold(string(e.Table.Schema)) != b.tags.session.Env.Home ||
		slices.ContainsFunc(e.Table.ColumnType, func(t byte) bool { return slices.Contains(uncertainTypes, t) }) {
		return err
	}
	if e.DecodeData(at, data) != nil {
		e.Rows = nil
	}
	return nil
}

func (b *binlog) rows(ctx context.Context, e *replication.RowsEvent) (all invalidate.Change, err error) {
	op := rowOps[e.Type()]
	name := catalog.Name{Schema: b.fold(string(e.Table.Schema)), Name: b.fold(string(e.Table.Table))}
	if name.Schema != b.tags.session.Env.Home {
		return all, nil // No table is cached that a cascade from there can reach.
	}
	r, err := b.tags.relation(ctx, name)
	if err != nil {
		return all, err
	}
	// Some indexes add columns that the catalog does not list.
	if len(e.Rows) == 0 || int(e.ColumnCount) != len(r.Columns) {
		return b.tags.row(ctx, r, op, nil, nil)
	}
	for i := 0; i < len(e.Rows); i++ {
		before := binlogImage(r, e, i, unknown)
		after := before
		if op == sql.Update {
			i++
			after = binlogImage(r, e, i, untouched)
		}
		change, err := b.tags.row(ctx, r, op, before, after)
		if err != nil {
			return all, err
		}
		all.Add(&change)
	}
	return all, nil
}

// binlogImage converts a row. The columns that a minimal image leaves out get the given state.
func binlogImage(r *catalog.Relation, e *replication.RowsEvent, row int, skipped cellState) image {
	im := make(image, len(r.Columns))
	for i, value := range e.Rows[row] {
		// Different JSON values can be decoded to the same text.
		if e.Table.ColumnType[i] != gomysql.MYSQL_TYPE_JSON {
			im[i] = binlogCell(&r.Columns[i], value)
		}
	}
	for _, i := range e.SkippedColumns[row] {
		im[i] = cell{state: skipped}
	}
	return im
}

func binlogCell(column *catalog.Column, value any) cell {
	if bytes, ok := value.([]byte); ok {
		value = string(bytes)
	}
	switch v := reflect.ValueOf(value); {
	case value == nil:
		return cell{state: known}
	case v.Kind() == reflect.String && (column.Type == catalog.Text || column.Type == catalog.ExactText):
		return cell{known, v.String()}
	case v.Kind() == reflect.String:
		// That includes MariaDB's UUID, whose order of bytes depends on the release that made the table.
		return cell{known, opaque{v.String()}}
	case column.Type != catalog.Integer:
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return cell{known, int64(v.Uint())}
	case v.CanInt() && v.Int() >= column.Min:
		return cell{known, v.Int()}
	case v.CanInt() && column.Max != math.MaxInt64:
		// The log need not say that a column is unsigned. Max is then the mask of its bits.
		return cell{known, v.Int() & column.Max}
	}
	return cell{known, opaque{fmt.Sprint(value)}}
}
