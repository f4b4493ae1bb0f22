package mysql

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// privileges is a set of the privileges that decide what information_schema shows.
type privileges uint8

const (
	privSelect privileges = 1 << iota
	privInsert
	privUpdate
	privDelete
	privTrigger
	privProcess
	privAll = 1<<iota - 1

	// showsColumns has those that show all columns of a table, and with them its foreign keys.
	showsColumns = privSelect | privInsert | privUpdate
)

var privilegeNames = map[string]privileges{
	"SELECT": privSelect, "INSERT": privInsert, "UPDATE": privUpdate, "DELETE": privDelete,
	"TRIGGER": privTrigger, "PROCESS": privProcess, "ALL PRIVILEGES": privAll,
}

// grants are privileges that a connection is sure to have. information_schema leaves out what an account may
// not see and gives no sign of it, so they are the only way to tell "none" from "hidden".
type grants struct {
	// account is written as GRANT wants it.
	account string
	global  privileges
	// schemas has grants by pattern, and revoked has MySQL's partial revokes of global ones.
	schemas, revoked map[string]privileges
	tables           map[catalog.Name]privileges
	// literal is set where partial_revokes turns wildcards off.
	literal bool
	fold    func(string) string
}

// readGrants must come before the catalog is read, because it can widen what the connection sees.
func (l *Link) readGrants(ctx context.Context) (*grants, error) {
	g := newGrants(l.server.fold)
	// SHOW GRANTS takes in the active roles. On MariaDB its lines hold password hashes.
	rows, err := l.conn.Query(ctx, "SHOW GRANTS")
	if isError(err, erOptionPrevents) { // --skip-grant-tables
		g.global = privAll
		return g, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reading the account's grants: %w", err)
	}
	for _, row := range rows {
		g.add(row[0])
	}

	row, err := l.row(ctx, exprRole, exprDatabase, "COALESCE(/*!80016 @@partial_revokes + 0, */ 0)", "CURRENT_USER()")
	if err != nil {
		return nil, err
	}
	g.literal = row[2] == "1"
	if at := strings.LastIndexByte(row[3], '@'); at >= 0 {
		g.account = quote(row[3][:at]) + "@" + quote(row[3][at+1:])
	}
	// A connection keeps the global privileges that it had when dialled and the current database's until USE,
	// while SHOW GRANTS has the newest. These two statements catch up.
	role, database := row[0], row[1]
	switch {
	case role == "" || role == "NONE":
		err = l.exec(ctx, "SET ROLE NONE")
	case l.server.mariaDB:
		err = l.exec(ctx, "SET ROLE "+quote(role))
	}
	if err == nil && database != "" {
		err = l.exec(ctx, "USE "+quote(database))
	}
	if err != nil && !isError(err, erBadDB, erDBAccessDenied) {
		return nil, err
	}
	return g, nil
}

func newGrants(fold func(string) string) *grants {
	return &grants{
		schemas: map[string]privileges{},
		revoked: map[string]privileges{},
		tables:  map[catalog.Name]privileges{},
		fold:    fold,
	}
}

// add reads one line of SHOW GRANTS. It passes over those for roles, proxies and routines.
func (g *grants) add(line string) {
	lexer := sql.NewLexer(line, DefaultSyntax)
	verb := lexer.Next()

	// A privilege with a column list keeps its parenthesis, and so matches no name.
	var set privileges
	var words []string
	for token := lexer.Next(); ; token = lexer.Next() {
		if token.Kind == sql.End {
			return
		}
		if token.Text != "," && !token.Is("on") {
			words = append(words, token.Text)
			continue
		}
		set |= privilegeNames[strings.Join(words, " ")]
		words = nil
		if token.Is("on") {
			break
		}
	}

	schema, dot, table := lexer.Next(), lexer.Next(), lexer.Next()
	if dot.Text != "." {
		return
	}
	name := catalog.Name{Schema: g.fold(schema.Ident(DefaultSyntax)), Name: g.fold(table.Ident(DefaultSyntax))}
	switch {
	case !verb.Is("grant"):
		g.revoked[name.Schema] |= set
	case schema.Text == "*":
		g.global |= set
	case table.Text == "*":
		g.schemas[name.Schema] |= set
	default:
		g.tables[name] |= set
	}
}

// onSchema returns the privileges held on every table of a schema. Of the patterns that match, a server
// heeds only the one that it finds most specific: so one without wildcards counts, or else what all agree on.
func (g *grants) onSchema(schema string) privileges {
	global := g.global &^ g.revoked[schema]
	if g.literal {
		return global | g.schemas[schema]
	}
	agreed := privileges(privAll)
	matched := false
	for pattern, set := range g.schemas {
		if pattern == schema && !strings.ContainsAny(pattern, `%_\`) {
			return global | set
		}
		if like(pattern, schema) {
			agreed &= set
			matched = true
		}
	}
	if !matched {
		return global
	}
	return global | agreed
}

func (g *grants) onTable(name catalog.Name) privileges {
	return g.onSchema(name.Schema) | g.tables[name]
}

var likePiece = regexp.MustCompile(`(?s)\\?.`)

func like(pattern, s string) bool {
	expression := likePiece.ReplaceAllStringFunc(pattern, func(piece string) string {
		switch piece {
		case "%":
			return ".*"
		case "_":
			return `[\x00-\x7f]` // The servers match a byte.
		}
		return regexp.QuoteMeta(strings.TrimPrefix(piece, `\`))
	})
	matched, err := regexp.MatchString("(?s)^"+expression+"$", s)
	return err == nil && matched
}

// missingGrant says why a write to the table may do more than the account can see, or returns "".
func (l *Link) missingGrant(name catalog.Name) string {
	g := l.grants
	showsTriggers := privTrigger
	if l.server.listsTriggers() {
		showsTriggers |= privInsert | privUpdate | privDelete
	}
	var hidden, grant string
	switch {
	case l.settings.NoHiddenTriggers:
		return ""
	case g.onTable(name)&showsTriggers == 0:
		hidden, grant = "triggers", "TRIGGER"
	case g.onSchema(name.Schema)&showsColumns == 0:
		hidden, grant = "foreign keys", "SELECT"
	default:
		return ""
	}
	return fmt.Sprintf("the account cannot see all %s in %s: run GRANT %s ON %[2]s.* TO %[4]s, "+
		"or set cache_no_hidden_triggers=true if there are none", hidden, quote(name.Schema), grant, g.account)
}

// listsTriggers reports whether the server is known to list a table's triggers, without their bodies, to an
// account that may write the table. That has been seen on MariaDB 10.11.19. MySQL lists none without TRIGGER,
// and other MariaDB series are taken to do the same.
func (s *server) listsTriggers() bool {
	return s.mariaDB && s.version[0] == 10 && s.version[1] == 11 && s.version[2] >= 19
}
