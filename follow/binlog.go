package follow

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/go-sql-driver/mysql"

	"github.com/cachedsql/cachedsql/invalidate"
)

// binlog is the stream of MySQL and MariaDB.
type binlog struct {
	follower *follower
	tags     *tagger
	db       *sql.DB
	mariaDB  bool
	// account is written as GRANT wants it.
	account string

	syncer *replication.BinlogSyncer
	events *replication.BinlogStreamer
	// first is the event that showed that the account may replicate. It has the server's own ID.
	first *replication.BinlogEvent

	// Only read uses the remaining fields. current is the transaction that the events belong to.
	current txID
	// group has the changes of MariaDB's latest group commit, whose ID is groupID. When the server starts a new file,
	// they are saved in lastGroupOfFile for checkpoint. firstFile is set until the stream's first checkpoint.
	group, lastGroupOfFile invalidate.Change
	groupID                uint64
	firstFile              bool
}

func connectBinlog(ctx context.Context, f *follower, tags *tagger) (stream, error) {
	b := &binlog{follower: f, tags: tags, db: sql.OpenDB(f.Inner)}
	err := b.check(ctx)
	if err == nil {
		err = b.start(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// start opens the stream, and waits for its first event.
func (b *binlog) start(ctx context.Context) error {
	config, err := b.config(ctx)
	if err != nil {
		return err
	}
	b.syncer = replication.NewBinlogSyncer(config)
	b.events, err = b.startSync(ctx)
	if err == nil {
		b.first, err = b.events.GetEvent(ctx)
	}
	if err == nil {
		return nil
	}
	if refusal, ok := errors.AsType[*gomysql.MyError](err); ok {
		if refusal.Code == erAccessDenied || refusal.Code == erSpecificAccess {
			return checklist{"the account may not read the binary log: run " + b.grant("REPLICATION SLAVE", "*")}.err()
		}
	}
	return fmt.Errorf("asking for the binary log: %w", err)
}

// startSync asks for every transaction that is not visible yet.
func (b *binlog) startSync(ctx context.Context) (*replication.BinlogStreamer, error) {
	if b.mariaDB {
		from, err := b.snapshotPosition(ctx)
		if err != nil {
			return nil, err
		}
		return b.syncer.StartSync(from)
	}
	from, err := b.executed(ctx)
	if err != nil {
		return nil, err
	}
	return b.syncer.StartSyncGTID(from)
}

func (b *binlog) config(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	dsn, err := mysql.ParseDSN(b.follower.dsn)
	if err != nil {
		return replication.BinlogSyncerConfig{}, errors.New("invalid DSN") // The parser's error could quote it.
	}
	if dsn.AllowFallbackToPlaintext {
		cipher, err := queryRow(ctx, b.db, "SHOW SESSION STATUS LIKE 'Ssl_cipher'")
		if err != nil {
			return replication.BinlogSyncerConfig{}, err
		}
		if cipher[1] == "" {
			dsn.TLS = nil
		}
	}
	config := replication.BinlogSyncerConfig{
		// A server drops the replica whose ID a new one has. Real ones tend to have low numbers.
		ServerID: rand.Uint32() | 1<<31,
		Flavor:   gomysql.MySQLFlavor, Host: dsn.Addr, User: dsn.User, Password: dsn.Passwd, TLSConfig: dsn.TLS,
		HeartbeatPeriod: heartbeat, ReadTimeout: databaseTimeout, DisableRetrySync: true, DiscardGTIDSet: true,
		EventCacheCount: 64, TimestampStringLocation: time.UTC, RowsEventDecodeFunc: b.decodeRows,
		Logger: slog.New(slog.DiscardHandler),
		Dialer: dialOnce(ctx, dsn.Net, dsn.Addr),
	}
	if b.mariaDB {
		config.Flavor = gomysql.MariaDBFlavor
	}
	return config, nil
}

// dialOnce returns a dialer that makes one connection, and closes it when ctx ends because the syncer takes no
// context. It refuses a second one: at Close the syncer would dial again to KILL its connection's ID, which after a
// restart of the server belongs to someone else.
func dialOnce(ctx context.Context, network, address string) func(context.Context, string, string) (net.Conn, error) {
	dialed := false
	return func(dialCtx context.Context, _, _ string) (net.Conn, error) {
		if dialed {
			return nil, net.ErrClosed
		}
		dialed = true
		conn, err := new(net.Dialer).DialContext(dialCtx, network, address)
		if err == nil {
			context.AfterFunc(ctx, func() { _ = conn.Close() })
		}
		return conn, err
	}
}

func (b *binlog) read(ctx context.Context, emit emitFunc) error {
	for event := b.first; ; {
		err := b.handle(ctx, event, emit)
		if err != nil {
			return err
		}
		event, err = b.events.GetEvent(ctx)
		if unreadable, ok := errors.AsType[*replication.EventError](err); ok {
			// The library's error is left out because it quotes users' data.
			return fmt.Errorf("cannot read a %s in the binary log", unreadable.Header.EventType)
		}
		if err != nil {
			return fmt.Errorf("reading the binary log: %w", err)
		}
	}
}

// watch notices a switchover, after which the old primary's log may stay silent.
func (b *binlog) watch(ctx context.Context, _ emitFunc) error {
	for sleep(ctx, heartbeat) == nil {
		row, err := queryRow(ctx, b.db, "SELECT "+isReadOnly+", @@GLOBAL.server_id")
		switch {
		case err != nil:
			return err
		case row[0] != "0":
			return errors.New(needsPrimary)
		case row[1] != fmt.Sprint(b.first.Header.ServerID):
			return errMoved
		}
	}
	return ctx.Err()
}

func (b *binlog) close() {
	if b.syncer != nil {
		b.syncer.Close()
	}
	_ = b.db.Close() // Nothing was written, so nothing can be lost.
}
