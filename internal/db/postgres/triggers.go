package postgres

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

const anyWrite = sql.Insert | sql.Update | sql.Delete | sql.Truncate

// triggerRow is a trigger whether enabled or not, since a session can turn replica triggers on.
type triggerRow struct {
	Type         int
	Deferred     bool
	Schema, Name string // of the function
	Symbol       string // of the function, if it is compiled
	Args         []byte // each ends in a zero byte
	When         []call
}

type ruleRow struct{ Event, Definition string }

var (
	triggerBits = map[int]sql.Op{4: sql.Insert, 8: sql.Delete, 16: sql.Update, 32: sql.Truncate}
	ruleEvents  = map[string]sql.Op{"2": sql.Update, "3": sql.Insert, "4": sql.Delete}
)

// triggers lists all code that a write to the relation can run.
func (r *relationRow) triggers() []catalog.Trigger {
	if r.System {
		// Writing a system catalog is DDL by other means, and writing pg_settings is SET.
		return []catalog.Trigger{{On: anyWrite, Code: catalog.Code{Hidden: true}}}
	}
	var triggers []catalog.Trigger
	addCalls := func(on sql.Op, calls []call) {
		if len(calls) > 0 {
			triggers = append(triggers, catalog.Trigger{On: on, Code: r.Quoting.printed(selectCalls(calls))})
		}
	}
	for _, row := range r.Triggers {
		trigger := catalog.Trigger{On: row.events(r.Partition), Deferred: row.Deferred}
		if body, known := row.knownBody(); known {
			trigger.Code = r.Quoting.printed(body)
		} else {
			trigger.Calls = catalog.Name{Schema: row.Schema, Name: row.Name}
		}
		triggers = append(triggers, trigger)
		addCalls(trigger.On, row.When)
	}
	for _, rule := range r.Rules {
		code := catalog.Code{Hidden: true}
		if script, ok := ruleScript(rule.Definition, r.Quoting.syntax()); ok {
			code = r.Quoting.printed(script)
		}
		triggers = append(triggers, catalog.Trigger{On: ruleEvents[rule.Event], Code: code})
	}
	addCalls(sql.Insert|sql.Update, slices.Concat(r.Expressions, r.Checks))
	return triggers
}

func (t triggerRow) events(partition bool) sql.Op {
	var on sql.Op
	for bit, op := range triggerBits {
		if t.Type&bit != 0 {
			on |= op
		}
	}
	// An UPDATE moves a row between partitions by deleting and inserting it.
	if partition && on&(sql.Insert|sql.Delete) != 0 {
		on |= sql.Update
	}
	return on
}

// knownBody gives PL/pgSQL with the reach of a compiled trigger function that comes with the server.
func (t triggerRow) knownBody() (string, bool) {
	switch t.Symbol {
	case "suppress_redundant_updates_trigger":
		return "BEGIN RETURN NEW; END", true
	case "tsvector_update_trigger_byid", "tsvector_update_trigger_bycolumn", "moddatetime", "insert_username":
		column, _, _ := bytes.Cut(t.Args, []byte{0})
		return "BEGIN NEW." + quote(string(column)) + " := NULL; RETURN NEW; END", true
	}
	return "", false
}

// ruleScript turns "CREATE RULE ... [WHERE condition] DO [INSTEAD] actions;" into a script that evaluates the
// condition and runs the actions. WHERE and DO are reserved, so the server quotes them in names.
func ruleScript(definition string, syntax sql.Syntax) (string, bool) {
	var words []string
	lexer := sql.NewLexer(definition, syntax)
	for token := lexer.Next(); token.Kind != sql.End; token = lexer.Next() {
		if token.Kind == sql.Invalid {
			return "", false
		}
		words = append(words, token.Text)
	}
	do := slices.Index(words, "DO")
	if do < 0 || do+2 >= len(words) {
		return "", false
	}
	head, actions := words[:do], words[do+1:]
	script := "SELECT true"
	if where := slices.Index(head, "WHERE"); where >= 0 {
		script = "SELECT " + strings.Join(head[where+1:], " ")
	}
	text := strings.TrimSuffix(strings.TrimPrefix(strings.Join(actions, " "), "INSTEAD "), " ;")
	if list, ok := strings.CutSuffix(text, " ; )"); ok {
		text = strings.TrimPrefix(list, "( ")
	}
	if text != "NOTHING" {
		script += "; " + text
	}
	return script, true
}
