package sqlite

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// describeTable fills in the columns and keys of an ordinary table, whose CREATE statement is sql.
func (s *schema) describeTable(r *catalog.Relation, sqlText string) error {
	// No pragma tells these. One COLLATE anywhere counts for all columns.
	var collates bool
	var previous sql.Token
	for t := range tokens(sqlText) {
		collates = collates || t.Is("collate")
		if previous.Is("conflict") && t.Is("replace") {
			r.Replaces = true
		}
		previous = t
	}
	encoding, err := queryValue(s.conn, "PRAGMA main.encoding")
	if err != nil {
		return err
	}
	columns, err := s.pragma("table_xinfo", r.Name.Name)
	if err != nil {
		return err
	}
	keyOrder := map[int]int{}
	for i, row := range columns {
		name, declared, keyPosition, hidden := row[1], row[2], row[5], row[6]
		c := catalog.Column{Name: sql.Lower(name), Type: typeOf(declared), Computed: hidden != "0"}
		switch {
		case c.Type == catalog.Integer:
			c.Min, c.Max = math.MinInt64, math.MaxInt64
		case c.Type == catalog.Text && !collates && encoding == "UTF-8":
			c.Type = catalog.ExactText
		}
		r.Columns = append(r.Columns, c)
		if position, _ := strconv.Atoi(keyPosition); position > 0 {
			keyOrder[position] = i
		}
	}
	for _, position := range slices.Sorted(maps.Keys(keyOrder)) {
		r.Key = append(r.Key, keyOrder[position])
	}
	if err := s.describeIndexes(r, collates); err != nil {
		return err
	}
	return s.describeReferences(r)
}

// typeOf follows SQLite's rules of affinity. A column of INTEGER affinity can hold other values too, but none
// of them equals an integer, and an integer is stored as it is. The same goes for TEXT and strings.
func typeOf(declared string) catalog.Type {
	declared = sql.Lower(declared)
	switch {
	case strings.Contains(declared, "int"):
		return catalog.Integer
	case strings.Contains(declared, "char"), strings.Contains(declared, "clob"), strings.Contains(declared, "text"):
		return catalog.Text
	}
	return catalog.Other
}

func (s *schema) describeIndexes(r *catalog.Relation, collates bool) error {
	indexes, err := s.pragma("index_list", r.Name.Name)
	if err != nil {
		return err
	}
	keyIsRowid := len(r.Key) == 1
	for _, index := range indexes {
		name, unique, origin, partial := index[1], index[2] == "1", index[3], index[4] == "1"
		keyIsRowid = keyIsRowid && origin != "pk"
		if !unique || partial {
			continue
		}
		parts, err := s.pragma("index_xinfo", name)
		if err != nil {
			return err
		}
		parts = slices.DeleteFunc(parts, func(part []string) bool { return part[5] != "1" }) // not of the key
		if len(parts) != 1 || sql.Lower(parts[0][4]) != "binary" {
			continue
		}
		if i, err := strconv.Atoi(parts[0][1]); err == nil && i >= 0 && i < len(r.Columns) {
			c := &r.Columns[i]
			c.Unique = !collates || c.Type == catalog.Integer
		}
	}
	if keyIsRowid {
		c := &r.Columns[r.Key[0]]
		c.Unique, c.AutoIncrement = true, true
	}
	return nil
}

// describeReferences ignores PRAGMA foreign_keys, which differs from one connection to the next.
func (s *schema) describeReferences(r *catalog.Relation) error {
	if s.references == nil {
		s.references = map[string][]catalog.Reference{}
		for _, child := range slices.Sorted(maps.Keys(s.objects)) {
			if o := s.objects[child]; !o.view && !o.virtual && strings.Contains(sql.Lower(o.sql), "references") {
				if err := s.readForeignKeys(child); err != nil {
					return err
				}
			}
		}
	}
	for _, ref := range s.references[r.Name.Name] {
		if ref.Columns == nil {
			for _, i := range r.Key {
				ref.Columns = append(ref.Columns, r.Columns[i].Name)
			}
		}
		r.References = append(r.References, ref)
	}
	return nil
}

// readForeignKeys leaves Columns nil in a reference to the parent's primary key.
func (s *schema) readForeignKeys(child string) error {
	rows, err := s.pragma("foreign_key_list", child)
	for _, row := range rows {
		first, parent, from, to := row[1] == "0", sql.Lower(row[2]), sql.Lower(row[3]), sql.Lower(row[4])
		if first {
			s.references[parent] = append(s.references[parent], catalog.Reference{
				Child:    catalog.Name{Schema: mainSchema, Name: child},
				OnUpdate: catalog.Action(row[5], sql.Update),
				OnDelete: catalog.Action(row[6], sql.Delete),
			})
		}
		ref := &s.references[parent][len(s.references[parent])-1]
		ref.ChildColumns = append(ref.ChildColumns, from)
		if to != "" {
			ref.Columns = append(ref.Columns, to)
		}
	}
	return err
}
