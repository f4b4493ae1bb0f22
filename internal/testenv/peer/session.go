package peer

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/cachedsql/cachedsql"
)

// Op is what a [Command] does.
type Op uint8

// The operations. Transactions need a pinned connection.
const (
	Query Op = iota // read to the end
	First           // closed after the first row, as QueryRow does
	Exec
	Begin
	Commit
	Rollback
)

// Command is one call on a handle.
type Command struct {
	Op    Op
	Conn  string // names a pinned connection, taken from the pool at first use; "" is the pool
	SQL   string
	Args  []any // nil and Go's basic types
	Level sql.IsolationLevel
	// Prepared runs the statement through a sql.Stmt that is kept for later commands. A statement
	// that cannot be prepared is run directly, and the Result says why.
	Prepared bool
}

// Client runs commands on one handle: a [Session] in this process or a [Peer] in another.
// Commands may overlap unless they share a Conn.
type Client interface {
	Do(Command) Result
	Stats() cachedsql.Stats // zero on a plain driver
	Close()
}

// Session is a [Client] in this process.
type Session struct {
	db *sql.DB

	mu    sync.Mutex
	lanes map[string]*lane
}

// runner is a pool, a connection or a transaction.
type runner interface {
	ExecContext(context.Context, string, ...any) (sql.Result, error)
	QueryContext(context.Context, string, ...any) (*sql.Rows, error)
}

// lane is the pool or one pinned connection.
type lane struct {
	runner
	prepare func(context.Context, string) (*sql.Stmt, error)
	stmts   map[string]*sql.Stmt
	conn    *sql.Conn // nil for the pool
	tx      *sql.Tx
}

// NewSession takes over db.
func NewSession(db *sql.DB) *Session {
	pool := &lane{runner: db, prepare: db.PrepareContext, stmts: map[string]*sql.Stmt{}}
	return &Session{db: db, lanes: map[string]*lane{"": pool}}
}

// Do runs a command.
func (s *Session) Do(c Command) Result {
	ctx := context.Background()
	var r Result
	l, err := s.lane(ctx, c.Conn)
	if err == nil {
		err = l.do(ctx, c, &r)
	}
	r.Err = describeError(err)
	return r
}

// Stats returns the counters of the handle's cache.
func (s *Session) Stats() cachedsql.Stats {
	if cache, ok := cachedsql.From(s.db); ok {
		return cache.Stats()
	}
	return cachedsql.Stats{}
}

// Close rolls back what is open and closes the handle.
func (s *Session) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range s.lanes {
		if l.tx != nil {
			_ = l.tx.Rollback()
		}
		if l.conn != nil {
			_ = l.conn.Close()
		}
	}
	_ = s.db.Close()
}

func (s *Session) lane(ctx context.Context, name string) (*lane, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lanes[name] == nil {
		conn, err := s.db.Conn(ctx)
		if err != nil {
			return nil, err
		}
		s.lanes[name] = &lane{runner: conn, prepare: conn.PrepareContext, stmts: map[string]*sql.Stmt{}, conn: conn}
	}
	return s.lanes[name], nil
}

func (l *lane) do(ctx context.Context, c Command, r *Result) error {
	switch c.Op {
	case Query, First:
		rows, err := l.runnerFor(ctx, c, r).QueryContext(ctx, c.SQL, c.Args...)
		if err != nil {
			return err
		}
		return r.readRows(rows, c.Op == First)
	case Exec:
		result, err := l.runnerFor(ctx, c, r).ExecContext(ctx, c.SQL, c.Args...)
		if err == nil {
			r.Affected, r.InsertID = describeCount(result.RowsAffected()), describeCount(result.LastInsertId())
		}
		return err
	case Begin:
		return l.begin(ctx, c.Level)
	case Commit:
		return l.end((*sql.Tx).Commit)
	case Rollback:
		return l.end((*sql.Tx).Rollback)
	}
	return fmt.Errorf("peer: unknown operation %d", c.Op)
}

func (l *lane) begin(ctx context.Context, level sql.IsolationLevel) error {
	if l.conn == nil || l.tx != nil {
		return errors.New("peer: Begin needs a pinned connection without a transaction")
	}
	tx, err := l.conn.BeginTx(ctx, &sql.TxOptions{Isolation: level})
	if err == nil {
		l.tx, l.runner = tx, tx
	}
	return err
}

func (l *lane) end(how func(*sql.Tx) error) error {
	tx := l.tx
	if tx == nil {
		return sql.ErrTxDone
	}
	l.tx, l.runner = nil, l.conn
	return how(tx)
}

// runnerFor prepares on the connection, not the transaction, so that one statement is used on both sides of BEGIN.
func (l *lane) runnerFor(ctx context.Context, c Command, r *Result) runner {
	if !c.Prepared {
		return l.runner
	}
	if l.stmts[c.SQL] == nil {
		stmt, err := l.prepare(ctx, c.SQL)
		if err != nil {
			r.PrepareErr = describeError(err)
			return l.runner
		}
		l.stmts[c.SQL] = stmt
	}
	return prepared{l.stmts[c.SQL]}
}

// prepared is a runner that knows its text already.
type prepared struct{ stmt *sql.Stmt }

func (p prepared) ExecContext(ctx context.Context, _ string, args ...any) (sql.Result, error) {
	return p.stmt.ExecContext(ctx, args...)
}

func (p prepared) QueryContext(ctx context.Context, _ string, args ...any) (*sql.Rows, error) {
	return p.stmt.QueryContext(ctx, args...)
}
