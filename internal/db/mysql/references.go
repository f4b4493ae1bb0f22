package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// foreignKey is a constraint as listed, perhaps without its rules. The rest is read from its child when needed.
type foreignKey struct {
	child, parent            catalog.Name
	name, onDelete, onUpdate string
}

// foreignKeys has all the foreign keys that the account can see.
type foreignKeys struct {
	byParent, byChild map[catalog.Name][]*foreignKey
}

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

func (l *Link) describeReferences(ctx context.Context, tables []*catalog.Relation) error {
	if err := l.listForeignKeys(ctx); err != nil {
		return err
	}
	var keys []*foreignKey
	for _, table := range tables {
		keys = append(keys, l.foreignKeys.byParent[table.Name]...)
	}
	if err := l.readRules(ctx, keys); err != nil {
		return err
	}
	columns, err := l.lookUp(ctx, keyColumnsLookup, childrenOf(keys))
	if err != nil {
		return err
	}
	for _, table := range tables {
		for _, key := range l.foreignKeys.byParent[table.Name] {
			table.References = append(table.References, key.reference(table, columns[0]))
			columns = columns[1:]
		}
	}
	return l.findForeignCascades(ctx, tables)
}

// findForeignCascades rules out caching a table that a cascade from another database can change. Whoever starts the
// cascade may have no privilege here or on the way, and would then not know to invalidate the table.
func (l *Link) findForeignCascades(ctx context.Context, tables []*catalog.Relation) error {
	for _, table := range tables {
		reached := []catalog.Name{table.Name}
		for i := 0; i < len(reached) && table.Bypass == ""; i++ {
			name := reached[i]
			hidden := l.grants.onTable(name)&showsColumns == 0 && !l.settings.NoHiddenTriggers
			if name.Schema != table.Name.Schema || hidden {
				table.Bypass = bypass.ForeignCascade
				break
			}
			parents, err := l.cascadingParents(ctx, name)
			if err != nil {
				return err
			}
			for _, parent := range parents {
				if !slices.Contains(reached, parent) {
					reached = append(reached, parent)
				}
			}
		}
	}
	return nil
}

// cascadingParents returns the tables whose changes a foreign key passes on to child.
func (l *Link) cascadingParents(ctx context.Context, child catalog.Name) (parents []catalog.Name, err error) {
	keys := l.foreignKeys.byChild[child]
	if err := l.readRules(ctx, keys); err != nil {
		return nil, err
	}
	for _, key := range keys {
		if catalog.Action(key.onDelete, sql.Delete)|catalog.Action(key.onUpdate, sql.Update) != 0 {
			parents = append(parents, key.parent)
		}
	}
	return parents, nil
}

// readRules fills in the rules that the list left out, as far as the account can see them.
func (l *Link) readRules(ctx context.Context, keys []*foreignKey) error {
	keys = slices.DeleteFunc(slices.Clone(keys), func(k *foreignKey) bool { return k.onDelete != "" })
	found, err := l.lookUp(ctx, rulesLookup, childrenOf(keys))
	for i, rows := range found {
		key := keys[i]
		key.onDelete = "unknown"
		for _, row := range rows {
			if row[0] == key.name {
				key.onDelete, key.onUpdate = row[1], row[2]
			}
		}
	}
	return err
}

func childrenOf(keys []*foreignKey) []catalog.Name {
	names := make([]catalog.Name, len(keys))
	for i, key := range keys {
		names[i] = key.child
	}
	return names
}

// reference picks the key's columns out of its child's. Some privileges show a key without its rules or its
// columns: it may then do anything, on a change to any column.
func (k *foreignKey) reference(parent *catalog.Relation, columns [][]string) catalog.Reference {
	r := catalog.Reference{Child: k.child, OnDelete: catalog.Action(k.onDelete, sql.Delete), OnUpdate: catalog.Action(k.onUpdate, sql.Update)}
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

// listForeignKeys lists all keys, once, because neither server can look one up by its parent.
func (l *Link) listForeignKeys(ctx context.Context) error {
	if l.foreignKeys != nil {
		return nil
	}
	list := listMariaDBKeys
	switch {
	case !l.server.mariaDB:
		list = listMySQLKeys
	case l.grants.global&privProcess != 0:
		list = listInnoDBKeys
	}
	rows, err := l.conn.Query(ctx, list)
	if list == listInnoDBKeys && isError(err, erUnknownTable, erSpecificAccess) { // The plugin can be turned off.
		rows, err = l.conn.Query(ctx, listMariaDBKeys)
	}
	if err != nil {
		return fmt.Errorf("listing foreign keys: %w", err)
	}
	keys := &foreignKeys{map[catalog.Name][]*foreignKey{}, map[catalog.Name][]*foreignKey{}}
	for _, row := range rows {
		key := &foreignKey{l.server.name(row[0], row[1]), l.server.name(row[5], row[6]), row[2], row[3], row[4]}
		keys.byParent[key.parent] = append(keys.byParent[key.parent], key)
		keys.byChild[key.child] = append(keys.byChild[key.child], key)
	}
	l.foreignKeys = keys
	return nil
}
