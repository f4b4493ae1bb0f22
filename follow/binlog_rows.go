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

// rowOp says what a rows event does, or reports false if that is not known.
func rowOp(eventType replication.EventType, e *replication.RowsEvent) (sql.Op, bool) {
	switch e.Type() {
	case replication.EnumRowsEventTypeInsert:
		return sql.Insert, true
	case replication.EnumRowsEventTypeDelete:
		return sql.Delete, true
	case replication.EnumRowsEventTypeUpdate:
		return sql.Update, true
	}
	// The library does not classify the event that updates part of a JSON value.
	return sql.Update, eventType == replication.PARTIAL_UPDATE_ROWS_EVENT
}

// uncertainTypes have a width that the log does not give, or a format that the library does not know: the
// temporal types of old tables, and MariaDB's compressed columns.
var uncertainTypes = []byte{gomysql.MYSQL_TYPE_TIME, gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP, 140, 141}

// decodeRows runs in the syncer's goroutine. It leaves an event without rows unless they are needed and certain.
func (b *binlog) decodeRows(e *replication.RowsEvent, data []byte) error {
	at, err := e.DecodeHeader(data)
	if err != nil {
		return err
	}
	needed := b.fold(string(e.Table.Schema)) == b.tags.session.Env.Home
	uncertain := slices.ContainsFunc(e.Table.ColumnType, func(t byte) bool { return slices.Contains(uncertainTypes, t) })
	if !needed || uncertain {
		return nil
	}
	if e.DecodeData(at, data) != nil {
		e.Rows = nil
	}
	return nil
}

func (b *binlog) rows(ctx context.Context, op sql.Op, e *replication.RowsEvent) (all invalidate.Change, err error) {
	name := catalog.Name{Schema: b.fold(string(e.Table.Schema)), Name: b.fold(string(e.Table.Table))}
	if name.Schema != b.tags.session.Env.Home {
		return all, nil // A table that a cascade from another schema can reach is never cached.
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
	v := reflect.ValueOf(value)
	switch {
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
