package follow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

// handle emits the changes in one event. It need not wait for the commit, because a transaction is logged whole
// and the publisher holds its changes back until it is visible.
func (b *binlog) handle(ctx context.Context, event *replication.BinlogEvent, emit emitFunc) (err error) {
	b.tags.refresh()
	var change invalidate.Change
	switch e := event.Event.(type) {
	case *replication.RowsEvent:
		if op, ok := rowOp(event.Header.EventType, e); ok {
			change, err = b.rows(ctx, op, e)
		} else {
			change = b.notUnderstood(event.Header)
		}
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
		b.current = txID{source: b.current.source, number: uint64(event.Header.LogPos)}
		if e.CommitID == 0 || e.CommitID != b.groupID {
			b.group = invalidate.Change{}
			b.groupID = e.CommitID
		}
	case *replication.RotateEvent:
		if file := string(e.NextLogName); b.mariaDB && file != b.current.source {
			b.firstFile = b.current.source == ""
			b.current = txID{source: file}
			b.lastGroupOfFile.Add(&b.group)
		}
	case *replication.MariadbBinlogCheckPointEvent:
		b.checkpoint(e, emit)
	default:
		if !changesNothing(event.Header) {
			change = b.notUnderstood(event.Header)
		}
	}
	if b.mariaDB {
		b.group.Add(&change)
	}
	emit(b.current, change)
	return err
}

// harmlessEvents change no rows by themselves. INCIDENT_EVENT is not among them, since it says that the server has
// lost some events.
var harmlessEvents = []replication.EventType{
	replication.FORMAT_DESCRIPTION_EVENT, replication.STOP_EVENT, replication.HEARTBEAT_EVENT, replication.HEARTBEAT_LOG_EVENT_V2,
	replication.TABLE_MAP_EVENT, replication.XID_EVENT, replication.XA_PREPARE_LOG_EVENT, replication.PREVIOUS_GTIDS_EVENT,
	replication.INTVAR_EVENT, replication.RAND_EVENT, replication.USER_VAR_EVENT, replication.ROWS_QUERY_EVENT,
	replication.BEGIN_LOAD_QUERY_EVENT, replication.APPEND_BLOCK_EVENT, replication.DELETE_FILE_EVENT,
	replication.TRANSACTION_CONTEXT_EVENT, replication.VIEW_CHANGE_EVENT,
	replication.MARIADB_ANNOTATE_ROWS_EVENT, replication.MARIADB_GTID_LIST_EVENT, replication.MARIADB_START_ENCRYPTION_EVENT,
}

func changesNothing(header *replication.EventHeader) bool {
	return slices.Contains(harmlessEvents, header.EventType) || header.Flags&replication.LOG_EVENT_IGNORABLE_F != 0
}

// notUnderstood covers an event that may have changed anything, such as one that a newer server has added or that
// the library has stopped decoding.
func (b *binlog) notUnderstood(header *replication.EventHeader) invalidate.Change {
	b.follower.warn(fmt.Sprintf("each event of type %d (%s) in the binary log invalidates all entries", header.EventType, header.EventType))
	return invalidate.Change{Extent: invalidate.Schema}
}

func (b *binlog) begin(e *replication.GTIDEvent) error {
	server, err := uuid.FromBytes(e.SID)
	if err != nil || e.GNO == 0 {
		return errors.New("a transaction has no GTID; set gtid_mode to ON")
	}
	b.current = txID{source: server.String(), number: uint64(e.GNO)}
	if tag := e.Tag.String(); tag != "" {
		b.current.source += ":" + tag
	}
	return nil
}

// checkpoint repeats the changes of a file's last group commit. MariaDB moves the snapshot's position to the next
// file before that group is visible, and names that file in a checkpoint only afterwards.
func (b *binlog) checkpoint(e *replication.MariadbBinlogCheckPointEvent, emit emitFunc) {
	if strings.HasSuffix(string(e.Info), b.current.source) {
		if b.firstFile {
			// That group was logged before the stream began, so its changes are not known.
			b.lastGroupOfFile.Extent = invalidate.Schema
		}
		emit(txID{}, b.lastGroupOfFile)
		b.lastGroupOfFile = invalidate.Change{}
		b.firstFile = false
	}
}

// statement works out what a statement that was logged as text has changed.
func (b *binlog) statement(ctx context.Context, schema, text string) (invalidate.Change, error) {
	lexer := sql.NewLexer(text, sql.Syntax{Family: sql.MySQL})
	first := lexer.Next()
	second := lexer.Next()
	switch {
	case lexer.Conditional():
		// A conditional comment can hide the real first words, so the analysis below decides.
	case first.Is("xa") && second.Is("commit"):
		// Its rows were logged when it was prepared, perhaps before the stream began.
		b.current.xa = committedXID(text)
		return invalidate.Change{Extent: invalidate.AllRows}, nil
	case first.Is("xa"), first.Is("begin"), first.Is("commit"), first.Is("rollback"), first.Is("savepoint"):
		return invalidate.Change{}, nil
	}
	st := b.tags.analyze(text)
	switch {
	case st.Kind == sql.Write && first.Is("truncate"):
		p, err := b.tags.plan(ctx, st, []string{b.fold(schema)})
		if err != nil {
			return invalidate.Change{}, err
		}
		return b.tags.changeOf(p), nil
	case st.Kind == sql.Write, st.Kind == sql.Read:
		return b.loggedAsStatement(), nil
	}
	return invalidate.Change{Extent: invalidate.Schema}, nil
}

// loggedAsStatement covers a write whose rows, and whose triggers' rows, are not in the log.
func (b *binlog) loggedAsStatement() invalidate.Change {
	b.follower.warn("a write was logged as a statement, and each such write invalidates all entries; set binlog_format to ROW in every session")
	return invalidate.Change{Extent: invalidate.AllRows}
}

// fold puts a name in the case in which the server compares it.
func (b *binlog) fold(name string) string {
	if b.tags.session.Env.FoldRelations {
		return strings.ToLower(name)
	}
	return name
}
