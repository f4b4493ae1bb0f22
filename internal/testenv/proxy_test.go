package testenv

import (
	"bufio"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"
)

// counter increments a key in Redis over one connection.
type counter struct {
	net.Conn
	replies *bufio.Reader
}

func dialCounter(t *testing.T, addr string) counter {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return counter{conn, bufio.NewReader(conn)}
}

// add returns the new value as Redis writes it, or "" if no reply comes in time.
func (c counter) add(n int, wait time.Duration) string {
	_ = c.SetDeadline(time.Now().Add(wait))
	_, _ = fmt.Fprintf(c, "INCRBY n %d\r\n", n)
	reply, _ := c.replies.ReadString('\n')
	return strings.TrimSpace(reply)
}

func TestProxyFaults(t *testing.T) {
	const short, long = 50 * time.Millisecond, 30 * time.Second
	s := StartRedis(t)
	p := NewProxy(t, s.Addr)
	direct, c := dialCounter(t, s.Addr), dialCounter(t, p.Addr)
	expect := func(when, got, want string) {
		t.Helper()
		if got != want {
			t.Fatalf("%s: got %q, want %q", when, got, want)
		}
	}
	reaches := func(value string) {
		t.Helper()
		eventually(t, "the counter is "+value, func() bool { return direct.add(0, long) == value })
	}

	p.Delay(short)
	start := time.Now()
	expect("delayed", c.add(1, long), ":1")
	if took := time.Since(start); took < 2*short {
		t.Errorf("the delayed round trip took only %v", took)
	}
	p.Delay(0)

	p.DropReplies()
	expect("replies dropped", c.add(1, short), "")
	reaches(":2")
	p.Cut()
	expect("cut", dialCounter(t, p.Addr).add(1, long), "")
	p.Heal()

	p.Blackhole()
	expect("blackhole", dialCounter(t, p.Addr).add(1, short), "")
	expect("behind the blackhole", direct.add(0, long), ":2")
	p.Heal()
	reaches(":3")

	if open, total := p.Connections(); open != 1 || total != 2 {
		t.Errorf("%d of %d connections are open, want 1 of 2", open, total)
	}
	if n := p.Count("INCRBY n 1"); n != 3 {
		t.Errorf("saw %d commands, want 3", n)
	}
}
