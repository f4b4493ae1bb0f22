package engine

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/fault"
	"github.com/cachedsql/cachedsql/internal/session"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/invalidate"
)

const (
	readItem  = "SELECT n FROM item"
	readShop  = "SELECT n FROM shop"
	writeItem = "UPDATE item SET n = n + 1"
)

var errLostReply = errors.New("the reply was lost")

// A fakeServer has the tables item and shop. Every query gives one row with the number of writes that have committed.
// It is also the dialect, the connector and the keys of the engine under test.
type fakeServer struct {
	dialect.Dialect
	name string

	mu      sync.Mutex
	commits int64
	dials   int
	// sent has the statements that callers and reloads have sent, each with its arguments.
	sent []string
	// midQuery, if it is set, runs after a query has read its row.
	midQuery func()
}

func newEngine(t *testing.T, change ...func(*Config)) (*Engine, *fakeServer) {
	server := &fakeServer{name: t.Name()}
	config := Config{
		Dialect: server, Connector: server, Keys: server, Faults: fault.NewLog(slog.New(slog.DiscardHandler)),
		DriverIdentity: "fake", OpenRedis: func() redis.UniversalClient { return nil },
		Permits: func(_, _ []catalog.Name) bool { return true },
		Mode:    ModeAuto, TTL: time.Hour, MaxResultBytes: 1 << 20, MemoryBytes: 1 << 20,
	}
	for _, f := range change {
		f(&config)
	}
	e := New(config)
	t.Cleanup(func() { _ = e.Close() })
	return e, server
}

func (*fakeServer) Traits() dialect.Traits {
	return dialect.Traits{Name: "fake", Embedded: true, Recalls: true}
}
func (s *fakeServer) NewTransport() Transport     { return &fakeConn{server: s} }
func (*fakeServer) Reaches(string) bool           { return true }
func (*fakeServer) Close() error                  { return nil }
func (*fakeServer) Fragment(_, key string) []byte { return []byte(key) }

func (*fakeServer) Shared(uint64, string, string, []byte) string { return "" }

func (*fakeServer) AppendArgs(key []byte, scope string, _ bool, args []driver.NamedValue) ([]byte, bypass.Reason) {
	return fmt.Append(key, scope, args), bypass.None
}

func (s *fakeServer) receive(text string, args []driver.NamedValue) (commits int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, arg := range args {
		text += fmt.Sprintf(" [%s]", arg.Value)
	}
	s.sent = append(s.sent, text)
	return s.commits
}

func (s *fakeServer) commit() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.commits++
}

// received returns what has been sent since the last call.
func (s *fakeServer) received() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	sent := s.sent
	s.sent = nil
	return sent
}

func (s *fakeServer) expect(t *testing.T, want ...string) {
	t.Helper()
	if got := s.received(); !slices.Equal(got, want) {
		t.Fatalf("the server got %q, want %q", got, want)
	}
}

// A fakeConn is both a Transport and its Link.
type fakeConn struct {
	invalidate.Locks
	server *fakeServer
}

func (c *fakeConn) Dial(context.Context) error {
	c.server.mu.Lock()
	defer c.server.mu.Unlock()
	c.server.dials++
	return nil
}

func (c *fakeConn) Load(_ context.Context, text string, args []driver.NamedValue, _ bool, limit Limit) (Loaded, error) {
	result := &codec.Result{Columns: []codec.Column{{Name: "n"}}, Cells: []driver.Value{c.server.receive(text, args)}}
	if c.server.midQuery != nil {
		c.server.midQuery()
	}
	return Loaded{Result: result, Truncated: limit.Bytes < 8}, nil
}

func (c *fakeConn) Session(context.Context) (*dialect.Session, error) {
	return &dialect.Session{
		Database: c.server.name, ReadCommitted: true,
		Syntax: sql.Syntax{Family: sql.MySQL}, Env: catalog.Env{Path: []string{"main"}, RoutinePath: []string{""}},
	}, nil
}

func (*fakeConn) Relations(_ context.Context, names []catalog.Name) (found []*catalog.Relation, _ error) {
	for _, name := range names {
		if name.Schema == "main" && (name.Name == "item" || name.Name == "shop") {
			found = append(found, &catalog.Relation{Name: name})
		}
	}
	return found, nil
}

func (*fakeConn) Routines(_ context.Context, names []catalog.Name) (found []*catalog.Routine, _ error) {
	for _, name := range names {
		if strings.EqualFold(name.Name, "found_rows") {
			found = append(found, &catalog.Routine{Name: name, BuiltIn: true, Behaviour: catalog.Volatile})
		}
	}
	return found, nil
}

func (*fakeConn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) {
	return nil, errors.ErrUnsupported
}

func (c *fakeConn) NewLink() dialect.Link                               { return c }
func (*fakeConn) Ping(context.Context) error                            { return nil }
func (*fakeConn) Close() error                                          { return nil }
func (*fakeConn) Temporary(context.Context, catalog.Name) (bool, error) { return false, nil }
func (*fakeConn) TxStatus(context.Context) dialect.TxStatus             { return dialect.TxIdle }
func (*fakeConn) Reset(context.Context) (bool, error)                   { return false, nil }
func (*fakeConn) Alive() bool                                           { return true }
func (*fakeConn) Settled(err error) bool                                { return !errors.Is(err, errLostReply) }

// A client does for a Conn what the root package does.
type client struct {
	*Conn
	t      *testing.T
	server *fakeServer
}

func connect(t *testing.T, e *Engine) client {
	t.Helper()
	server := e.config.Connector.(*fakeServer)
	c, err := e.Connect(t.Context(), server.NewTransport())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return client{c, t, server}
}

// get returns the number that a query gives, and whether that was a hit.
func (c client) get(ctx context.Context, req Request) (n int64, hit bool) {
	var loaded Loaded
	result, err := c.Read(ctx, req, func(limit Limit, closed func(error)) (_ Loaded, err error) {
		loaded, err = c.transport.Load(ctx, req.Text, req.Args, false, limit)
		closed(err)
		return loaded, err
	})
	if err != nil {
		c.t.Errorf("%s: %v", req.Text, err)
		return -1, false
	}
	if result != nil {
		return result.Cells[0].(int64), true
	}
	return loaded.Result.Cells[0].(int64), false
}

func (c client) want(ctx context.Context, text string, want int64, wantHit bool) {
	c.t.Helper()
	if n, hit := c.get(ctx, Request{Text: text}); n != want || hit != wantHit {
		c.t.Fatalf("%s gave %d with hit %t, want %d with hit %t", text, n, hit, want, wantHit)
	}
}

func (c client) wantMiss(text string, want int64) {
	c.t.Helper()
	c.want(c.t.Context(), text, want, false)
}

func (c client) wantHit(text string, want int64) {
	c.t.Helper()
	c.want(c.t.Context(), text, want, true)
}

// exec sends a statement. The server then does what it is told.
func (c client) exec(text string, onServer ...func()) {
	c.t.Helper()
	c.must(c.Write(c.t.Context(), Request{Text: text}, func() error {
		c.server.receive(text, nil)
		for _, f := range onServer {
			f()
		}
		return nil
	}))
}

func (c client) begin(ctx context.Context) {
	c.t.Helper()
	c.must(c.Begin(ctx, session.DefaultIsolation, succeed))
}

func (c client) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func succeed() error { return nil }
