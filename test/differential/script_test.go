package differential

import (
	dbsql "database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/sql"
)

type statement struct {
	text string
	args []any
}

type verb string

const (
	query    verb = "query"
	exec     verb = "exec"
	begin    verb = "BeginTx"
	commit   verb = "Commit"
	rollback verb = "Rollback"
)

// The actors below pools are the pools of two handles. The others are connections pinned from them in turn.
const pools, actors = 2, 5

// A step is one call by one actor.
type step struct {
	actor int
	verb  verb
	statement
	prepared bool
	level    dbsql.IsolationLevel
}

func (s step) String() string {
	switch {
	case s.verb == begin:
		return fmt.Sprintf("@%d %s %s", s.actor, s.verb, s.level)
	case s.prepared:
		return fmt.Sprintf("@%d prepared %s %s %#v", s.actor, s.verb, s.text, s.args)
	}
	return fmt.Sprintf("@%d %s %s %#v", s.actor, s.verb, s.text, s.args)
}

const nobody = -1

// A generator writes a script for one goroutine to play, so no step may wait for a lock: while a transaction
// may have written, the others only read, and while it may have changed the schema they do nothing.
type generator struct {
	expander
	steps []step
	// hot has the queries that are being repeated.
	hot []step

	// open has the actors that may be in a transaction, and whether BeginTx began it.
	open            map[int]bool
	writer, alterer int
	// alterations counts the times that DDL may have been done or undone.
	alterations int
}

// someTable stays with one table for a while, so that reads and writes meet.
func (g *generator) someTable() *table {
	const stay = 250 // steps
	if g.oneIn(4) {
		return pick(g.Rand, g.tables)
	}
	return g.tables[len(g.steps)/stay%len(g.tables)]
}

// write favours the statements that invalidate least, and those that keep tables filled.
func (g *generator) write(actor int) {
	g.add(actor, pick(g.Rand, []string{"<write>", "<write>", "<narrow write>"}))
}

// add appends the steps for a text about any table.
func (g *generator) add(actor int, text string) {
	for _, st := range g.statements(g.someTable(), text) {
		s := step{actor: actor, verb: exec, statement: st, prepared: len(st.args) > 0 && g.oneIn(6)}
		if strings.HasPrefix(st.text, "SELECT") || strings.HasPrefix(st.text, "WITH") || strings.Contains(st.text, "RETURNING") {
			s.verb = query
		}
		g.emit(s)
	}
}

func (g *generator) emit(s step) {
	// PostgreSQL refuses a statement that the connection prepared when * meant other columns. Whether it did
	// depends on earlier hits. Outside a transaction the player tries again; inside, the text must be new.
	if _, open := g.open[s.actor]; open && g.family == sql.PostgreSQL && g.alterations > 0 && strings.Contains(s.text, "*") {
		s.text += fmt.Sprintf(" /* %d */", g.alterations)
	}
	g.steps = append(g.steps, s)
}

// move appends a few steps.
func (g *generator) move() {
	actor := g.IntN(actors)
	if g.alterer != nobody {
		actor = g.alterer
	}
	_, open := g.open[actor]
	switch n := g.IntN(200); {
	case n < 24 || len(g.hot) == 0:
		g.newRead()
	case n < 110:
		g.reread()
	case n < 160:
		if g.writer != nobody {
			actor = g.writer
		}
		if _, open = g.open[actor]; open {
			g.writer = actor
		}
		g.write(actor)
	case n < 162:
		g.alter(actor)
	case actor < pools:
		g.reread()
	case n < 166:
		g.add(actor, "<session>")
	case !open && n < 178:
		g.begin(actor)
	case open && n < 178:
		g.add(actor, "<within>")
		if g.alterer == actor {
			g.alterations++
		}
	case open:
		g.end(actor)
	}
}

func (g *generator) newRead() {
	const mostHot = 12
	s := step{verb: query, statement: g.statements(g.someTable(), "<read>")[0], prepared: g.oneIn(6)}
	if g.hot = append(g.hot, s); len(g.hot) > mostHot {
		g.hot = g.hot[1:]
	}
}

func (g *generator) reread() {
	for range 4 {
		s := pick(g.Rand, g.hot)
		if s.actor = g.alterer; s.actor == nobody {
			s.actor = g.IntN(actors)
		}
		g.emit(s)
	}
}

func (g *generator) alter(actor int) {
	for other := range actors {
		if _, open := g.open[other]; open && other != actor {
			g.end(other)
		}
	}
	if _, open := g.open[actor]; open {
		g.writer, g.alterer = actor, actor
	}
	g.add(actor, "<ddl>")
	g.alterations++
}

func (g *generator) begin(actor int) {
	if g.open[actor] = g.oneIn(2); !g.open[actor] {
		g.add(actor, "<begin>")
		return
	}
	levels := []dbsql.IsolationLevel{dbsql.LevelDefault, dbsql.LevelReadCommitted, dbsql.LevelRepeatableRead}
	if g.writer == nobody {
		levels = append(levels, dbsql.LevelSerializable)
	}
	level := pick(g.Rand, levels)
	if level == dbsql.LevelSerializable {
		g.writer = actor // On MySQL its reads take locks.
	}
	g.emit(step{actor: actor, verb: begin, level: level})
}

func (g *generator) end(actor int) {
	if g.open[actor] {
		g.emit(step{actor: actor, verb: pick(g.Rand, []verb{commit, commit, rollback})})
	} else {
		g.add(actor, "<end>")
	}
	manual := func(s step) bool { return s.actor == actor && s.text == "SET autocommit = 0" }
	switch {
	case g.family == sql.SQLite:
		g.add(actor, "ROLLBACK") // A deferred foreign key may have refused the commit.
	case slices.ContainsFunc(g.steps, manual):
		g.add(actor, "SET autocommit = 1")
	}
	delete(g.open, actor)
	if g.alterer == actor {
		g.alterer = nobody
		g.alterations++
	}
	if g.writer == actor {
		g.writer = nobody
	}
}
