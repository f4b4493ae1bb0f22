package faults

import (
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/test/peer"
)

// A logbook keeps the lines that a cache logs.
type logbook struct{ testenv.Log }

func (b *logbook) await(t testing.TB, text string) string {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(b.String())
		}
	}()
	await(t, "the cache logs: "+text, func() bool { return len(b.Find(text)) > 0 })
	return b.Find(text)[0]
}

// once expects one line with each text. A stall of the machine is a change of state too, and adds more.
func (b *logbook) once(t *trial, texts ...string) {
	t.Helper()
	for _, text := range texts {
		b.await(t, text)
		if n := len(b.Find(text)); n > 1 {
			t.spoil("%q was logged %d times in %q", text, n, b.String())
		}
	}
}

// openLogged connects a handle in this process.
func openLogged(t testing.TB, d *testenv.Database, redisURL string) (*peer.Session, *logbook) {
	t.Helper()
	book := &logbook{}
	db, _ := cachetest.Open(t, d.Cached, d.DSN, cachedsql.Options{RedisURL: redisURL, Logger: book.Logger()})
	session := peer.NewSession(db)
	t.Cleanup(session.Close)
	if err := db.PingContext(t.Context()); err != nil {
		t.Fatal(err)
	}
	return session, book
}

// busy writes and reads for long enough that whatever is retried is retried several times.
func (s *script) busy(writer, reader peer.Client) {
	s.t.Helper()
	for range 4 {
		s.write(writer)
		s.tempt(reader, 250*time.Millisecond)
	}
}

func TestOutageIsLoggedOnce(t *testing.T) {
	scenario(t, func(t *trial) {
		node, url := standalone(t)
		s := newScript(t, postgres(t))
		handle, log := openLogged(t, s.db, url)
		s.awaitHit(handle)
		node.Kill()
		s.busy(handle, handle)
		node.Restart()
		s.recovers(handle, recovery)
		log.once(t, "cannot use the log in Redis", "the log is within reach again", "Redis has lost the log")
	})
}

func TestRefusalsAreLoggedOnceWithTheirCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refuse, relent []any
		says           string
	}{
		"password": {[]any{"ACL", "SETUSER", "app", "resetpass"}, []any{"ACL", "SETUSER", "app", ">secret"}, "check the user and password"},
		"info":     {[]any{"ACL", "SETUSER", "app", "-info"}, []any{"ACL", "SETUSER", "app", "+info"}, "+info"},
		"eval":     {[]any{"ACL", "SETUSER", "app", "-eval"}, []any{"ACL", "SETUSER", "app", "+eval"}, "+eval "},
		"memory":   {[]any{"CONFIG", "SET", "maxmemory", 1}, []any{"CONFIG", "SET", "maxmemory", 0}, "raise maxmemory"},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, func(t *trial) {
				node, _ := standalone(t)
				node.Do("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
				node.Do(c.refuse...)
				s := newScript(t, mariaDB(t))
				handle, log := openLogged(t, s.db, "redis://app:secret@"+node.Addr)
				s.busy(handle, handle)
				node.Do(c.relent...)
				s.recovers(handle, recovery)
				log.once(t, c.says, "the log is within reach again")
				if lines := log.Find("secret"); lines != nil {
					t.Errorf("the password was logged: %q", lines)
				}
			})
		})
	}
}

func TestSecondProcessWithoutRedisIsLoggedOnce(t *testing.T) {
	scenario(t, func(t *trial) {
		s := newScript(t, mariaDB(t))
		owner := s.start("")
		s.awaitHit(owner)
		handle, log := openLogged(t, s.db, "")
		s.busy(handle, owner)
		log.once(t, "set cache_redis")
	})
}

func TestFenceIsLoggedOnce(t *testing.T) {
	scenario(t, func(t *trial) {
		node, url := standalone(t)
		proxy, proxyURL := proxied(t, node)
		s := newScript(t, postgres(t))
		reader, log := openLogged(t, s.db, url)
		writer := s.start(proxyURL)
		s.awaitHit(reader)
		proxy.Cut()
		s.busy(writer, reader)
		proxy.Heal()
		s.recovers(reader, recovery)
		log.once(t, "writing behind the fence", "the fence is down")
	})
}
