package faults

import (
	"testing"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
)

func TestOnlyTheWriterCutOff(t *testing.T) { onBoth(t, writerCutOff) }

func writerCutOff(t *testing.T, d *testenv.Database) {
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	l := warmLoad(t, d, withOwnClient("writer", history.Both, d, proxyURL), process("reader", history.Reader, d, url))
	l.survives(proxy.Blackhole, proxy.Heal)
}

// On MariaDB the second writer queues for the first one's lock, and must take it over.
func TestTwoWritersCutOff(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testenv.Database) {
		node, url := standalone(t)
		first, firstURL := proxied(t, node)
		second, secondURL := proxied(t, node)
		l := warmLoad(t, d, process("first", history.Writer, d, firstURL), process("second", history.Writer, d, secondURL),
			process("reader", history.Reader, d, url))
		first.Cut()
		l.work()
		second.Cut()
		l.work()
		l.Peer("first").Close()
		l.stopWaitingFor("first")
		l.survives(l.outlastFault, second.Heal) // It lasts longer than the memory of the first one's fence.
	})
}

func TestCutOffWriterComesAndGoes(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testenv.Database) {
		node, url := standalone(t)
		proxy, proxyURL := proxied(t, node)
		proxy.Cut()
		s := newScript(t, d)
		reader := s.start(url)
		s.awaitHit(reader)

		writer := s.start(proxyURL)
		s.write(writer)
		writer.Close()
		s.recovers(reader, recovery)
	})
}

// Nobody sees this fence. The reader knows only that its watch has a gap.
func TestCutOffWriterComesAndGoesWhileTheReaderIsFrozen(t *testing.T) {
	onBoth(t, func(t *testing.T, d *testenv.Database) {
		node, url := standalone(t)
		proxy, proxyURL := proxied(t, node)
		proxy.Cut()
		s := newScript(t, d)
		reader := s.start(url)
		s.awaitHit(reader)

		reader.Freeze()
		writer := s.start(proxyURL)
		s.write(writer)
		writer.Close()
		reader.Thaw()
		s.recovers(reader, recovery)
	})
}

func TestThreeProcessesWithoutRedis(t *testing.T) { onBoth(t, withoutRedis) }

func withoutRedis(t *testing.T, d *testenv.Database) {
	l := warmLoad(t, d, process("owner", history.Both, d, ""))
	l.add(process("second", history.Both, d, ""))
	l.add(process("third", history.Both, d, ""))
	l.outlastFault()
	// One of the others becomes the owner, but can cache only when it is alone.
	l.Peer("owner").Kill()
	l.stopWaitingFor("owner")
	l.survives(func() {}, func() {
		l.Peer("second").Close()
		l.stopWaitingFor("second")
	})
}

func TestBehindPgBouncer(t *testing.T) {
	t.Parallel()
	for name, play := range map[string]func(*testing.T, *testenv.Database){"fence": writerCutOff, "owner lock": withoutRedis} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			play(t, postgres(t).BehindPgBouncer(t))
		})
	}
}
