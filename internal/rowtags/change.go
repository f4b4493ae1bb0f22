package rowtags

import (
	"slices"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// assignment is one entry of SET.
type assignment struct {
	column int
	// value is a list of one, so that it can be shared with tokens.noteType.
	value []operand
}

// parse reads a single-table INSERT, UPDATE or DELETE.
func (w *Write) parse(c cursor) bool {
	// RETURNING is no reserved word on MySQL, and could hide the rest of an expression.
	if w.column("returning") >= 0 {
		return false
	}
	switch {
	case c.take("insert"):
		_ = c.take("ignore") || c.take("or", "ignore")
		return c.take("into") && w.target(&c) && w.parseInsert(&c)
	case c.take("update"):
		w.updates = true
		return w.target(&c) && c.take("set") && w.parseSet(c.until(clause)) && w.parseWhere(&c)
	case c.take("delete", "from"):
		w.deletes = true
		return w.target(&c) && w.parseWhere(&c)
	}
	return false
}

func (w *Write) target(c *cursor) bool {
	name, alias, ok := c.tableName()
	w.alias = alias
	return ok && name == w.name
}

// parseWhere reads to the end. ORDER BY and LIMIT only narrow the rows that are written.
func (w *Write) parseWhere(c *cursor) bool {
	if c.take("where") {
		for _, found := range c.until(clause).conditions(nil) {
			if column := w.resolve(found.column); column >= 0 && found.operands != nil {
				w.pins = append(w.pins, pin{column, found.operands})
				c.noteType(w.Columns[column].Type, found.operands)
			}
		}
	}
	return c.done() || c.take("returning") || c.take("order", "by") || c.take("limit")
}

func (w *Write) parseSet(list cursor) bool {
	for !list.done() {
		item := list.item()
		r, ok := item.reference()
		column := w.resolve(r)
		// Elsewhere than on MySQL, a.b sets a field of the column a.
		if !ok || column < 0 || r.table != "" && w.family != sqltext.MySQL || !item.take("=") {
			return false
		}
		value := []operand{item.expression()}
		if same, ok := item.reference(); ok && item.done() && w.inserts && w.family == sqltext.MySQL && w.resolve(same) == column {
			// ON DUPLICATE KEY UPDATE id = id is how MySQL is told to do nothing.
			continue
		}
		w.set = append(w.set, assignment{column, value})
		list.noteType(w.Columns[column].Type, value)
	}
	return true
}

// columnList reads the names between parentheses.
func (w *Write) columnList(list cursor) (columns []int, ok bool) {
	for !list.done() {
		item := list.item()
		if !item.peek().word() || item.end-item.pos != 1 {
			return nil, false
		}
		column := w.column(item.peek().Ident(item.syntax))
		if column < 0 || slices.Contains(columns, column) {
			return nil, false
		}
		columns = append(columns, column)
	}
	return columns, true
}

func (w *Write) parseInsert(c *cursor) bool {
	w.inserts = true
	columns := w.visible()
	if list, ok := c.group(); ok {
		if columns, ok = w.columnList(list); !ok {
			return false
		}
	}
	w.position = slices.Repeat([]int{-1}, len(w.Columns))
	switch {
	case c.take("values"):
		if !w.parseRows(c, columns) {
			return false
		}
	case c.take("default", "values"):
		w.rows = [][]operand{nil}
	case c.peek().text == "select":
		w.rows = [][]operand{nil}
		for ; !c.done(); c.skip() {
			if c.take("on", "conflict") || c.take("on", "duplicate") {
				return false
			}
		}
	default:
		return false
	}
	return w.parseConflict(c) && (c.done() || c.take("returning"))
}

func (w *Write) parseRows(c *cursor, columns []int) bool {
	for i, column := range columns {
		w.position[column] = i
	}
	for more := true; more; more = c.take(",") {
		var row []operand
		if len(columns) > 0 || !c.take("(", ")") {
			var ok bool
			if row, ok = c.operands(); !ok || len(row) != len(columns) {
				return false
			}
		}
		for i := range row {
			c.noteType(w.Columns[columns[i]].Type, row[i:i+1])
		}
		w.rows = append(w.rows, row)
	}
	return true
}

// parseConflict reads what an INSERT does about a row that is already there.
func (w *Write) parseConflict(c *cursor) bool {
	switch {
	case c.take("on", "duplicate", "key", "update"):
	case c.take("on", "conflict"):
		if list, ok := c.group(); ok {
			columns, _ := w.columnList(list)
			// Text could have a second unique index, under another collation.
			w.conflictsOnKey = len(columns) == len(w.Key) && !slices.ContainsFunc(columns, func(i int) bool {
				return !w.inKey(i) || w.Columns[i].Type == catalog.ExactText
			})
		}
		if c.take("do", "nothing") {
			return true
		}
		if !c.take("do", "update", "set") {
			return false
		}
	default:
		return true
	}
	w.updates = true
	// SQLite allows a second ON CONFLICT, which the caller refuses.
	ok := w.parseSet(c.until(clause | joining))
	if c.take("where") {
		c.until(clause | joining)
	}
	return ok
}
