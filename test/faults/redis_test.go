package faults

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
)

func TestRedisKilled(t *testing.T) {
	parallel(t)
	d := mariaDB(t)
	node, url := standalone(t)
	warmLoad(t, d, pair(d, url)...).survives(node.Kill, node.Restart)
}

func TestRedisFrozen(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	warmLoad(t, d, pair(d, url)...).survives(node.Freeze, node.Thaw)
}

func TestRedisFlushed(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	flush := func() { node.Do("FLUSHALL"); node.Do("SCRIPT", "FLUSH") }
	warmLoad(t, d, pair(d, url)...).survives(flush, flush)
}

func TestRedisRestartedFromOldSnapshot(t *testing.T) {
	parallel(t)
	d := mariaDB(t)
	node, url := standalone(t)
	warmLoad(t, d, pair(d, url)...).survives(func() { node.Do("SAVE") }, node.Restart)
}

func TestRedisOutOfMemory(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	limit := func(bytes int) func() { return func() { node.Do("CONFIG", "SET", "maxmemory", bytes) } }
	warmLoad(t, d, pair(d, url)...).survives(limit(1), limit(0))
}

func TestRedisEvicting(t *testing.T) {
	parallel(t)
	d := mariaDB(t)
	node, url := standalone(t)
	node.Do("CONFIG", "SET", "maxmemory-policy", "allkeys-lru", "maxmemory", "8mb")
	l := warmLoad(t, d, pair(d, url)...)
	epoch := func() string { return fmt.Sprintf("%.8s", node.Admin.HGet(t.Context(), logKey, "m").Val()) }
	filler, keys := strings.Repeat("x", 256<<10), 0
	for range 2 {
		before := epoch()
		await(t, "the log is evicted", func() bool {
			for range 32 {
				keys++
				node.Do("SET", keys, filler)
			}
			return epoch() != before
		})
		l.work()
	}
	// The log grows, so evictions would go on.
	node.Do("CONFIG", "SET", "maxmemory", "16mb")
	l.recovers()
	l.finish()
}

func TestRedisDownFromTheStart(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	node.Kill()
	startLoad(t, d, pair(d, url)...).survives(func() {}, node.Restart)
}

func TestWrongPassword(t *testing.T) {
	parallel(t)
	d := mariaDB(t)
	node, _ := standalone(t)
	node.Do("ACL", "SETUSER", "good", "on", ">right", "~*", "+@all")
	node.Do("ACL", "SETUSER", "bad", "on", ">right", "~*", "+@all")
	l := warmLoad(t, d, process("reader", history.Reader, d, "redis://good:right@"+node.Addr))
	l.survives(func() {
		for _, p := range pair(d, "redis://bad:wrong@"+node.Addr) {
			l.add(p)
		}
	}, func() { node.Do("ACL", "SETUSER", "bad", ">wrong") })
}

// prolongWatch makes a copy of the log look current a minute from now, as it does anyway if it comes back
// within a second. Otherwise a busy machine would let the gap in the watch invalidate the entries first.
func prolongWatch(node *testenv.RedisNode) {
	node.Do("EVAL", `for _, field in ipairs(redis.call('HKEYS', KEYS[1])) do
		if string.sub(field, 1, 1) == 'w' then
			local token, from, ends = struct.unpack('>c8dd', redis.call('HGET', KEYS[1], field))
			redis.call('HSET', KEYS[1], field, struct.pack('>c8dd', token, from, ends + 60e6))
		end
	end
	return 0`, 1, logKey)
}

// The reader sleeps through a write and a restart that forgets it. Only the replication id tells it that
// anything happened.
func TestQuickRestartThatForgetsAWrite(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	s := newScript(t, postgres(t))
	reader, writer := s.start(url), s.start(url)
	s.write(writer)
	s.awaitHit(reader)

	reader.Freeze()
	prolongWatch(node)
	node.Do("SAVE")
	s.write(writer)
	writer.Close()
	node.Restart()
	reader.Thaw()
	s.recovers(reader, recovery)
}

