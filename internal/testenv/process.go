package testenv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	nobody       = 65534 // servers refuse to run as root
)

// Process is a running server. Only a private one may be killed, frozen or restarted, and by one
// goroutine at a time.
type Process struct {
	Addr string // host:port
	Port string
	Dir  string // its working directory, removed at the end

	path  string
	args  []string
	quit  syscall.Signal // ends it at once
	ready func(ctx context.Context, addr string) error
	t     testing.TB // nil for a shared server

	pid        int
	exited     chan struct{} // nil while it is not running
	unwatch    func()
	unwatchDir func()
}

// Start runs any other server, such as pgbouncer or memcached, until the test ends, and waits until it
// accepts connections. args is given the server's directory, where it may write files, and its port.
func Start(t testing.TB, name string, args func(dir, port string) []string) *Process {
	t.Helper()
	p := &Process{path: program{name: name}.find(t), quit: syscall.SIGKILL, ready: accepts}
	return private(t, p, p.start(nil, func() []string { return args(p.Dir, p.Port) }))
}

func accepts(ctx context.Context, addr string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// start makes the directory, runs the command line that setup returns, if there is one, and launches the server.
func (p *Process) start(setup, args func() []string) (err error) {
	p.Dir, err = os.MkdirTemp(scratchRoot(), "cachedsql-")
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			p.stop()
		}
	}()
	p.unwatchDir, err = whenOrphaned(`sleep 2; rm -rf "$1"`, p.Dir)
	if err != nil {
		return err
	}
	if setup != nil {
		if err := p.chownDir(); err != nil {
			return err
		}
		line := setup()
		if out, err := p.command(line[0], line[1:]).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w\n%s", line[0], err, out)
		}
	}
	for range 3 { // another program may take the port first
		p.Addr, p.Port, err = freePort()
		if err != nil {
			return err
		}
		p.args = args()
		if err := p.chownDir(); err != nil {
			return err
		}
		err = p.launch()
		if !errors.Is(err, errExited) {
			break
		}
	}
	return err
}

// scratchRoot prefers memory, where a database is made much faster, if there is plenty. It is never
// TMPDIR, which may be closed to the server's user or too long for a socket's name.
func scratchRoot() string {
	const memory, plenty = "/dev/shm", 4 << 30
	var space syscall.Statfs_t
	if syscall.Statfs(memory, &space) == nil && space.Bavail*uint64(space.Bsize) > plenty {
		return memory
	}
	return "/tmp"
}

func freePort() (addr, port string, err error) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", "", err
	}
	addr = l.Addr().String()
	_, port, err = net.SplitHostPort(addr)
	return addr, port, errors.Join(err, l.Close())
}

// chownDir gives the directory to the user that the server runs as.
func (p *Process) chownDir() error {
	if os.Geteuid() != 0 {
		return nil
	}
	return filepath.WalkDir(p.Dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
}

func (p *Process) command(path string, args []string) *exec.Cmd {
	cmd := command(path, args...)
	cmd.Dir = p.Dir
	cmd.Env = append(os.Environ(), "HOME="+p.Dir, "TMPDIR="+p.Dir, "LC_ALL=C", "TZ=UTC")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

var errExited = errors.New("exited while starting")

func (p *Process) launch() error {
	log, err := os.OpenFile(filepath.Join(p.Dir, "server.log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o644)
	if err != nil {
		return err
	}
	cmd := p.command(p.path, p.args)
	cmd.Stdout, cmd.Stderr = log, log
	if err := errors.Join(cmd.Start(), log.Close()); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.pid = cmd.Process.Pid
	p.exited = exited
	go func() {
		_ = cmd.Wait() // it only ever ends by a signal or a fault that its log explains
		close(exited)
	}()
	p.unwatch, err = whenOrphaned(`kill -"$2" "$1"; kill -CONT "$1" $(pgrep -P "$1")`, strconv.Itoa(p.pid), strconv.Itoa(int(p.quit)))
	if err == nil {
		err = p.awaitReady()
	}
	if err != nil {
		p.kill()
		return fmt.Errorf("%s: %w\n%s", p.path, err, p.Log())
	}
	return nil
}

func (p *Process) awaitReady() error {
	for deadline := time.Now().Add(startTimeout); ; {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		err := p.ready(ctx, p.Addr)
		cancel()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-p.exited:
			return errExited
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// whenOrphaned runs a shell script if this process ends, however it ends, before cancel is called.
// The shell waits on a pipe that only this process holds open.
func whenOrphaned(script string, args ...string) (cancel func(), err error) {
	cmd := command("/bin/sh", append([]string{"-c", "read -r line; " + script, "sh"}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of reach of the terminal's interrupt
	if _, err := cmd.StdinPipe(); err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}, nil
}

// signal reaches the server's children too: PostgreSQL's leave its process group.
func (p *Process) signal(sig syscall.Signal) {
	if !p.running() {
		return
	}
	_ = syscall.Kill(p.pid, sig)
	children, _ := command("pgrep", "-P", strconv.Itoa(p.pid)).Output() // fails when there are none
	for child := range strings.FieldsSeq(string(children)) {
		if pid, err := strconv.Atoi(child); err == nil {
			_ = syscall.Kill(pid, sig)
		}
	}
}

func (p *Process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.exited != nil
	}
}

func (p *Process) kill() {
	if p.running() {
		_ = syscall.Kill(p.pid, p.quit)
		p.signal(syscall.SIGCONT) // a frozen server cannot act on a signal that it handles
		<-p.exited
	}
	if p.unwatch != nil {
		p.unwatch()
	}
	p.exited = nil
	p.unwatch = nil
}

func (p *Process) stop() {
	p.kill()
	_ = os.RemoveAll(p.Dir)
	if p.unwatchDir != nil {
		p.unwatchDir()
	}
}

func (p *Process) own(t testing.TB) {
	p.t = t
	t.Cleanup(p.stop)
}

func (p *Process) mustBePrivate() {
	if p.t == nil {
		panic("testenv: other tests use this server: start a private one")
	}
}

// Kill ends the server as a crash does, and waits until it is gone.
func (p *Process) Kill() {
	p.mustBePrivate()
	p.kill()
}

// Freeze suspends the server. Its sockets stay open, and nothing answers on them.
func (p *Process) Freeze() {
	p.mustBePrivate()
	p.signal(syscall.SIGSTOP)
}

// Thaw lets a frozen server go on.
func (p *Process) Thaw() { p.signal(syscall.SIGCONT) }

// Restart kills the server if it is running, starts it with the same port and files, and waits until it answers.
func (p *Process) Restart() {
	p.Kill()
	p.t.Helper()
	if err := p.launch(); err != nil {
		p.t.Fatal(err)
	}
}

// Log returns what the server has printed.
func (p *Process) Log() string {
	text, err := os.ReadFile(filepath.Join(p.Dir, "server.log"))
	if err != nil {
		return err.Error()
	}
	return string(text)
}
