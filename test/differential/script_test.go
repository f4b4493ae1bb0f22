package differential

import (
	"database/sql"
	"fmt"
	"slices"
	"strings"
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
	level    sql.IsolationLevel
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
	open             map[int]bool
	writer, ddlActor int
	// schemaChanges counts the times that DDL may have been done or undone.
	schemaChanges int
}

// currentTable stays with one table for a while, so that reads and writes meet.
func (g *generator) currentTable() *table {
	const stay = 250 // steps
	if g.oneIn(4) {
		return pick(g.Rand, g.tables)
	}
	return g.tables[len(g.steps)/stay%len(g.tables)]
}

// write appends a write by the actor, or by the one whose transaction may already hold locks.
func (g *generator) write(actor int, t *table, text string) {
	if g.writer != nobody {
		actor = g.writer
	}
	if _, open := g.open[actor]; open {
		g.writer = actor
	}
	g.addAbout(actor, t, text)
}

// readWriteRead puts a single write between two runs of a query that it is likely to affect. Among other writes,
// an invalidation that it lacks would usually be made up for before the query ran again.
func (g *generator) readWriteRead(actor int) {
	t := g.currentTable()
	pair := g.statements(t, "<pair>")
	read := step{actor: actor, verb: query, statement: pair[0]}
	g.emit(read)
	g.emit(read)
	g.write(actor, t, "<"+pair[1].text+">")
	g.emit(read)
}

// add appends the steps for a text about any table.
func (g *generator) add(actor int, text string) { g.addAbout(actor, g.currentTable(), text) }

func (g *generator) addAbout(actor int, t *table, text string) {
	for _, st := range g.statements(t, text) {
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
	if _, open := g.open[s.actor]; open && g.family == postgres && g.schemaChanges > 0 && strings.Contains(s.text, "*") {
		s.text += fmt.Sprintf(" /* %d */", g.schemaChanges)
	}
	g.steps = append(g.steps, s)
}

// move appends a few steps.
func (g *generator) move() {
	actor := g.IntN(actors)
	if g.ddlActor != nobody {
		actor = g.ddlActor
	}
	_, open := g.open[actor]
	n := g.IntN(200)
	switch {
	case n < 24 || len(g.hot) == 0:
		g.newRead()
	case n < 98:
		g.reread()
	case n < 110:
		g.readWriteRead(actor)
	case n < 160:
		// Narrow writes are favoured because they invalidate least and keep the tables filled.
		g.write(actor, g.currentTable(), pick(g.Rand, []string{"<write>", "<write>", "<narrow write>"}))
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
		if g.ddlActor == actor {
			g.schemaChanges++
		}
	case open:
		g.end(actor)
	}
}

func (g *generator) newRead() {
	const maxHot = 12
	s := step{verb: query, statement: g.statements(g.currentTable(), "<read>")[0], prepared: g.oneIn(6)}
	g.hot = append(g.hot, s)
	if len(g.hot) > maxHot {
		g.hot = g.hot[1:]
	}
}

func (g *generator) reread() {
	for range 4 {
		s := pick(g.Rand, g.hot)
		s.actor = g.ddlActor
		if s.actor == nobody {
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
		g.writer, g.ddlActor = actor, actor
	}
	g.add(actor, "<ddl>")
	g.schemaChanges++
}

func (g *generator) begin(actor int) {
	g.open[actor] = g.oneIn(2)
	if !g.open[actor] {
		g.add(actor, "<begin>")
		return
	}
	levels := []sql.IsolationLevel{sql.LevelDefault, sql.LevelReadCommitted, sql.LevelRepeatableRead}
	if g.writer == nobody {
		levels = append(levels, sql.LevelSerializable)
	}
	level := pick(g.Rand, levels)
	if level == sql.LevelSerializable {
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
	case g.family == sqlite:
		g.add(actor, "ROLLBACK") // A deferred foreign key may have refused the commit.
	case slices.ContainsFunc(g.steps, manual):
		g.add(actor, "SET autocommit = 1")
	}
	delete(g.open, actor)
	if g.ddlActor == actor {
		g.ddlActor = nobody
		g.schemaChanges++
	}
	if g.writer == actor {
		g.writer = nobody
	}
}