// The server stays the same, so only the reader's cursor shows that the log has gone back.
func TestLogRestoredFromADump(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	s := newScript(t, mariaDB(t))
	reader, writer := s.start(url), s.start(url)
	s.awaitHit(reader)

	writer.Freeze() // It will find the log as it left it.
	prolongWatch(node)
	dump := node.Do("DUMP", logKey).Val()
	for range 10 {
		s.write(reader)
	}
	s.awaitHit(reader)
	node.Do("RESTORE", logKey, 0, dump, "REPLACE")
	time.Sleep(20 * time.Millisecond) // The leases that the log has forgotten run out.
	writer.Thaw()
	s.write(writer)
	s.recovers(reader, recovery)
}

// The writer cannot open its write again, and needs a moment to raise the fence. The new log's grace covers that.
func TestLogLostWhileItsWriterIsCutOff(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	s := newScript(t, postgres(t))
	reader, writer := s.start(url), s.start(proxyURL)
	s.awaitHit(reader)

	commit, done := s.blockedIn(writer)
	proxy.Blackhole()
	node.Do("FLUSHALL")
	s.keepReading(reader, 250*time.Millisecond)
	commit()
	s.read(reader)
	s.must(<-done)
	proxy.Heal()
	s.recovers(reader, recovery)
}

// The write outlasts the grace, so its writer must open it again in each new log.
func TestLogLostDuringALongWrite(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	s := newScript(t, mariaDB(t))
	reader, writer := s.start(url), s.start(url)
	s.awaitHit(reader)

	commit, done := s.blockedIn(writer)
	for range 3 {
		node.Do("FLUSHALL")
		s.keepReading(reader, 300*time.Millisecond)
	}
	s.keepReading(reader, 3*time.Second)
	writer.Freeze() // so that no close makes up for a missing open
	commit()
	s.read(reader)
	writer.Thaw()
	s.must(<-done)
	s.recovers(reader, recovery)
}

func TestRepliesLost(t *testing.T) {
	parallel(t)
	d := postgres(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	l := warmLoad(t, d, append(pair(d, proxyURL), process("reader", history.Reader, d, url))...)
	// Each loss is too short for an outage: the connection closes, and go-redis sends the command again.
	for _, before := proxy.Connections(); ; {
		proxy.DropReplies()
		time.Sleep(30 * time.Millisecond)
		proxy.Heal()
		time.Sleep(30 * time.Millisecond)
		if _, total := proxy.Connections(); total > before+20 {
			break
		}
	}
	l.survives(proxy.DropReplies, proxy.Heal)
}

func TestOnlyAReaderCutOff(t *testing.T) {
	parallel(t)
	d := mariaDB(t)
	node, url := standalone(t)
	proxy, proxyURL := proxied(t, node)
	l := warmLoad(t, d, process("writer", history.Both, d, url), withOwnClient("reader", history.Reader, d, proxyURL))
	l.survives(proxy.Blackhole, func() {
		// A reader's trouble is its own.
		from := history.Now()
		l.Await("the writer has hits", func(r history.Report) bool { return r["writer"].HitBetween(from, history.Now()) })
		proxy.Heal()
	})
}

func TestDeniedCommand(t *testing.T) {
	t.Parallel()
	for command, database := range map[string]func(testing.TB) *testenv.Database{"info": mariaDB, "@scripting": postgres, "hdel": postgres} {
		t.Run(command, func(t *testing.T) {
			parallel(t)
			d := database(t)
			node, url := standalone(t)
			rule := func(rule string) func() { return func() { node.Do("ACL", "SETUSER", "app", rule) } }
			node.Do("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
			l := warmLoad(t, d, process("denied", history.Both, d, "redis://app:secret@"+node.Addr), process("reader", history.Reader, d, url))
			l.survives(rule("-"+command), rule("+@all"))
		})
	}
}
