package follow

import (
	"context"
	"errors"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// handle emits the changes in one event. They need no commit to follow: a transaction is logged whole, and its
// mark holds them back until it is over.
func (b *binlog) handle(ctx context.Context, event *replication.BinlogEvent, emit emitFunc) (err error) {
	b.tags.refresh()
	var change invalidate.Change
	switch e := event.Event.(type) {
	case *replication.RowsEvent:
		change, err = b.rows(ctx, e)
	case *replication.QueryEvent:
		change, err = b.statement(ctx, string(e.Schema), string(e.Query))
	case *replication.ExecuteLoadQueryEvent:
		change = b.loggedAsStatement()
	case *replication.TransactionPayloadEvent:
		for _, inner := range e.Events {
			if err := b.handle(ctx, inner, emit); err != nil {
				return err
			}
		}
	case *replication.GTIDEvent:
		return b.begin(e)
	case *replication.GtidTaggedLogEvent:
		return b.begin(&e.GTIDEvent)
	case *replication.MariadbGTIDEvent:
		b.current.number, b.current.xa = uint64(event.Header.LogPos), ""
		if e.CommitID == 0 || e.CommitID != b.groupID {
			b.group, b.groupID = invalidate.Change{}, e.CommitID
		}
	case *replication.RotateEvent:
		if file := string(e.NextLogName); b.mariaDB && file != b.current.source {
			b.current, b.firstFile = mark{source: file}, b.current.source == ""
			b.straddling.Add(&b.group)
		}
	case *replication.MariadbBinlogCheckPointEvent:
		b.checkpoint(e, emit)
	default:
		if event.Header.EventType == replication.INCIDENT_EVENT { // The server has lost some events.
			change.Reach = invalidate.Schema
		}
	}
	if b.mariaDB {
		b.group.Add(&change)
	}
	emit(b.current, change)
	return err
}

func (b *binlog) begin(e *replication.GTIDEvent) error {
	server, err := uuid.FromBytes(e.SID)
	if err != nil || e.GNO == 0 {
		return errors.New("a transaction has no GTID; set gtid_mode to ON")
	}
	b.current = mark{source: server.String(), number: uint64(e.GNO)}
	if tag := e.Tag.String(); tag != "" {
		b.current.source += ":" + tag
	}
	return nil
}

// checkpoint repeats the changes of a file's last group commit. MariaDB moves the snapshot's position to the next
// file before that group is visible, and names that file in a checkpoint only afterwards.
func (b *binlog) checkpoint(e *replication.MariadbBinlogCheckPointEvent, emit emitFunc) {
	if strings.HasSuffix(string(e.Info), b.current.source) {
		if b.firstFile { // That group came before the stream began.
			b.straddling.Reach = invalidate.Schema
		}
		emit(mark{}, b.straddling)
		b.straddling, b.firstFile = invalidate.Change{}, false
	}
}

// statement works out what a statement that was logged as text has changed.
func (b *binlog) statement(ctx context.Context, schema, text string) (invalidate.Change, error) {
	lexer := sql.NewLexer(text, sql.Syntax{Family: sql.MySQL})
	first, second := lexer.Next(), lexer.Next()
	switch {
	case lexer.Conditional():
	case first.Is("xa") && second.Is("commit"):
		// Its rows were logged when it was prepared, perhaps before the stream began.
		b.current.xa = committedXID(text)
		return invalidate.Change{Reach: invalidate.AllRows}, nil
	case first.Is("xa"), first.Is("begin"), first.Is("commit"), first.Is("rollback"), first.Is("savepoint"):
		return invalidate.Change{}, nil
	}
	switch st := b.tags.analyze(text); {
	case st.Kind == sql.Write && first.Is("truncate"):
		p, err := b.tags.plan(ctx, st, []string{b.fold(schema)})
		if err != nil {
			return invalidate.Change{}, err
		}
		return b.tags.changeOf(p, nil), nil
	case st.Kind == sql.Write, st.Kind == sql.Read:
		return b.loggedAsStatement(), nil
	}
	return invalidate.Change{Reach: invalidate.Schema}, nil
}

// loggedAsStatement covers a write whose rows, and whose triggers' rows, are not in the log.
func (b *binlog) loggedAsStatement() invalidate.Change {
	b.follower.warn("a write was logged as a statement, and each such write voids all entries; set binlog_format to ROW in every session")
	return invalidate.Change{Reach: invalidate.AllRows}
}

func (b *binlog) fold(name string) string {
	if b.tags.session.Env.FoldRelations {
		return strings.ToLower(name)
	}
	return name
}
