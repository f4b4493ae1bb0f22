package postgres

import (
	"context"
	"math"
	"slices"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

// relationName selects the catalog.Name of a relation, as JSON.
func relationName(oid string) string {
	return `(SELECT json_build_object('schema', (SELECT nspname FROM pg_namespace WHERE oid = named.relnamespace), 'name', named.relname)
		FROM pg_class named WHERE named.oid = ` + oid + `)`
}

// columnNames selects the names of a relation's columns, given an array of their numbers.
func columnNames(relation, numbers string) string {
	return `ARRAY(SELECT (SELECT attname FROM pg_attribute WHERE attrelid = ` + relation + ` AND attnum = number)
		FROM unnest(` + numbers + `) number)`
}

// builtInType selects the name of a type, or NULL if it is a user's, whose name promises nothing.
func builtInType(oid string) string {
	return `(SELECT typname FROM pg_type known WHERE known.oid = ` + oid + ` AND known.oid < ` + firstUserOID + `)`
}

// subscribed asks whether logical replication applies another server's writes to a table, or to one that routes
// rows to it.
func subscribed(oid string) string {
	return `EXISTS (SELECT FROM pg_subscription_rel
		WHERE srrelid = ANY (` + oid + ` || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(` + oid + `))))`
}

// relationsQuery gives a relationRow for each name of a relation, or of a user's type that no relation in
// any schema shares. Foreign keys are found through pg_depend, as pg_constraint has no index for their targets.
var relationsQuery = `SELECT row_to_json(r) FROM ` + askedNames + `
JOIN pg_namespace n ON n.nspname = asked."Schema"
LEFT JOIN pg_class c ON c.relname = asked."Name" AND c.relnamespace = n.oid AND c.relkind NOT IN ('i', 'I')
LEFT JOIN pg_type t ON t.typname = asked."Name" AND t.typnamespace = n.oid AND t.oid >= ` + firstUserOID + `,
LATERAL (SELECT
	n.nspname AS schema, asked."Name" AS name, c.relkind AS kind, c.relispartition AS partition,
	c.oid < ` + firstUserOID + ` OR n.nspname IN ('pg_catalog', 'pg_toast', 'information_schema') AS system,
	c.relrowsecurity AS rowsecurity, ` + quotingColumn + `, types.checks, types.casts, types.zoned,
	` + subscribed("c.oid") + ` AS subscribed,
	CASE WHEN c.relkind = 'v' AND c.oid >= ` + firstUserOID + ` THEN pg_get_viewdef(c.oid) END AS definition,
	ARRAY(SELECT ` + relationName("inhparent") + ` FROM pg_inherits WHERE inhrelid = c.oid) AS parents,
	ARRAY(SELECT ` + relationName("inhrelid") + ` FROM pg_inherits WHERE inhparent = c.oid) AS children,
	(SELECT json_agg(col ORDER BY col.number) FROM (SELECT
		a.attnum AS number, a.attname AS name, ` + builtInType("a.atttypid") + ` AS type, a.atttypmod AS modifier,
		a.attgenerated <> '' AS generated,
		(SELECT collisdeterministic FROM pg_collation WHERE oid = a.attcollation) AS deterministic,
		a.atttypid = ANY (ARRAY(SELECT unnest(ARRAY[oprleft, oprright]) FROM pg_operator WHERE oprname = '='
			AND oid >= ` + firstUserOID + ` AND greatest(oprleft, oprright) < ` + firstUserOID + `)) AS redefined,
		EXISTS (SELECT FROM pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid AND i.indimmediate
			AND i.indpred IS NULL AND i.indnkeyatts = 1 AND i.indkey[0] = a.attnum AND i.indcollation[0] = a.attcollation
			AND (SELECT opcdefault FROM pg_opclass WHERE oid = i.indclass[0])) AS "unique"
		FROM pg_attribute a WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) col) AS columns,
	(SELECT (indkey::int2[])[0:indnkeyatts - 1] FROM pg_index
		WHERE indrelid = c.oid AND indisprimary AND indisvalid AND indimmediate AND NOT indisexclusion) AS key,
	(SELECT json_agg(fk) FROM (SELECT ` + relationName("k.conrelid") + ` AS child,
		` + columnNames("k.confrelid", "k.confkey") + ` AS columns, ` + columnNames("k.conrelid", "k.conkey") + ` AS childcolumns,
		k.confdeltype AS ondelete, k.confupdtype AS onupdate
		FROM pg_constraint k WHERE k.confrelid = c.oid AND k.oid = ANY (ARRAY(SELECT objid FROM pg_depend
			WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND classid = 'pg_constraint'::regclass))) fk) AS "references",
	(SELECT json_agg(tg) FROM (SELECT g.tgtype AS type, g.tgconstraint <> 0 AS deferred, ` + callColumns + `,
		CASE WHEN (SELECT lanname IN ('c', 'internal') FROM pg_language WHERE oid = p.prolang) THEN p.prosrc END AS symbol,
		encode(g.tgargs, 'base64') AS args, ` + callsIn("SELECT g.tgqual") + ` AS "when"
		FROM pg_trigger g JOIN pg_proc p ON p.oid = g.tgfoid
		WHERE g.tgrelid = c.oid AND NOT (g.tgisinternal AND p.oid < ` + firstUserOID + `)) tg) AS triggers,
	(SELECT json_agg(json_build_object('event', ev_type, 'definition', pg_get_ruledef(oid)))
		FROM pg_rewrite WHERE ev_class = c.oid AND ev_type <> '1' AND c.oid >= ` + firstUserOID + `) AS rules,
	` + callsIn(`SELECT adbin FROM pg_attrdef WHERE adrelid = c.oid
		UNION ALL SELECT conbin FROM pg_constraint WHERE conrelid = c.oid
		UNION ALL SELECT tree FROM pg_index, LATERAL (VALUES (indexprs), (indpred)) trees(tree) WHERE indrelid = c.oid
		UNION ALL SELECT partexprs FROM pg_partitioned_table WHERE partrelid = c.oid`) + ` AS expressions,
	ARRAY(SELECT pg_get_expr(filter, c.oid) FROM pg_policy, LATERAL (VALUES (polqual), (polwithcheck)) filters(filter)
		WHERE polrelid = c.oid AND c.relrowsecurity AND filter IS NOT NULL) AS policies
	FROM ` + typeCodeOf("t.oid") + ` types) r
WHERE c.oid IS NOT NULL OR t.oid IS NOT NULL AND NOT EXISTS (SELECT FROM pg_class WHERE relname = asked."Name")`

type relationRow struct {
	Schema, Name, Kind             string
	System, Partition, RowSecurity bool
	Subscribed                     bool
	Quoting                        quoting
	Definition                     string
	Parents, Children              []catalog.Name
	Columns                        []columnRow
	Key                            []int // column numbers
	References                     []referenceRow
	Triggers                       []triggerRow
	Rules                          []ruleRow
	Expressions                    []call // by defaults, checks, indexes and the partition key
	Policies                       []string
	typeCode
}

type columnRow struct {
	Number, Modifier int
	// Type is the name of a built-in type, or empty.
	Name, Type                       string
	Generated, Deterministic, Unique bool
	// Redefined is set if a user's = operator may take the place of the type's own.
	Redefined bool
}

type referenceRow struct {
	Child                 catalog.Name
	Columns, ChildColumns []string
	OnDelete, OnUpdate    string
}

// Relations implements [catalog.Source].
func (l *Link) Relations(ctx context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	rows, err := describe[relationRow](ctx, l, relationsQuery, names)
	var relations []*catalog.Relation
	for i := range rows {
		if relation := rows[i].relation(); relation != nil {
			relations = append(relations, relation)
		}
	}
	return relations, err
}

func (r *relationRow) relation() *catalog.Relation {
	name := catalog.Name{Schema: r.Schema, Name: r.Name}
	if r.Kind == "" || r.Kind == "c" {
		// A cast names a type and calls no routine by name. Since any name in a statement may be that of a
		// relation, a type with code behind it answers as a view that calls the code.
		if query := r.query(); query != "" {
			return &catalog.Relation{Name: name, Kind: catalog.View, Definition: r.Quoting.printed(query)}
		}
		return nil
	}
	relation := &catalog.Relation{
		Name: name, Parents: r.Parents, Children: r.Children, Triggers: r.triggers(), RowSecurity: r.RowSecurity,
		TimeOfDay: r.Zoned,
	}
	if r.Subscribed {
		relation.Bypass = bypass.SubscribedTable
	}
	relation.Kind = r.kind(len(relation.Triggers) > 0)
	if relation.Kind == catalog.View {
		relation.Definition = r.Quoting.printed(r.Definition)
	}
	// Unlike partitions, the children of a plain table can repeat its keys.
	keysHold := r.Kind == "p" || len(r.Children) == 0
	for _, row := range r.Columns {
		column := row.column()
		column.Unique = row.Unique && keysHold
		relation.Columns = append(relation.Columns, column)
	}
	if keysHold {
		for _, number := range r.Key {
			relation.Key = append(relation.Key, slices.IndexFunc(r.Columns, func(c columnRow) bool { return c.Number == number }))
		}
	}
	for _, fk := range r.References {
		relation.References = append(relation.References, catalog.Reference{
			Child: fk.Child, Columns: fk.Columns, ChildColumns: fk.ChildColumns,
			OnDelete: catalog.Action(keyRules[fk.OnDelete], sql.Delete), OnUpdate: catalog.Action(keyRules[fk.OnUpdate], sql.Update),
		})
	}
	for _, policy := range r.Policies {
		code := r.Quoting.printed(policy)
		code.Variables = relation.Columns
		relation.Policies = append(relation.Policies, code)
	}
	return relation
}

func (r *relationRow) kind(hasTriggers bool) catalog.Kind {
	switch {
	case r.System, r.Kind == "S":
		return catalog.Live
	case isTempSchema(r.Schema):
		if r.Kind == "v" || hasTriggers {
			return catalog.Remote
		}
		return catalog.Live
	case len(r.Casts) > 0:
		// The server may apply a cast to these columns in any statement, with nothing in the text to show it.
		return catalog.Remote
	case r.Kind == "v" && r.Definition != "":
		return catalog.View
	case r.Kind == "r", r.Kind == "p", r.Kind == "m":
		return catalog.Table
	}
	return catalog.Remote
}

// keyRules spells out the codes of foreign keys' actions.
var keyRules = map[string]string{"a": "NO ACTION", "r": "RESTRICT", "c": "CASCADE", "n": "SET NULL", "d": "SET DEFAULT"}

func (c columnRow) column() catalog.Column {
	column := catalog.Column{Name: c.Name, Computed: c.Generated, Temporal: isTemporal(c.Type)}
	if c.Redefined {
		return column
	}
	switch c.Type {
	case "int2":
		column.Type, column.Min, column.Max = catalog.Integer, math.MinInt16, math.MaxInt16
	case "int4":
		column.Type, column.Min, column.Max = catalog.Integer, math.MinInt32, math.MaxInt32
	case "int8":
		column.Type, column.Min, column.Max = catalog.Integer, math.MinInt64, math.MaxInt64
	case "uuid":
		column.Type = catalog.UUID
	case "bpchar":
		column.Type = catalog.Text
	case "text", "varchar":
		column.Type = catalog.Text
		if c.Deterministic {
			const header = 4 // counted in the modifier, which is -1 for no limit
			column.Type, column.Max = catalog.ExactText, int64(max(c.Modifier-header, 0))
		}
	}
	return column
}

func isTemporal(builtInType string) bool {
	return slices.Contains([]string{"date", "time", "timetz", "timestamp", "timestamptz"}, builtInType)
}
