package faults

import (
	"testing"
	"time"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
	"github.com/cachedsql/cachedsql/internal/testenv/history"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

// A cacheLog keeps the lines that a cache logs.
type cacheLog struct {
	testenv.Log
	began time.Duration
}

func (b *cacheLog) await(t testing.TB, text string) string {
	t.Helper()
	defer func() {
		if t.Failed() {
			t.Log(b.String())
		}
	}()
	await(t, "the cache logs: "+text, func() bool { return len(b.Find(text)) > 0 })
	return b.Find(text)[0]
}

// once expects one line with each text. A long stall of the machine is a change of state too, and may add another.
func (b *cacheLog) once(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		b.await(t, text)
		if n := len(b.Find(text)); n > 1+len(history.Stalls(b.began, history.LongStall)) {
			t.Errorf("%q was logged %d times in %q", text, n, b.String())
		}
	}
}

// openLogged connects a handle in this process.
func openLogged(t testing.TB, d *testenv.Database, redisURL string) (*peer.Session, *cacheLog) {
	t.Helper()
	book := &cacheLog{began: history.Now()}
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
		s.keepReading(reader, 250*time.Millisecond)
	}
}

func TestOutageIsLoggedOnce(t *testing.T) {
	parallel(t)
	node, url := standalone(t)
	s := newScript(t, postgres(t))
	handle, log := openLogged(t, s.db, url)
	s.awaitHit(handle)
	node.Kill()
	s.busy(handle, handle)
	node.Restart()
	s.recovers(handle, recovery)
	log.once(t, "cannot use the log in Redis", "the log is within reach again", "Redis has lost the log")
}

func TestRefusalsAreLoggedOnceWithTheirCause(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		refuse, allow []any
		says          string
	}{
		"password": {[]any{"ACL", "SETUSER", "app", "resetpass"}, []any{"ACL", "SETUSER", "app", ">secret"}, "check the user and password"},
		"info":     {[]any{"ACL", "SETUSER", "app", "-info"}, []any{"ACL", "SETUSER", "app", "+info"}, "+info"},
		"eval":     {[]any{"ACL", "SETUSER", "app", "-eval"}, []any{"ACL", "SETUSER", "app", "+eval"}, "+eval "},
		"memory":   {[]any{"CONFIG", "SET", "maxmemory", 1}, []any{"CONFIG", "SET", "maxmemory", 0}, "raise maxmemory"},
	} {
		t.Run(name, func(t *testing.T) {
			parallel(t)
			node, _ := standalone(t)
			node.Do("ACL", "SETUSER", "app", "on", ">secret", "~*", "+@all")
			node.Do(c.refuse...)
			s := newScript(t, mariaDB(t))
			handle, log := openLogged(t, s.db, "redis://app:secret@"+node.Addr)
			s.busy(handle, handle)
			node.Do(c.allow...)
			s.recovers(handle, recovery)
			log.once(t, c.says, "the log is within reach again")
			if lines := log.Find("secret"); lines != nil {
				t.Errorf("the password was logged: %q", lines)
			}
		})
	}
}

func TestSecondProcessWithoutRedisIsLoggedOnce(t *testing.T) {
	parallel(t)
	s := newScript(t, mariaDB(t))
	owner := s.start("")
	s.awaitHit(owner)
	handle, log := openLogged(t, s.db, "")
	s.busy(handle, owner)
	log.once(t, "set cache_redis")
}

func TestFenceIsLoggedOnce(t *testing.T) {
	parallel(t)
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
}
