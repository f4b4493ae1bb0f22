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

	// The rest is for read. current is the transaction that the events belong to.
	current mark
	// group has the changes of MariaDB's last group commit, and straddling those of the last one before a new file.
	group, straddling invalidate.Change
	groupID           uint64
	firstFile         bool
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

// start asks for all that is not visible yet.
func (b *binlog) start(ctx context.Context) error {
	config, err := b.config(ctx)
	if err != nil {
		return err
	}
	b.syncer = replication.NewBinlogSyncer(config)
	if b.mariaDB {
		var from gomysql.Position
		if from, err = b.snapshotPosition(ctx); err == nil {
			b.events, err = b.syncer.StartSync(from)
		}
	} else {
		var from gomysql.GTIDSet
		if from, err = b.executed(ctx); err == nil {
			b.events, err = b.syncer.StartSyncGTID(from)
		}
	}
	if err == nil {
		b.first, err = b.events.GetEvent(ctx)
	}
	switch refusal, refused := errors.AsType[*gomysql.MyError](err); {
	case refused && (refusal.Code == erAccessDenied || refusal.Code == erSpecificAccess):
		return checklist{"the account may not read the binary log: run " + b.grant("REPLICATION SLAVE", "*")}.err()
	case err != nil:
		return fmt.Errorf("asking for the binary log: %w", err)
	}
	return nil
}

func (b *binlog) config(ctx context.Context) (replication.BinlogSyncerConfig, error) {
	dsn, err := mysql.ParseDSN(b.follower.dsn)
	if err != nil {
		return replication.BinlogSyncerConfig{}, errors.New("invalid DSN") // The connector has accepted it.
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
	dialled := false
	config := replication.BinlogSyncerConfig{
		// A server drops the replica whose ID a new one has. Real ones tend to have low numbers.
		ServerID: rand.Uint32() | 1<<31,
		Flavor:   gomysql.MySQLFlavor, Host: dsn.Addr, User: dsn.User, Password: dsn.Passwd, TLSConfig: dsn.TLS,
		HeartbeatPeriod: heartbeat, ReadTimeout: patience, DisableRetrySync: true, DiscardGTIDSet: true,
		EventCacheCount: 64, TimestampStringLocation: time.UTC, RowsEventDecodeFunc: b.decodeRows,
		Logger: slog.New(slog.DiscardHandler),
		// At Close the syncer would dial again to KILL its connection's ID, which after a restart is another's.
		Dialer: func(dialCtx context.Context, _, _ string) (net.Conn, error) {
			if dialled {
				return nil, net.ErrClosed
			}
			dialled = true
			conn, err := new(net.Dialer).DialContext(dialCtx, dsn.Net, dsn.Addr)
			if err == nil {
				stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
				conn = &watchedConn{conn, stop}
			}
			return conn, err
		},
	}
	if b.mariaDB {
		config.Flavor = gomysql.MariaDBFlavor
	}
	return config, nil
}

// A watchedConn is closed when a context ends, since the syncer takes none.
type watchedConn struct {
	net.Conn
	stop func() bool
}

func (c *watchedConn) Close() error {
	c.stop()
	return c.Conn.Close()
}

func (b *binlog) read(ctx context.Context, emit emitFunc) error {
	for event := b.first; ; {
		err := b.handle(ctx, event, emit)
		if err != nil {
			return err
		}
		event, err = b.events.GetEvent(ctx)
		if unreadable, ok := errors.AsType[*replication.EventError](err); ok {
			return fmt.Errorf("cannot read a %s in the binary log", unreadable.Header.EventType) // The error quotes users' data.
		} else if err != nil {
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
	_ = b.db.Close() // It has only read.
}
