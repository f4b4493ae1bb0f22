package cases

import (
	"slices"
	"strings"
	"testing"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/test/peer"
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
}

// stage is a fresh database and the clients that a script runs on.
type stage struct {
	db      *testenv.Database
	user    *testenv.Database // nil unless a limited account is used
	proxy   *testenv.Proxy    // nil for SQLite
	clients map[string]peer.Client
	started map[string]chan call
}

// play runs a script in a fresh database and returns each step's calls.
func play(t *testing.T, s *testenv.Server, c *script, m mode) [][]call {
	st := newStage(t, s, c, m)
	defer func() {
		for _, client := range st.clients {
			client.Close()
		}
	}()
	calls := make([][]call, len(c.steps))
	for i, step := range c.steps {
		step.SQL, step.Prepared = st.db.Rebind(st.expand(step.SQL)), m.prepared
		switch step.verb {
		case "start":
			done := make(chan call, 1)
			st.started[step.who] = done
			go func() { done <- st.call(step) }()
		case "finish":
			calls[i] = []call{<-st.started[step.who]}
		default:
			for range verbs[step.verb].calls {
				calls[i] = append(calls[i], st.call(step))
			}
		}
	}
	return calls
}

func newStage(t *testing.T, s *testenv.Server, c *script, m mode) *stage {
	st := &stage{db: s.NewDatabase(t), clients: map[string]peer.Client{}, started: map[string]chan call{}}
	if m.limited || c.uses("u") {
		st.user = st.db.NewUser(t)
	}
	setup := slices.Clone(schema)
	for _, statement := range c.setup {
		setup = append(setup, st.expand(statement))
	}
	st.db.Exec(t, setup...)

	if s.Family != sql.SQLite {
		st.proxy = testenv.NewProxy(t, s.Addr)
	}
	params := slices.Concat(c.params, m.params)
	if m.redis != nil {
		params = append(params, "cache_redis="+m.redis(t).URL, "cache_prefix="+st.db.Name)
	}
	if m.plain {
		params = slices.DeleteFunc(params, func(param string) bool { return strings.HasPrefix(param, "cache_") })
	}
	open := func(d *testenv.Database, apart bool) peer.Client {
		if st.proxy != nil {
			d = d.At(st.proxy.Addr)
		}
		switch {
		case m.plain:
			plain := *d
			plain.DSN = d.With(params...)
			return peer.NewSession(plain.Open(t))
		case apart:
			return peer.Start(t, d.Cached, d.With(params...))
		}
		return peer.NewSession(d.OpenCached(t, params...))
	}
	account := st.db
	if m.limited {
		account = st.user
	}
	st.clients[""] = open(account, false)
	if c.uses("2") {
		st.clients["2"] = open(account, true)
	}
	if c.uses("u") {
		st.clients["u"] = open(st.user, false)
	}
	return st
}

// names pairs each placeholder with the name that it has on this stage.
func (st *stage) names() map[string]string {
	names := map[string]string{"{db}": st.db.Name}
	if st.user != nil {
		names["{user}"] = st.user.User
	}
	return names
}

func (st *stage) expand(text string) string {
	for placeholder, name := range st.names() {
		text = strings.ReplaceAll(text, placeholder, name)
	}
	return text
}

func (st *stage) executions(query string) int {
	if st.proxy == nil {
		return 0
	}
	return executions(st.db.Family, st.proxy.Sent(), query)
}

func (st *stage) call(s step) call {
	client := st.clients[s.who]
	if s.Conn != "" {
		client = st.clients[""]
	}
	sent, hits := st.executions(s.SQL), client.Stats().Hits
	c := call{Result: client.Do(s.Command)}
	c.sent, c.hit = st.executions(s.SQL) > sent, client.Stats().Hits > hits
	if st.proxy == nil {
		c.sent = !c.hit
	}
	for placeholder, name := range st.names() {
		c.Err = strings.ReplaceAll(c.Err, name, placeholder)
		c.PrepareErr = strings.ReplaceAll(c.PrepareErr, name, placeholder)
	}
	return c
}
