package follow

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	applicationName = "cachedsql_follower"
	// limitSilence has the server end the connection, and drop its slot, once the follower has been silent for
	// ten seconds. The second setting covers the time before the stream starts, from PostgreSQL 14 on.
	limitSilence = "SELECT set_config(name, '10s', false) FROM pg_settings WHERE name IN ('wal_sender_timeout', 'idle_session_timeout')"
)

// wal is PostgreSQL's stream.
type wal struct {
	follower *follower
	tags     *tagger
	db       *sql.DB
	conn     *pgconn.PgConn
	slot     string

	// schema is the catalog's latest fingerprint. Only watch uses it.
	schema string

	// Only read uses the remaining fields. running has the transactions that were under way when the slot was ready.
	running   []txID
	current   txID
	relations map[uint32]*pglogrepl.RelationMessage
}

func connectWAL(ctx context.Context, f *follower, tags *tagger) (stream, error) {
	config, err := pgx.ParseConfig(f.dsn)
	if err != nil {
		return nil, errors.New("invalid DSN") // The parser's error quotes it.
	}
	config.RuntimeParams["application_name"] = applicationName
	config.RuntimeParams["search_path"] = "pg_catalog"
	config.RuntimeParams["jit"] = "off"
	config.RuntimeParams["extra_float_digits"] = "3" // Values that differ must differ as text.
	w := &wal{follower: f, tags: tags, db: stdlib.OpenDB(*config), relations: map[uint32]*pglogrepl.RelationMessage{}}
	w.schema, err = w.fingerprint(ctx)
	if err == nil {
		err = w.check(ctx)
	}
	if err == nil {
		err = w.start(ctx, config.Config.Copy())
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *wal) start(ctx context.Context, config *pgconn.Config) (err error) {
	config.RuntimeParams["replication"] = "database"
	dialCtx, cancel := context.WithTimeout(ctx, databaseTimeout)
	defer cancel()
	w.conn, err = pgconn.ConnectConfig(dialCtx, config)
	if err == nil {
		err = w.conn.Exec(dialCtx, limitSilence).Close()
	}
	if err != nil {
		return explainRefusal("connecting for replication", err)
	}

	slow := time.AfterFunc(5*heartbeat, func() {
		w.follower.Logger.Warn("cachedsql: the follower cannot start before the transactions that are writing now have ended; see pg_stat_activity and pg_prepared_xacts")
	})
	w.slot = "cachedsql_" + strings.ToLower(rand.Text())
	_, err = pglogrepl.CreateReplicationSlot(ctx, w.conn, w.slot, "pgoutput",
		pglogrepl.CreateReplicationSlotOptions{Temporary: true, SnapshotAction: "NOEXPORT_SNAPSHOT"})
	slow.Stop()
	if err != nil {
		return explainRefusal("creating a temporary replication slot", err)
	}
	err = pglogrepl.StartReplication(ctx, w.conn, w.slot, 0, pglogrepl.StartReplicationOptions{PluginArgs: []string{
		"proto_version '1'", "publication_names '" + strings.ReplaceAll(w.tags.quote(w.follower.publication), "'", "''") + "'",
	}})
	if err != nil {
		return fmt.Errorf("starting replication: %w", err)
	}
	return w.listRunning(ctx)
}

// listRunning finds the transactions that may have committed before the slot began, and not be visible yet.
func (w *wal) listRunning(ctx context.Context) error {
	rows, err := query(ctx, w.db, `SELECT txid_snapshot_xip(txid_current_snapshot())
		UNION ALL SELECT generate_series(txid_snapshot_xmax(txid_current_snapshot()), txid_current() - 1)`)
	for _, row := range rows {
		id, err := parseXID(row[0])
		if err != nil {
			return err
		}
		w.running = append(w.running, txID{number: uint64(id)})
	}
	return err
}

func (w *wal) read(ctx context.Context, emit emitFunc) error {
	for _, m := range w.running {
		emit(m, invalidate.Change{Extent: invalidate.Schema})
	}
	var received pglogrepl.LSN
	for heard := time.Now(); time.Since(heard) < databaseTimeout; {
		// The slot is never read again, so the server may discard all that has arrived.
		err := pglogrepl.SendStandbyStatusUpdate(ctx, w.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: received, ReplyRequested: true})
		if err != nil {
			return fmt.Errorf("reporting to the server: %w", err)
		}
		position, err := w.readUntilReport(ctx, emit)
		if err != nil {
			return err
		}
		if position != 0 {
			received = max(received, position)
			heard = time.Now()
		}
	}
	return errors.New("the replication stream has fallen silent")
}

