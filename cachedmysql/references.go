package cachedmysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sqltext"
)

// foreignKey is a constraint as listed, perhaps without its rules. The rest is read from its child once its
// parent is asked for.
type foreignKey struct {
	child                    catalog.Name
	name, onDelete, onUpdate string
}

// foreignKeys has foreign keys by the table that they point to.
type foreignKeys map[catalog.Name][]foreignKey

var (
	rulesLookup = lookup{
		"CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE",
		"REFERENTIAL_CONSTRAINTS", "CONSTRAINT_SCHEMA", "TABLE_NAME",
	}
	keyColumnsLookup = lookup{
		"ORDINAL_POSITION, CONSTRAINT_NAME, COLUMN_NAME, REFERENCED_COLUMN_NAME",
		"KEY_COLUMN_USAGE", "TABLE_SCHEMA", "TABLE_NAME",
	}
)

func (l *link) describeReferences(ctx context.Context, tables []*catalog.Relation) (err error) {
	// Neither server can look a key up by its parent, so all are listed, once.
	if l.foreignKeys == nil && len(tables) > 0 {
		if l.foreignKeys, err = l.listForeignKeys(ctx); err != nil {
			return err
		}
	}
	var children, withoutRules []catalog.Name
	for _, table := range tables {
		for _, key := range l.foreignKeys[table.Name] {
			children = append(children, key.child)
			if key.onDelete == "" {
				withoutRules = append(withoutRules, key.child)
			}
		}
	}
	rules, err := l.lookUp(ctx, rulesLookup, withoutRules)
	if err != nil {
		return err
	}
	columns, err := l.lookUp(ctx, keyColumnsLookup, children)
	if err != nil {
		return err
	}
	for _, table := range tables {
		for _, key := range l.foreignKeys[table.Name] {
			if key.onDelete == "" {
				key, rules = key.withRules(rules[0]), rules[1:]
			}
			table.References = append(table.References, key.reference(table, columns[0]))
			columns = columns[1:]
		}
	}
	return nil
}

func (k foreignKey) withRules(rows [][]string) foreignKey {
	for _, row := range rows {
		if row[0] == k.name {
			k.onDelete, k.onUpdate = row[1], row[2]
		}
	}
	return k
}

// reference picks the key's columns out of its child's. Some privileges show a key without its rules or its
// columns: it may then do anything, on a change to any column.
func (k foreignKey) reference(parent *catalog.Relation, columns [][]string) catalog.Reference {
	r := catalog.Reference{Child: k.child, OnDelete: action(k.onDelete, sqltext.Delete), OnUpdate: action(k.onUpdate, sqltext.Update)}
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
	case "SET NULL", "SET DEFAULT":
		return sqltext.Update
	}
	return cascade | sqltext.Update
}

// Each of these lists child schema, child, name, rules, parent schema and parent.
const (
	listMySQLKeys = "SELECT CONSTRAINT_SCHEMA, TABLE_NAME, CONSTRAINT_NAME, DELETE_RULE, UPDATE_RULE," +
		" UNIQUE_CONSTRAINT_SCHEMA, REFERENCED_TABLE_NAME FROM information_schema.REFERENTIAL_CONSTRAINTS"
	// listMariaDBKeys opens every table that the account has a privilege on. REFERENTIAL_CONSTRAINTS would leave
	// out those that it can only read.
	listMariaDBKeys = "SELECT DISTINCT CAST(TABLE_SCHEMA AS BINARY), CAST(TABLE_NAME AS BINARY), CAST(CONSTRAINT_NAME AS BINARY)," +
		" NULL, NULL, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME" +
		" FROM information_schema.KEY_COLUMN_USAGE WHERE REFERENCED_TABLE_NAME IS NOT NULL" +
		" AND CAST(TABLE_SCHEMA AS BINARY) NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')"
)

// listInnoDBKeys, on MariaDB, opens no table and hides no key, but takes PROCESS.
var listInnoDBKeys = "SELECT " + strings.Join([]string{
	innoDBName("FOR_NAME", 1), innoDBName("FOR_NAME", -1), "SUBSTRING(ID, LOCATE('/', ID) + 1)",
	"IF(TYPE & 1, 'CASCADE', IF(TYPE & 2, 'SET NULL', 'RESTRICT'))", "IF(TYPE & 4, 'CASCADE', IF(TYPE & 8, 'SET NULL', 'RESTRICT'))",
	innoDBName("REF_NAME", 1), innoDBName("REF_NAME", -1),
}, ", ") + " FROM information_schema.INNODB_SYS_FOREIGN"

// innoDBName decodes one side of schema/table, which InnoDB encodes like file names.
func innoDBName(column string, side int) string {
	return fmt.Sprintf("CONVERT(CONVERT(CAST(SUBSTRING_INDEX(%s, '/', %d) AS BINARY) USING filename) USING utf8mb4)", column, side)
}

func (l *link) listForeignKeys(ctx context.Context) (foreignKeys, error) {
	list := listMariaDBKeys
	switch {
	case !l.server.mariaDB:
		list = listMySQLKeys
	case l.grants.global&privProcess != 0:
		list = listInnoDBKeys
	}
	rows, err := l.query(ctx, list)
	if list == listInnoDBKeys && isError(err, erUnknownTable, erSpecificAccess) { // The plugin can be turned off.
		rows, err = l.query(ctx, listMariaDBKeys)
	}
	if err != nil {
		return nil, fmt.Errorf("listing foreign keys: %w", err)
	}
	keys := foreignKeys{}
	for _, row := range rows {
		parent := l.server.name(row[5], row[6])
		keys[parent] = append(keys[parent], foreignKey{l.server.name(row[0], row[1]), row[2], row[3], row[4]})
	}
	return keys, nil
}
