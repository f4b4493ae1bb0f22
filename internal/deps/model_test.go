package deps_test

import (
	dbsql "database/sql"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/invalidate"
)

// answer is what the database last said to a query, with the tags that a cache would keep it under.
type answer struct {
	query statement
	rows  []string
	tags  []invalidate.Tag
}

// ask returns nil if the server refuses the query, or if it would not be cached.
func ask(db *dbsql.DB, s *schema, query statement) *answer {
	rows, err := db.Query(query.text, query.args...)
	if err != nil {
		return nil
	}
	defer rows.Close()
	names, _ := rows.Columns()
	a, result := &answer{query: query}, &codec.Result{}
	row, into := make([]any, len(names)), make([]any, len(names))
	for i, name := range names {
		result.Columns, into[i] = append(result.Columns, codec.Column{Name: name}), &row[i]
	}
	for rows.Next() && rows.Scan(into...) == nil {
		a.rows = append(a.rows, fmt.Sprintf("%#v", row))
		for _, value := range row {
			result.Cells = append(result.Cells, value)
		}
	}
	if rows.Err() != nil {
		return nil
	}
	if !strings.Contains(query.text, "ORDER BY") {
		slices.Sort(a.rows)
	}
	p := s.plan(query.text)
	if p.Bypass != "" {
		return nil
	}
	a.tags = p.ReadTags(query.named(), result)
	return a
}

func TestAWriteThatChangesAResultSharesATagWithIt(t *testing.T) {
	testenv.SeedRapid(t)
	testenv.DefaultFlag(t, "rapid.checks", "30")
	testenv.Each(t, func(t *testing.T, server *testenv.Server) {
		database := server.NewDatabase(t)
		s, setup := modelSchema(database.Family)
		switch database.Family {
		case sql.SQLite:
			database.DSN = ":memory:"
		case sql.MySQL:
			// Without a strict mode the server cuts and rounds what it would otherwise refuse.
			setup = append(setup, "SET sql_mode = ''")
		case sql.PostgreSQL:
		}
		db := database.Open(t)
		db.SetMaxOpenConns(1)
		m := model{db: db, schema: s, generator: newGenerator(database.Family)}
		m.must(t, setup)
		rapid.Check(t, m.run)

		t.Logf("%d results changed, %d were kept and %d lost for nothing", m.changed, m.kept, m.lost)
		if m.changed == 0 || 5*m.kept < m.lost {
			t.Error("the statements prove too little, or the tags are too wide")
		}
	})
}

// model compares tags with what a real server does. It counts the pairs of a read and a write on one table.
type model struct {
	db *dbsql.DB
	*schema
	*generator
	changed, kept, lost int
}

func (m *model) must(t rapid.TB, statements []string) {
	for _, text := range statements {
		if _, err := m.db.Exec(text); err != nil {
			t.Fatalf("%s: %v", text, err)
		}
	}
}

func (m *model) run(t *rapid.T) {
	const reads, writes = 25, 8
	m.must(t, modelRows)
	var answers []*answer
	for range reads {
		if a := ask(m.db, m.schema, m.draw(t, "read")); a != nil {
			answers = append(answers, a)
		}
	}
	for range writes {
		write := m.draw(t, "write")
		if _, err := m.db.Exec(write.text, write.args...); err != nil {
			continue
		}
		tags := m.writeTags(write)
		table := m.plan(write.text).Writes[0]
		for i, before := range answers {
			if !slices.Contains(before.tags, table) {
				continue
			}
			after := ask(m.db, m.schema, before.query)
			if after == nil {
				answers[i] = &answer{}
				continue
			}
			switch same := slices.Equal(before.rows, after.rows); {
			case !intersect(before.tags, tags) && !same:
				t.Fatalf("%v\nchanged the result of\n%v\nfrom %v\nto %v", write, before.query, before.rows, after.rows)
			case !same:
				m.changed++
			case intersect(before.tags, tags):
				m.lost++
			default:
				m.kept++
				continue
			}
			answers[i] = after
		}
	}
}
