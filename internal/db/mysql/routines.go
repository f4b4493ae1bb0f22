package mysql

import (
	"context"
	"reflect"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

var routinesLookup = lookup{
	"ROUTINE_NAME, ROUTINE_TYPE, ROUTINE_BODY, ROUTINE_DEFINITION, SQL_MODE, IS_DETERMINISTIC",
	"ROUTINES", "ROUTINE_SCHEMA", "ROUTINE_NAME",
}

// Routines implements [catalog.Source].
func (l *Link) Routines(ctx context.Context, names []catalog.Name) ([]*catalog.Routine, error) {
	if err := l.configure(ctx); err != nil {
		return nil, err
	}
	var routines []*catalog.Routine
	var stored []catalog.Name
	for _, name := range names {
		name = catalog.Name{Schema: l.server.fold(name.Schema), Name: strings.ToLower(name.Name)}
		if name.Schema != "" {
			stored = append(stored, name)
		} else if behaviour, ok := l.server.builtIn(name.Name); ok {
			routines = append(routines, &catalog.Routine{Name: name, Behaviour: behaviour, BuiltIn: true})
		}
	}

	found, err := l.lookUp(ctx, routinesLookup, stored)
	if err != nil {
		return nil, err
	}
	for i, rows := range found {
		for _, row := range rows {
			// The servers do not enforce READS SQL DATA, so no routine is ReadOnly.
			r := &catalog.Routine{Name: stored[i], Behaviour: catalog.AsWritten, Declared: row[5] == "YES"}
			r.Body.Hidden = true
			kind, language := row[1], row[2]
			if language == "SQL" && slices.Contains([]string{"FUNCTION", "PROCEDURE"}, kind) {
				r.Body, err = l.code(ctx, kind, catalog.Name{Schema: r.Name.Schema, Name: row[0]}, row[3], row[4])
				if err != nil {
					return nil, err
				}
			}
			routines = append(routines, r)
		}
	}
	return routines, nil
}

// code returns the body of a trigger, function or procedure, given what information_schema shows of it. That
// has lost the escapes in its strings and quoted names, and so no longer tells where they end: 'it\'s' comes
// out as 'it's'. A body with quotes is therefore cut from SHOW CREATE.
func (l *Link) code(ctx context.Context, kind string, name catalog.Name, shown, sqlMode string) (catalog.Code, error) {
	code := catalog.Code{Text: shown, Syntax: syntaxOf(sqlMode), Path: []string{name.Schema}}
	if strings.ContainsAny(shown, "'\"`") {
		rows, err := l.conn.Query(ctx, "SHOW CREATE "+kind+" "+quoteName(name))
		if err != nil && !isError(err, erDoesNotExist, erNoSuchTrigger, erSpecificAccess, erTableAccessDenied) {
			return catalog.Code{}, err
		}
		switch {
		case len(rows) != 1 || len(rows[0]) < 3:
			code.Text = ""
		case kind == "TRIGGER":
			code.Text = triggerBody(rows[0][2], code.Syntax)
		default:
			code.Text = routineBody(rows[0][2], code.Syntax)
		}
	}
	if code.Text == "" {
		return catalog.Code{Hidden: true}, nil
	}
	return code, nil
}

// triggerBody returns what follows FOR EACH ROW, or "". The servers do not keep FOLLOWS and PRECEDES.
func triggerBody(create string, syntax sql.Syntax) string {
	var previous sql.Token
	return after(create, syntax, func(token sql.Token) bool {
		last := previous.Is("each") && token.Is("row")
		previous = token
		return last
	})
}

// routineBody returns the body of a function or procedure, or "". The servers print the result type on the
// line where the parameters end, then each characteristic on an indented line, and then the body.
func routineBody(create string, syntax sql.Syntax) string {
	depth := 0
	rest := after(create, syntax, func(token sql.Token) bool {
		switch token.Text {
		case "(":
			depth++
		case ")":
			depth--
			return depth == 0
		}
		return false
	})
	for {
		_, rest, _ = strings.Cut(rest, "\n")
		if !strings.HasPrefix(rest, "    ") {
			return rest
		}
	}
}

// after returns the text that follows the first token for which last is true, or "".
func after(text string, syntax sql.Syntax, last func(sql.Token) bool) string {
	lexer := sql.NewLexer(text, syntax)
	for token := lexer.Next(); token.Kind != sql.End && token.Kind != sql.Invalid; token = lexer.Next() {
		if last(token) {
			// A token is a slice of the text, and its place is known only from its address.
			start := reflect.ValueOf(token.Text).Pointer() - reflect.ValueOf(text).Pointer()
			return text[int(start)+len(token.Text):]
		}
	}
	return ""
}
