package sqlite

import (
	"iter"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/dialect"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// shadowSuffixes end the names of the tables in which FTS and R*Tree keep their data.
var shadowSuffixes = []string{"data", "idx", "content", "docsize", "config", "segments", "segdir", "stat", "node", "parent", "rowid"}

// object is a table or a view in sqlite_schema.
type object struct {
	view, virtual bool
	sql           string
}

// schema is the main schema, for the length of one call. All names in it have their ASCII letters lowered,
// which is how SQLite compares them.
type schema struct {
	conn     dialect.Querier
	objects  map[string]object
	triggers map[string][]string
	// references is read on first use, by parent table.
	references map[string][]catalog.Reference
}

// readRelations knows only the main schema. Tables of attached databases are unknown, and so never cached.
func readRelations(conn dialect.Querier, names []catalog.Name) ([]*catalog.Relation, error) {
	rows, err := query(conn, "SELECT type, name, tbl_name, rootpage, sql FROM main.sqlite_schema WHERE type <> 'index'")
	if err != nil {
		return nil, err
	}
	s := schema{conn: conn, objects: map[string]object{}, triggers: map[string][]string{}}
	for _, row := range rows {
		kind, name, table, rootPage, sqlText := row[0], sql.Lower(row[1]), sql.Lower(row[2]), row[3], row[4]
		if kind == "trigger" {
			s.triggers[table] = append(s.triggers[table], sqlText)
		} else {
			hasPages := rootPage != "0" && rootPage != ""
			s.objects[name] = object{view: kind == "view", virtual: kind == "table" && !hasPages, sql: sqlText}
		}
	}
	var found []*catalog.Relation
	for _, name := range names {
		if name.Schema != mainSchema {
			continue
		}
		r, err := s.relation(name)
		if err != nil {
			return nil, err
		}
		if r != nil {
			found = append(found, r)
		}
	}
	return found, nil
}

func (s *schema) relation(name catalog.Name) (*catalog.Relation, error) {
	r := &catalog.Relation{Name: name}
	o, stored := s.objects[name.Name]
	for _, sql := range s.triggers[name.Name] {
		r.Triggers = append(r.Triggers, catalog.Trigger{On: triggerEvent(sql), Code: catalog.Code{Text: sql, Syntax: Syntax}})
	}
	switch {
	case o.virtual || name.Name == "sqlite_dbpage":
		r.Kind = catalog.Remote
	case strings.HasPrefix(name.Name, "sqlite_stat"):
		// Writing statistics can change query plans, and with them the order of rows.
		r.Kind = catalog.Remote
	case strings.HasPrefix(name.Name, "sqlite_"):
		r.Kind = catalog.Live
	case o.view:
		r.Kind = catalog.View
		r.Definition = viewQuery(o.sql)
	case stored:
		if s.isShadowTable(name.Name) {
			r.Kind = catalog.Live
		}
		return r, s.describeTable(r, o.sql)
	case strings.HasPrefix(name.Name, "pragma_") || name.Name == "dbstat":
		r.Kind = catalog.Live
	case !slices.Contains(pureTables, name.Name):
		return nil, nil
	}
	return r, nil
}

func (s *schema) isShadowTable(name string) bool {
	i := strings.LastIndexByte(name, '_')
	return i >= 0 && s.objects[name[:i]].virtual && slices.Contains(shadowSuffixes, name[i+1:])
}

func (s *schema) pragma(name, argument string) ([][]string, error) {
	return query(s.conn, "PRAGMA main."+name+"('"+strings.ReplaceAll(argument, "'", "''")+"')")
}

// triggerEvent finds the first of three reserved words, which no name before it can be.
func triggerEvent(sqlText string) sql.Op {
	for t := range tokens(sqlText) {
		switch {
		case t.Is("insert"):
			return sql.Insert
		case t.Is("update"):
			return sql.Update
		case t.Is("delete"):
			return sql.Delete | sql.Truncate
		}
	}
	return sql.Insert | sql.Update | sql.Delete | sql.Truncate
}

// viewQuery returns what follows the first AS, which is a reserved word.
func viewQuery(sql string) catalog.Code {
	var query strings.Builder
	inQuery := false
	for t := range tokens(sql) {
		if inQuery {
			query.WriteString(t.Text + " ")
		}
		inQuery = inQuery || t.Is("as")
	}
	return catalog.Code{Text: query.String(), Syntax: Syntax, Hidden: query.Len() == 0}
}

func tokens(sqlText string) iter.Seq[sql.Token] {
	return func(yield func(sql.Token) bool) {
		lexer := sql.NewLexer(sqlText, Syntax)
		for t := lexer.Next(); t.Kind != sql.End; t = lexer.Next() {
			if !yield(t) {
				return
			}
		}
	}
}
