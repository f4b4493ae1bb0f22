package protect

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const gateMark = "/* gate */"

// A gate is a proxy that counts the queries that have gateMark in them, and holds back their replies. To the client that is a
// slow query which read its rows at the start.
type gate struct {
	addr string
	// runs counts the queries that the database has answered, and holding those whose replies are still here.
	runs, holding atomic.Int64
	delay         atomic.Int64
	// next, if it is set, says whether to deliver the next reply.
	next atomic.Pointer[chan bool]
	over chan struct{}
}

func newGate(t *testing.T, target string) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	g := &gate{addr: listener.Addr().String(), over: make(chan struct{})}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := net.Dial("tcp", target)
			if err != nil {
				_ = client.Close()
				continue
			}
			var marked atomic.Bool
			running.Go(func() {
				relay(client, server, func(data []byte) bool {
					marked.CompareAndSwap(false, bytes.Contains(data, []byte(gateMark)))
					return true
				})
			})
			running.Go(func() { relay(server, client, func([]byte) bool { return !marked.Swap(false) || g.hold() }) })
		}
	})
	t.Cleanup(func() {
		close(g.over)
		_ = listener.Close()
		running.Wait()
	})
	return g
}

func relay(from, to net.Conn, pass func([]byte) bool) {
	defer from.Close()
	defer to.Close()
	for buffer := make([]byte, 16<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (g *gate) hold() (deliver bool) {
	decision := g.next.Swap(nil)
	g.runs.Add(1)
	g.holding.Add(1)
	defer g.holding.Add(-1)
	if decision == nil {
		time.Sleep(time.Duration(g.delay.Load()))
		return true
	}
	select {
	case deliver = <-*decision:
	case <-g.over:
	}
	return deliver
}

func (g *gate) slow() { g.delay.Store(int64(slowQuery)) }

// catch holds the reply to the query that cause sends, until end delivers it or breaks its connection.
func (s *site) catch(cause func()) (end func(deliver bool)) {
	s.Helper()
	decision := make(chan bool, 1)
	s.gate.next.Store(&decision)
	before := s.gate.runs.Load()
	cause()
	s.until("the database has answered", func() bool { return s.gate.runs.Load() > before })
	return func(deliver bool) { decision <- deliver }
}

// runs returns how many queries the database runs during do.
func (s *site) runs(do func()) int64 {
	before := s.gate.runs.Load()
	do()
	return s.gate.runs.Load() - before
}
