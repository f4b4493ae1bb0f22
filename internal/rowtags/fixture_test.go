package rowtags_test

import (
	"database/sql/driver"
	"math"
	"slices"
	"testing"

	"github.com/cachedsql/cachedsql/codec"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/rowtags"
	"github.com/cachedsql/cachedsql/internal/sqltext"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/invalidate"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// schema stands in for the planner, on tables that have no code behind them.
type schema struct {
	syntax sqltext.Syntax
	tables map[string]*catalog.Relation
}

func newSchema(family sqltext.Family) *schema {
	return &schema{sqltext.Syntax{Family: family, BackslashEscapes: family == sqltext.MySQL}, map[string]*catalog.Relation{}}
}

// add adds a table whose key is its first columns.
func (s *schema) add(name string, keyLength int, columns ...catalog.Column) {
	r := &catalog.Relation{Name: catalog.Name{Name: name}, Columns: columns}
	for i := range keyLength {
		r.Key = append(r.Key, i)
	}
	s.tables[name] = r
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
	sql  string
	args []any
}

func q(sql string, args ...any) statement { return statement{sql, args} }

func (s statement) named() []driver.NamedValue {
	named := make([]driver.NamedValue, len(s.args))
	for i, arg := range s.args {
		named[i] = driver.NamedValue{Ordinal: i + 1, Value: arg}
	}
	return named
}

func (s *schema) table(name sqltext.Name) rowtags.Table {
	return rowtags.Table{Name: name, Relation: s.tables[name.Name], Tag: invalidate.Table("", "", name.Name)}
}

// read returns a query's Read and the tags of its tables.
func (s *schema) read(sql string) (*rowtags.Read, []invalidate.Tag) {
	st := sqltext.Analyze(sql, s.syntax)
	var tables []rowtags.Table
	var tags []invalidate.Tag
	for _, name := range st.Names {
		if t := s.table(name); t.Relation != nil {
			tables, tags = append(tables, t), append(tags, t.Tag)
		}
	}
	return rowtags.NewRead(st, tables), tags
}

func (s *schema) readTags(query statement, result *codec.Result) []invalidate.Tag {
	read, tags := s.read(query.sql)
	return read.Append(tags, query.named(), result)
}

func (s *schema) writeTags(write statement) []invalidate.Tag {
	st := sqltext.Analyze(write.sql, s.syntax)
	var tags []invalidate.Tag
	for _, target := range st.Targets {
		table := s.table(target.Name)
		if w := rowtags.NewWrite(st, table, nil); w != nil && len(st.Targets) == 1 {
			return w.Append(nil, write.named(), invalidate.MaxTags)
		}
		tags = append(tags, table.Tag)
	}
	return tags
}

func intersect(a, b []invalidate.Tag) bool {
	return slices.ContainsFunc(a, func(tag invalidate.Tag) bool { return slices.Contains(b, tag) })
}
