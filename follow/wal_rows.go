package follow

import (
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/jackc/pglogrepl"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// identityFlag marks the columns of a table's replica identity.
const identityFlag = 1

func (w *wal) handle(ctx context.Context, message pglogrepl.Message) (all invalidate.Change, err error) {
	w.tags.refresh()
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		w.current = txID{number: uint64(m.Xid)}
	case *pglogrepl.RelationMessage:
		w.relations[m.RelationID] = m
	case *pglogrepl.InsertMessage:
		return w.row(ctx, m.RelationID, sql.Insert, nil, m.Tuple)
	case *pglogrepl.UpdateMessage:
		if m.OldTuple == nil { // The identity has not changed.
			m.OldTuple = m.NewTuple
		}
		return w.row(ctx, m.RelationID, sql.Update, m.OldTuple, m.NewTuple)
	case *pglogrepl.DeleteMessage:
		return w.row(ctx, m.RelationID, sql.Delete, m.OldTuple, nil)
	case *pglogrepl.TruncateMessage:
		for _, id := range m.RelationIDs {
			change, err := w.row(ctx, id, sql.Truncate, nil, nil)
			if err != nil {
				return all, err
			}
			all.Add(&change)
		}
	}
	return all, nil
}

func (w *wal) row(ctx context.Context, id uint32, op sql.Op, before, after *pglogrepl.TupleData) (invalidate.Change, error) {
	sent := w.relations[id]
	if sent == nil {
		return invalidate.Change{}, errors.New("the replication stream has a row of a table that it has not described")
	}
	r, err := w.tags.relation(ctx, catalog.Name{Schema: sent.Namespace, Name: sent.RelationName})
	if err != nil {
		return invalidate.Change{}, err
	}
	return w.tags.row(ctx, r, op, walImage(r, sent, before, identityFlag), walImage(r, sent, after, 0))
}

// walImage converts the columns that have the given flags. The stream leaves out generated columns and those not
// in a publication's list, and sends NULL for the old values outside the replica identity.
func walImage(r *catalog.Relation, sent *pglogrepl.RelationMessage, tuple *pglogrepl.TupleData, flags uint8) image {
	if tuple == nil || len(tuple.Columns) != len(sent.Columns) {
		return nil
	}
	im := make(image, len(r.Columns))
	for i, column := range sent.Columns {
		at := i
		if at >= len(im) || r.Columns[at].Name != column.Name {
			at = slices.IndexFunc(r.Columns, func(c catalog.Column) bool { return c.Name == column.Name })
		}
		if at >= 0 && column.Flags&flags == flags {
			im[at] = walCell(&r.Columns[at], tuple.Columns[i])
		}
	}
	return im
}

func walCell(column *catalog.Column, data *pglogrepl.TupleDataColumn) cell {
	switch data.DataType {
	case pglogrepl.TupleDataTypeNull:
		return cell{state: known}
	case pglogrepl.TupleDataTypeToast:
		return cell{state: untouched}
	case pglogrepl.TupleDataTypeText:
		if column.Type != catalog.Integer {
			return cell{known, string(data.Data)}
		}
		if n, err := strconv.ParseInt(string(data.Data), 10, 64); err == nil {
			return cell{known, n}
		}
	}
	return cell{}
}