// readUntilReport reads until it is time to report to the server, and returns the furthest position heard of.
func (w *wal) readUntilReport(ctx context.Context, emit emitFunc) (position pglogrepl.LSN, err error) {
	untilReport, cancel := context.WithTimeout(ctx, heartbeat)
	defer cancel()
	for {
		message, err := w.conn.ReceiveMessage(untilReport)
		if pgconn.Timeout(err) && untilReport.Err() != nil && !w.conn.IsClosed() {
			return position, ctx.Err()
		}
		if err != nil {
			return 0, fmt.Errorf("reading the replication stream: %w", err)
		}
		switch m := message.(type) {
		case *pgproto3.ErrorResponse:
			return 0, fmt.Errorf("reading the replication stream: %w", pgconn.ErrorResponseToPgError(m))
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return 0, errors.New("the server has ended the replication stream")
		case *pgproto3.CopyData:
			at, reply, err := w.handleFrame(ctx, m.Data, emit)
			position = max(position, at)
			if reply || err != nil {
				return position, err
			}
		}
	}
}

// handleFrame returns the frame's position, and whether the server has asked for a report.
func (w *wal) handleFrame(ctx context.Context, frame []byte, emit emitFunc) (at pglogrepl.LSN, reply bool, err error) {
	if len(frame) > 0 && frame[0] == pglogrepl.PrimaryKeepaliveMessageByteID {
		keepalive, err := pglogrepl.ParsePrimaryKeepaliveMessage(frame[1:])
		return keepalive.ServerWALEnd, keepalive.ReplyRequested, err
	}
	if len(frame) == 0 || frame[0] != pglogrepl.XLogDataByteID {
		return 0, false, errors.New("the replication stream has a message of an unknown kind")
	}
	data, err := pglogrepl.ParseXLogData(frame[1:])
	if err != nil {
		return 0, false, err
	}
	message, err := pglogrepl.Parse(data.WALData)
	if err != nil {
		return 0, false, fmt.Errorf("decoding the replication stream: %w", err)
	}
	change, err := w.handle(ctx, message)
	emit(w.current, change)
	return data.WALStart, false, err
}

func (w *wal) visible(ctx context.Context, _ []pendingChange) (func(txID) bool, error) {
	row, err := queryRow(ctx, w.db, "SELECT txid_current_snapshot()::text")
	if err != nil {
		return nil, err
	}
	return visibleIn(row[0])
}

// visibleIn returns a test for the transactions that a snapshot sees. A snapshot is written xmin:xmax:running,running.
func visibleIn(snapshot string) (func(txID) bool, error) {
	var ids []uint32
	for _, field := range strings.FieldsFunc(snapshot, func(r rune) bool { return r == ':' || r == ',' }) {
		id, err := parseXID(field)
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	if len(ids) < 2 {
		return nil, fmt.Errorf("malformed snapshot %q", snapshot)
	}
	xmax, running := ids[1], ids[2:]
	return func(tx txID) bool {
		id := uint32(tx.number)
		// IDs wrap around, so they are compared by the sign of their difference.
		return int32(id-xmax) < 0 && !slices.Contains(running, id)
	}, nil
}

// parseXID returns the low half of a transaction ID, which is all that the stream has.
func parseXID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 64)
	return uint32(id), err
}

func (w *wal) close() {
	if w.conn != nil {
		ctx, cancel := context.WithTimeout(context.Background(), heartbeat)
		defer cancel()
		_ = w.conn.Close(ctx) // The socket is closed whatever the error, and the slot goes with it.
	}
	_ = w.db.Close() // Nothing was written, so nothing can be lost.
}
