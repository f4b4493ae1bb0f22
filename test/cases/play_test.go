package cases

import (
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/peer"
)

var schema = []string{
	"CREATE TABLE shop (id INT PRIMARY KEY, name VARCHAR(40))",
	"CREATE TABLE item (id INT PRIMARY KEY, shop_id INT, price INT)",
	"INSERT INTO shop VALUES (1,'north'),(2,'south')",
	"INSERT INTO item VALUES (10,1,100),(11,1,200),(12,2,300)",
}

// call is what was observed of one call.
type call struct {
	peer.Result
	sent bool // the proxy saw it go to the server
	hit  bool // the cache counted a hit
	// stats has the cache's counts as they were after the call.
	stats cachedsql.Stats
}

// fixture is a fresh database and the clients that a script runs on.
type fixture struct {
	db      *testenv.Database
	user    *testenv.Database // nil unless a limited account is used
	proxy   *testenv.Proxy    // nil for SQLite
	clients map[string]peer.Client
	started map[string]chan call
}

// play runs a script in a fresh database and returns each step's calls.
func play(t *testing.T, s *testenv.Server, c *script, m mode) [][]call {
	f := newFixture(t, s, c, m)
	defer func() {
		for _, client := range f.clients {
			client.Close()
		}
	}()
	calls := make([][]call, len(c.steps))
	for i, step := range c.steps {
		step.SQL = f.db.Rebind(f.expand(step.SQL))
		step.Prepared = m.prepared
		switch step.verb {
		case "start":
			done := make(chan call, 1)
			f.started[step.who] = done
			go func() { done <- f.call(step) }()
		case "finish":
			calls[i] = []call{<-f.started[step.who]}
		default:
			for range verbs[step.verb].calls {
				calls[i] = append(calls[i], f.call(step))
			}
		}
	}
	return calls
}

func newFixture(t *testing.T, s *testenv.Server, c *script, m mode) *fixture {
	f := &fixture{db: s.NewDatabase(t), clients: map[string]peer.Client{}, started: map[string]chan call{}}
	if m.limited || c.uses("u") {
		f.user = f.db.NewUser(t)
	}
	setup := slices.Clone(schema)
	for _, statement := range c.setup {
		setup = append(setup, f.expand(statement))
	}
	f.db.Exec(t, setup...)

	if s.Plain != "sqlite" {
		f.proxy = testenv.NewProxy(t, s.Addr)
	}
	params := slices.Concat(c.params, m.params)
	if m.redis != nil {
		params = append(params, "cache_redis="+m.redis(t).URL, "cache_prefix="+f.db.Name)
	}
	// The setup bypasses the driver, so a server's poller may invalidate its tables at any moment in the next
	// seconds. Where hits are required, that would look like a lost entry.
	const noPolling = "cache_no_polling=true"
	if s.Plain != "sqlite" && !m.limited && !slices.Contains(params, noPolling) {
		params = append(params, noPolling)
	}
	if m.plain {
		params = slices.DeleteFunc(params, func(param string) bool { return strings.HasPrefix(param, "cache_") })
	}
	open := func(d *testenv.Database, otherProcess bool) peer.Client {
		if f.proxy != nil {
			d = d.At(f.proxy.Addr)
		}
		switch {
		case m.plain:
			plain := *d
			plain.DSN = d.With(params...)
			return peer.NewSession(plain.Open(t))
		case otherProcess:
			return peer.Start(t, d.Cached, d.With(params...))
		}
		return peer.NewSession(d.OpenCached(t, params...))
	}
	account := f.db
	if m.limited {
		account = f.user
	}
	f.clients[""] = open(account, false)
	if c.uses("2") {
		f.clients["2"] = open(account, true)
	}
	if c.uses("u") {
		f.clients["u"] = open(f.user, false)
	}
	return f
}

// names pairs each placeholder with the name that it has in this fixture.
func (f *fixture) names() map[string]string {
	names := map[string]string{"{db}": f.db.Name}
	if f.user != nil {
		names["{user}"] = f.user.User
	}
	return names
}

func (f *fixture) expand(text string) string {
	for placeholder, name := range f.names() {
		text = strings.ReplaceAll(text, placeholder, name)
	}
	return text
}

func (f *fixture) executions(query string) int {
	if f.proxy == nil {
		return 0
	}
	return executions(f.db.Plain, f.proxy.Sent(), query)
}

func (f *fixture) call(s step) call {
	client := f.clients[s.who]
	if s.Conn != "" {
		client = f.clients[""]
	}
	sent := f.executions(s.SQL)
	hits := client.Stats().Hits
	c := call{Result: client.Do(s.Command)}
	c.sent = f.executions(s.SQL) > sent
	c.stats = client.Stats()
	c.hit = c.stats.Hits > hits
	if f.proxy == nil {
		c.sent = !c.hit
	}
	for placeholder, name := range f.names() {
		c.Err = strings.ReplaceAll(c.Err, name, placeholder)
		c.PrepareErr = strings.ReplaceAll(c.PrepareErr, name, placeholder)
	}
	return c
}
