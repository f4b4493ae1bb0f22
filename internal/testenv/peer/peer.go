// Package peer runs a database handle in a second operating-system process, for tests.
//
// The process is the test binary started again, so the test's package must import the drivers that
// it names and call [Main] from TestMain.
package peer

import (
	"errors"
	"io"
	"net/rpc"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
)

// closeTimeout is how long a peer may take to close its handle and exit.
const closeTimeout = time.Minute

// Peer is a [Client] in another process.
type Peer struct {
	t      testing.TB
	cmd    *exec.Cmd
	client *rpc.Client
	end    sync.Once
}

// pipes joins the two directions of the link between a test and its peer.
type pipes struct {
	io.Reader
	io.WriteCloser
}

// Start starts a process that opens a handle. It ends with the test, or with the test binary.
func Start(t testing.TB, driver, dsn string) *Peer {
	t.Helper()
	if os.Getenv(driverSetting) != "" {
		t.Fatal("peer: TestMain must call peer.Main")
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self)
	// The race detector would otherwise sleep for a second at exit.
	cmd.Env = append(os.Environ(), driverSetting+"="+driver, dsnSetting+"="+dsn, "GORACE=atexit_sleep_ms=0 "+os.Getenv("GORACE"))
	cmd.Stderr = t.Output()
	// The kernel hangs up on a stopped process group whose parent dies, so a frozen peer is not left behind.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	in, inErr := cmd.StdinPipe()
	out, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	p := &Peer{t: t, cmd: cmd, client: rpc.NewClient(pipes{out, in})}
	t.Cleanup(p.Close)
	return p
}

// Do runs a command in the peer. If the peer is gone, the Result's error says so.
func (p *Peer) Do(c Command) Result {
	var r Result
	if err := p.client.Call("Peer.Do", c, &r); err != nil {
		return Result{Err: "peer: " + err.Error()}
	}
	return r
}

// Query runs a query on the peer's pool.
func (p *Peer) Query(query string, args ...any) Result {
	return p.Do(Command{Op: Query, SQL: query, Args: args})
}

// Exec runs a statement on the peer's pool.
func (p *Peer) Exec(query string, args ...any) Result {
	return p.Do(Command{Op: Exec, SQL: query, Args: args})
}

// Stats returns the counters of the peer's cache.
func (p *Peer) Stats() cachedsql.Stats {
	var stats cachedsql.Stats
	if err := p.client.Call("Peer.Stats", true, &stats); err != nil {
		p.t.Errorf("peer: %v", err)
	}
	return stats
}

// Freeze suspends a process that is running. Calls wait until [Peer.Thaw]. It returns once all threads have stopped,
// which on a busy machine can be well after the signal.
func (p *Peer) Freeze() {
	err := p.cmd.Process.Signal(syscall.SIGSTOP)
	for interrupted := err == nil; interrupted; interrupted = errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.cmd.Process.Pid, nil, syscall.WUNTRACED, nil)
	}
}

// Thaw lets a frozen process go on.
func (p *Peer) Thaw() { _ = p.cmd.Process.Signal(syscall.SIGCONT) }

// Kill ends the process with no chance to clean up, and waits until it is gone.
func (p *Peer) Kill() {
	p.end.Do(func() {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	})
}

// Close ends the peer's tasks, closes its handle and waits for it to exit.
// A peer that has crashed, met a data race or hangs fails the test.
func (p *Peer) Close() {
	p.end.Do(func() {
		p.Thaw()
		_ = p.client.Close()
		dump := time.AfterFunc(closeTimeout, func() { _ = p.cmd.Process.Signal(syscall.SIGQUIT) })
		defer dump.Stop()
		if err := p.cmd.Wait(); err != nil {
			p.t.Errorf("peer: %v", err)
		}
	})
}
