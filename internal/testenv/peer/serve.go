package peer

import (
	"context"
	"database/sql"
	"encoding/json"
	"log"
	"net/rpc"
	"os"
	"sync"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

const (
	driverSetting = "CACHEDSQL_PEER_DRIVER"
	dsnSetting    = "CACHEDSQL_PEER_DSN"
)

// Main is [testenv.Main] for a package whose tests start peers.
func Main(m *testing.M) {
	driver := os.Getenv(driverSetting)
	if driver == "" {
		testenv.Main(m)
		return
	}
	if err := serve(driver, os.Getenv(dsnSetting)); err != nil {
		log.Fatal(err)
	}
}

// serve answers calls until standard input is closed.
func serve(driver, dsn string) error {
	db, err := sql.Open(driver, dsn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	s := &service{session: NewSession(db), closing: ctx}
	server := rpc.NewServer()
	err = server.RegisterName("Peer", s)
	if err == nil {
		server.ServeConn(pipes{os.Stdin, os.Stdout})
	}
	cancel()
	s.tasks.Wait()
	s.session.Close()
	return err
}

// service is the peer's side of each call, in the shape that net/rpc asks for.
type service struct {
	session *Session
	closing context.Context
	tasks   sync.WaitGroup
}

func (s *service) Do(c Command, r *Result) error {
	*r = s.session.Do(c)
	return nil
}

func (s *service) Stats(_ bool, stats *cachedsql.Stats) error {
	*stats = s.session.Stats()
	return nil
}

type taskCall = struct {
	Name  string
	Input []byte
}

func (s *service) Go(call taskCall, _ *bool) error {
	s.tasks.Go(func() {
		if err := tasks[call.Name](s.closing, s.session.db, call.Input); err != nil {
			log.Fatalf("%s: %v", call.Name, err)
		}
	})
	return nil
}

// tasks is filled while packages are initialised, and so is the same in a test and its peers.
var tasks = map[string]func(context.Context, *sql.DB, []byte) error{}

// Task is code that runs inside a peer, for work that commands over a pipe would slow down.
type Task[In any] struct{ name string }

// NewTask declares a task, and must be called from a package-level variable's initialiser.
// The context ends when the peer is closed. An error ends the peer and fails the test.
func NewTask[In any](name string, run func(context.Context, *sql.DB, In) error) Task[In] {
	tasks[name] = func(ctx context.Context, db *sql.DB, input []byte) error {
		var in In
		if err := json.Unmarshal(input, &in); err != nil {
			return err
		}
		return run(ctx, db, in)
	}
	return Task[In]{name}
}

// Start runs the task in the background on the peer's handle. in travels as JSON.
func (k Task[In]) Start(p *Peer, in In) error {
	input, err := json.Marshal(in)
	if err != nil {
		return err
	}
	return p.client.Call("Peer.Go", taskCall{k.name, input}, new(bool))
}
