package mysql

import (
	"context"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

var (
	columnsLookup = lookup{
		"ORDINAL_POSITION, COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, COLLATION_NAME, CHARACTER_MAXIMUM_LENGTH, EXTRA, GENERATION_EXPRESSION",
		"COLUMNS", "TABLE_SCHEMA", "TABLE_NAME",
	}
	indexesLookup = lookup{"SEQ_IN_INDEX, INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART", "STATISTICS", "TABLE_SCHEMA", "TABLE_NAME"}
)

// columnRow is a row of columnsLookup.
type columnRow struct{ name, dataType, fullType, collation, length, extra, expression string }

func (l *Link) describeColumns(ctx context.Context, tables []*catalog.Relation) error {
	columns, err := l.lookUp(ctx, columnsLookup, namesOf(tables))
	if err != nil {
		return err
	}
	indexes, err := l.lookUp(ctx, indexesLookup, namesOf(tables))
	if err != nil {
		return err
	}
	for i, table := range tables {
		for _, row := range inOrder(columns[i]) {
			c := columnRow{row[1], row[2], row[3], row[4], row[5], strings.ToLower(row[6]), row[7]}
			table.Columns = append(table.Columns, c.column())
			table.TimeOfDay = table.TimeOfDay || c.dataType == "time"
			// MariaDB lets a virtual column read the clock. Unlike Live, Remote still answers for triggers.
			if l.server.mariaDB && strings.Contains(c.extra, "virtual") && !l.server.deterministic(c.expression) {
				table.Kind = catalog.Remote
			}
		}
		// With privileges on some columns only, the account may miss one that its writes change.
		if l.grants.onTable(table.Name)&showsColumns == 0 || table.Columns == nil {
			table.Replaces = true
		}
		if !table.Replaces {
			addIndexes(table, inOrder(indexes[i]))
			continue
		}
		for j, c := range table.Columns {
			table.Columns[j] = catalog.Column{Name: c.Name, AutoIncrement: c.AutoIncrement, Invisible: c.Invisible, Computed: true}
		}
	}
	return nil
}

// inOrder sorts rows by the number that they start with.
func inOrder(rows [][]string) [][]string {
	slices.SortStableFunc(rows, func(a, b []string) int {
		x, _ := strconv.Atoi(a[0])
		y, _ := strconv.Atoi(b[0])
		return x - y
	})
	return rows
}

// deterministic reports whether a column's expression depends on the row and the session's key alone.
func (s *server) deterministic(expression string) bool {
	st := sql.AnalyzeCode(expression, DefaultSyntax)
	callsImpure := slices.ContainsFunc(st.Calls, func(call sql.Name) bool {
		behaviour, ok := s.builtIn(strings.ToLower(call.Name))
		return !ok || behaviour != catalog.Pure
	})
	return st.Kind != sql.Unknown && st.Volatile == "" && !callsImpure
}

var integerBits = map[string]int{"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 64}

func (r columnRow) column() catalog.Column {
	c := catalog.Column{
		Name:          strings.ToLower(r.name),
		AutoIncrement: strings.Contains(r.extra, "auto_increment"),
		Computed:      r.expression != "" || strings.Contains(r.extra, "on update"),
		Invisible:     strings.Contains(r.extra, "invisible"),
	}
	switch r.dataType {
	case "tinyint", "smallint", "mediumint", "int", "bigint":
		spare := 64 - integerBits[r.dataType]
		switch {
		case r.fullType == "tinyint(1)": // With tinyInt1IsBool a result shows 2 as true.
		case strings.Contains(r.fullType, "zerofill"): // As a string, 1 is '00001'.
		case strings.Contains(r.fullType, "unsigned"):
			c.Type, c.Max = catalog.Integer, math.MaxInt64>>max(spare-1, 0)
		default:
			c.Type, c.Min, c.Max = catalog.Integer, math.MinInt64>>spare, math.MaxInt64>>spare
		}
	case "uuid":
		c.Type = catalog.UUID
	case "varbinary", "varchar":
		c.Type = catalog.Text
		length, _ := strconv.ParseInt(r.length, 10, 64)
		comparesBytes := r.dataType == "varbinary" || r.collation == "utf8mb4_0900_bin" || r.collation == "utf8mb4_nopad_bin"
		if comparesBytes && length > 0 {
			c.Type, c.Max = catalog.ExactText, length
		}
	case "char", "tinytext", "text", "mediumtext", "longtext":
		c.Type = catalog.Text
	}
	return c
}

// addIndexes sets Key and Unique from the rows of indexesLookup. An index on a prefix or an expression does
// not count.
func addIndexes(table *catalog.Relation, rows [][]string) {
	unique := map[string][]int{}
	for _, row := range rows {
		index, nonUnique, column, prefix := row[1], row[2], strings.ToLower(row[3]), row[4]
		if nonUnique != "0" {
			continue
		}
		position := slices.IndexFunc(table.Columns, func(c catalog.Column) bool { return c.Name == column && prefix == "" })
		unique[index] = append(unique[index], position)
	}
	for index, positions := range unique {
		if slices.Contains(positions, -1) {
			continue
		}
		if index == "PRIMARY" {
			table.Key = positions
		}
		if len(positions) == 1 {
			table.Columns[positions[0]].Unique = true
		}
	}
}
