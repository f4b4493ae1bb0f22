package differential

import (
	"fmt"
	"strings"
)

// Every table has the columns id, k, n, s, u, ref and g. Their types, keys and storage vary.
type table struct {
	name string
	// primary lists the columns that tell rows apart.
	primary string
	ids     *domain
	idType  string
	// parent is the table whose ids are in ref, with or without a foreign key.
	parent *table
	// referenceable is set if a foreign key can point to the table.
	referenceable bool
}

// schema makes up the tables, and returns the statements that create them and all that surrounds them.
func (e *expander) schema() []statement {
	for i := range 3 {
		e.tables = append(e.tables, &table{name: fmt.Sprintf("t%d", i)})
	}
	var list []statement
	add := func(t *table, text string) { list = append(list, e.statements(t, text)...) }
	first := e.tables[0]
	if e.family == postgres {
		add(first, "CREATE EXTENSION citext")
	}
	add(first, "CREATE TABLE tally (id INT PRIMARY KEY, n INT) ;; INSERT INTO tally VALUES (1, 0), (2, 0)")
	add(first, "<trigger support>")
	for i, t := range e.tables {
		t.parent = e.tables[max(i-1, 0)]
		add(t, e.create(t))
		if e.oneIn(3) {
			add(t, "<trigger>")
		}
		if e.oneIn(3) {
			add(t, "<row trigger>")
		}
	}
	add(pick(e.Rand, e.tables), "CREATE VIEW v0 AS SELECT id, k, n FROM <t>")
	add(pick(e.Rand, e.tables), "CREATE VIEW v1 AS <upper view> ;; <extras>")
	return list
}

// create chooses the form of a table, and returns its DDL.
func (e *expander) create(t *table) string {
	t.primary, t.ids, t.idType = "id", integers, e.expand("<int type>")
	declared, key := "", "PRIMARY KEY"
	switch e.IntN(8) {
	case 0, 1:
		t.idType, declared = "INT", e.expand("<auto type>")
	case 2:
		t.primary = "id, k"
	case 3:
		t.ids, t.idType = uuids, e.expand("<uuid type>")
	case 4:
		t.ids, t.idType = texts, e.expand("<text type>")
	case 5:
		key = "UNIQUE"
	}
	if declared == "" {
		declared = t.idType
	}

	unique, storage := "<unique>", ""
	special := e.oneIn(4)
	switch {
	case !special:
	case e.family == sqlite && key != "UNIQUE":
		storage = " WITHOUT ROWID"
	case e.family == postgres:
		unique, storage = "", " PARTITION BY HASH (id)"
		for i, suffix := range []string{"a", "b"} {
			storage += fmt.Sprintf(" ;; CREATE TABLE <t>_%s PARTITION OF <t> FOR VALUES WITH (MODULUS 2, REMAINDER %d)", suffix, i)
		}
	case e.family == mysql && e.oneIn(2):
		unique, storage = "", " PARTITION BY KEY (id) PARTITIONS 2"
	case e.family == mysql:
		storage = " ENGINE = MyISAM"
	}
	hasForeignKeys := e.family != mysql || storage == ""
	t.referenceable = hasForeignKeys && t.primary == "id"

	parts := []string{
		"id " + declared + " NOT NULL", "k INT NOT NULL DEFAULT 1", "n <n type>", "s <text type> DEFAULT 'a'",
		"u <text type> " + unique, "ref " + t.parent.idType, "g <g type>", key + " (" + t.primary + ")",
	}
	if hasForeignKeys && t.parent.referenceable && e.oneIn(2) {
		parts = append(parts, "FOREIGN KEY (ref) REFERENCES <parent> (id) <referential>")
	}
	return "CREATE TABLE <t> (" + strings.Join(parts, ", ") + ")" + storage
}
