package deps_test

import (
	"context"
	"database/sql/driver"
	"math"
	"slices"
	"testing"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/deps"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// A schema is a catalog of tables that have no code behind them. Every routine in it is built in and pure.
type schema struct {
	syntax  sql.Syntax
	tables  map[catalog.Name]*catalog.Relation
	planner *deps.Planner
}

var appEnv = &catalog.Env{Database: "db", Path: []string{"app"}, RoutinePath: []string{"app"}}

func newSchema(family sql.Family) *schema {
	s := &schema{
		syntax: sql.Syntax{Family: family, BackslashEscapes: family == sql.MySQL},
		tables: map[catalog.Name]*catalog.Relation{},
	}
	s.planner = deps.NewPlanner(s, nil)
	return s
}

func (s *schema) Relations(_ context.Context, names []catalog.Name) (found []*catalog.Relation, _ error) {
	for _, name := range names {
		if r := s.tables[name]; r != nil {
			found = append(found, r)
		}
	}
	return found, nil
}

func (s *schema) Routines(_ context.Context, names []catalog.Name) (found []*catalog.Routine, _ error) {
	for _, name := range names {
		found = append(found, &catalog.Routine{Name: name, BuiltIn: true})
	}
	return found, nil
}

// add adds a table whose key is its first columns.
func (s *schema) add(name string, keyLength int, columns ...catalog.Column) {
	r := &catalog.Relation{Name: nameOf(name), Columns: columns}
	for i := range keyLength {
		r.Key = append(r.Key, i)
	}
	s.tables[r.Name] = r
}

func number(name string) catalog.Column {
	return catalog.Column{Name: name, Type: catalog.Integer, Min: math.MinInt32, Max: math.MaxInt32}
}

func serial(name string) catalog.Column {
	c := number(name)
	c.AutoIncrement = true
	return c
}

// statement is a text with its arguments.
type statement struct {
	text string
	args []any
}

func q(text string, args ...any) statement { return statement{text, args} }

func (s statement) named() []driver.NamedValue {
	named := make([]driver.NamedValue, len(s.args))
	for i, arg := range s.args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}

func (s *schema) planOf(st *sql.Statement) *deps.Plan {
	p, err := s.planner.Plan(context.Background(), st, appEnv)
	if err != nil {
		panic(err) // This catalog never fails.
	}
	return p
}

func (s *schema) plan(text string) *deps.Plan { return s.planOf(sql.Analyze(text, s.syntax)) }

func (s *schema) readTags(query statement, result *codec.Result) []invalidate.Tag {
	return s.plan(query.text).ReadTags(query.named(), result)
}

func (s *schema) writeTags(write statement) []invalidate.Tag {
	return s.plan(write.text).AppendWriteTags(nil, write.named())
}

func intersect(a, b []invalidate.Tag) bool {
	return slices.ContainsFunc(a, func(tag invalidate.Tag) bool { return slices.Contains(b, tag) })
}
