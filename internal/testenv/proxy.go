package testenv

import (
	"bytes"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// Proxy forwards TCP connections to a server, records what clients send, and fails on request.
// It is safe for concurrent use.
type Proxy struct {
	Addr string // where clients connect

	target string
	tasks  sync.WaitGroup

	mu      sync.Mutex
	changed *sync.Cond // the fault changed or a link was closed
	fault   fault
	delay   time.Duration
	links   []*link
}

type fault uint8

const (
	healthy fault = iota
	cut
	blackhole
	dropReplies
)

// link is one client's connection. Proxy.mu guards the fields below the sockets.
type link struct {
	client, server net.Conn

	sent    []byte
	damaged bool // it has lost bytes
	closed  bool
}

// NewProxy listens in front of the server at target, a host and port, until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	p := &Proxy{Addr: listener.Addr().String(), target: target}
	p.changed = sync.NewCond(&p.mu)
	p.tasks.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			p.connect(client)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		p.Cut()
		p.tasks.Wait()
	})
	return p
}

// Cut closes every connection, and each new one at once, until [Proxy.Heal].
func (p *Proxy) Cut() { p.set(cut) }

// Blackhole holds back everything in both directions, closes included, as a network partition does.
// [Proxy.Heal] delivers it late; [Proxy.Cut] loses it.
func (p *Proxy) Blackhole() { p.set(blackhole) }

// DropReplies lets requests through and discards the server's replies.
func (p *Proxy) DropReplies() { p.set(dropReplies) }

// Heal ends the fault, and closes the connections that have lost replies. A delay stays.
func (p *Proxy) Heal() { p.set(healthy) }

func (p *Proxy) set(f fault) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault = f
	for _, l := range p.links {
		resumesAfterLoss := l.damaged && f != dropReplies
		if f == cut || resumesAfterLoss {
			l.close()
		}
	}
	p.changed.Broadcast()
}

// Delay adds d to the latency in each direction from now on.
func (p *Proxy) Delay(d time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delay = d
}

// Connections returns how many connections are open, and how many have ever been forwarded.
func (p *Proxy) Connections() (open, total int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		if !l.closed {
			open++
		}
	}
	return open, len(p.links)
}

// Sent returns the bytes passed to the server so far on each connection, oldest connection first.
// The caller must not change them.
func (p *Proxy) Sent() [][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	sent := make([][]byte, len(p.links))
	for i, l := range p.links {
		sent[i] = slices.Clip(l.sent)
	}
	return sent
}

// Count returns how often text has been passed to the server. A prepared statement's text is sent only once.
func (p *Proxy) Count(text string) int {
	n := 0
	for _, sent := range p.Sent() {
		n += bytes.Count(sent, []byte(text))
	}
	return n
}

func (p *Proxy) connect(client net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.fault == cut {
		_ = client.Close()
		return
	}
	server, err := net.DialTimeout("tcp", p.target, 5*time.Second)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	p.links = append(p.links, l)
	p.forward(l, client, server)
	p.forward(l, server, client)
}

// packet is what one read returned. Without data it is the end of the stream.
type packet struct {
	data []byte
	due  time.Time
}

// forward reads and writes in separate goroutines, so that a delay does not limit throughput.
func (p *Proxy) forward(l *link, from, to net.Conn) {
	queue := make(chan packet, 256)
	p.tasks.Go(func() {
		defer close(queue)
		buf := make([]byte, 16<<10)
		for n := -1; n != 0; {
			n, _ = from.Read(buf) // a socket returns either bytes or an error
			p.mu.Lock()
			due := time.Now().Add(p.delay)
			p.mu.Unlock()
			queue <- packet{bytes.Clone(buf[:n]), due}
		}
	})
	p.tasks.Go(func() {
		for next := range queue {
			sleepUntil(next.due)
			if p.admit(l, to, next.data) {
				_, _ = to.Write(next.data) // the other direction's read meets the same fault
			}
		}
	})
}

// sleepUntil is exact for short waits, which Go's timers round up to a millisecond.
func sleepUntil(due time.Time) {
	if left := time.Until(due); left > 0 && left < time.Millisecond {
		timeout := unix.NsecToTimeval(int64(left))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // What a signal cuts short is slept below.
	}
	time.Sleep(time.Until(due))
}

// admit waits out a blackhole and reports whether data is to be delivered.
func (p *Proxy) admit(l *link, to net.Conn, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.fault == blackhole && !l.closed {
		p.changed.Wait()
	}
	switch {
	case l.closed || len(data) == 0:
		l.close()
		return false
	case to == l.server:
		l.sent = append(l.sent, data...)
	case p.fault == dropReplies:
		l.damaged = true
		return false
	}
	return true
}

func (l *link) close() {
	if !l.closed {
		l.closed = true
		_ = l.client.Close()
		_ = l.server.Close()
	}
}
