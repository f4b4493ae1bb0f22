package cachedmysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// foreignKey names a constraint. The rest is read from its child, once the parent is asked for.
type foreignKey struct {
	child catalog.Name
	name  string
}

// foreignKeys has foreign keys by the table that they point to.
type foreignKeys map[catalog.Name][]foreignKey

var (
	incomingLookup = lookup{
		"CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_NAME",
		"REFERENTIAL_CONSTRAINTS", "UNIQUE_CONSTRAINT_SCHEMA", "REFERENCED_TABLE_NAME",
	}
	rulesLookup = lookup{
		"CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE",
		"REFERENTIAL_CONSTRAINTS", "CONSTRAINT_SCHEMA", "TABLE_NAME",
	}
	keyColumnsLookup = lookup{
		"ORDINAL_POSITION, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME",
		"KEY_COLUMN_USAGE", "TABLE_SCHEMA", "TABLE_NAME",
	}
)

func (l *link) describeReferences(ctx context.Context, tables []*catalog.Relation) error {
	keys, err := l.incoming(ctx, namesOf(tables))
	if err != nil {
		return err
	}
	var children []catalog.Name
	for _, table := range tables {
		for _, key := range keys[table.Name] {
			children = append(children, key.child)
		}
	}
	rules, err := l.lookUp(ctx, rulesLookup, children)
	if err != nil {
		return err
	}
	columns, err := l.lookUp(ctx, keyColumnsLookup, children)
	if err != nil {
		return err
	}
	for _, table := range tables {
		for _, key := range keys[table.Name] {
			table.References = append(table.References, key.reference(table, rules[0], columns[0]))
			rules, columns = rules[1:], columns[1:]
		}
	}
	return nil
}

// reference picks the key's rows out of its child's. Some privileges show a key without its rules or its
// columns: it may then do anything, on a change to any column.
func (k foreignKey) reference(parent *catalog.Relation, rules, columns [][]string) catalog.Reference {
	r := catalog.Reference{Child: k.child, OnDelete: sqltext.Delete | sqltext.Update, OnUpdate: sqltext.Update}
	for _, row := range rules {
		if row[0] == k.name {
			r.OnDelete, r.OnUpdate = action(row[1], sqltext.Delete), action(row[2], sqltext.Update)
		}
	}
	for _, row := range inOrder(columns) {
		if row[1] == k.name && row[3] != "" {
			r.ChildColumns = append(r.ChildColumns, strings.ToLower(row[2]))
			r.Columns = append(r.Columns, strings.ToLower(row[3]))
		}
	}
	if r.Columns == nil {
		for _, c := range parent.Columns {
			r.Columns = append(r.Columns, c.Name)
		}
	}
	return r
}

func action(rule string, cascade sqltext.Op) sqltext.Op {
	switch rule {
	case "RESTRICT", "NO ACTION":
		return 0
	case "CASCADE":
		return cascade
	}
	return sqltext.Update
}

// incoming returns at least the foreign keys that point to the tables. MySQL has an index for that. MariaDB
// files a key under its child only, so there all are listed, once.
func (l *link) incoming(ctx context.Context, tables []catalog.Name) (keys foreignKeys, err error) {
	if l.server.mariaDB {
		if l.foreignKeys == nil && len(tables) > 0 {
			l.foreignKeys, err = l.allForeignKeys(ctx)
		}
		return l.foreignKeys, err
	}
	found, err := l.lookUp(ctx, incomingLookup, tables)
	keys = foreignKeys{}
	for i, rows := range found {
		for _, row := range rows {
			keys.add(tables[i], foreignKey{l.server.name(row[0], row[1]), row[2]})
		}
	}
	return keys, err
}

func (keys foreignKeys) add(parent catalog.Name, key foreignKey) {
	if !slices.Contains(keys[parent], key) {
		keys[parent] = append(keys[parent], key)
	}
}

// listKeys opens every table that the account has a privilege on.
const listKeys = "SELECT TABLE_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME" +
	" FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL" +
	" AND CAST(TABLE_SCHEMA AS BINARY) NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')"

// listInnoDBKeys opens no table and hides no key, but takes PROCESS. InnoDB writes a table as schema/name, both
// encoded like file names.
var listInnoDBKeys = "SELECT " + strings.Join([]string{
	innoDBName("FOR_NAME", 1), innoDBName("FOR_NAME", -1), "SUBSTRING(ID, LOCATE('/', ID) + 1)",
	innoDBName("REF_NAME", 1), innoDBName("REF_NAME", -1),
}, ", ") + " FROM information_schema.INNODB_SYS_FOREIGN"

func innoDBName(column string, side int) string {
	return fmt.Sprintf("CONVERT(CONVERT(CAST(SUBSTRING_INDEX(%s, '/', %d) AS BINARY) USING filename) USING utf8mb4)", column, side)
}

func (l *link) allForeignKeys(ctx context.Context) (foreignKeys, error) {
	list := listKeys
	if l.grants.global&privProcess != 0 {
		list = listInnoDBKeys
	}
	rows, err := l.query(ctx, list)
	if isError(err, erUnknownTable, erSpecificAccess) { // The plugin can be turned off.
		rows, err = l.query(ctx, listKeys)
	}
	if err != nil {
		return nil, fmt.Errorf("listing foreign keys: %w", err)
	}
	keys := foreignKeys{}
	for _, row := range rows {
		keys.add(l.server.name(row[3], row[4]), foreignKey{l.server.name(row[0], row[1]), row[2]})
	}
	return keys, nil
}
