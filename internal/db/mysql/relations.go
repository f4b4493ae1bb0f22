package mysql

import (
	"context"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql/internal/bypass"
	"github.com/cachedsql/cachedsql/internal/catalog"
	"github.com/cachedsql/cachedsql/internal/sql"
)

var (
	tablesLookup   = lookup{"TABLE_TYPE, ENGINE", "TABLES", "TABLE_SCHEMA", "TABLE_NAME"}
	viewsLookup    = lookup{"VIEW_DEFINITION", "VIEWS", "TABLE_SCHEMA", "TABLE_NAME"}
	triggersLookup = lookup{
		"TRIGGER_NAME, EVENT_MANIPULATION, ACTION_STATEMENT, SQL_MODE",
		"TRIGGERS", "EVENT_OBJECT_SCHEMA", "EVENT_OBJECT_TABLE",
	}
)

// Relations implements [catalog.Source].
func (l *Link) Relations(ctx context.Context, names []catalog.Name) ([]*catalog.Relation, error) {
	if err := l.configure(ctx); err != nil {
		return nil, err
	}
	if l.grants == nil {
		grants, err := l.readGrants(ctx)
		if err != nil {
			return nil, err
		}
		l.grants = grants
	}

	var all, views, tables, remote []*catalog.Relation
	var stored []catalog.Name
	for _, name := range names {
		name = l.server.name(name.Schema, name.Name)
		if systemSchema(name.Schema) {
			all = append(all, &catalog.Relation{Name: name, Kind: catalog.Live})
		} else {
			stored = append(stored, name)
		}
	}
	found, err := l.lookUp(ctx, tablesLookup, stored)
	if err != nil {
		return nil, err
	}
	for i, rows := range found {
		if len(rows) == 0 {
			continue
		}
		r := newRelation(stored[i], rows[0][0], rows[0][1])
		all = append(all, r)
		switch r.Kind {
		case catalog.View:
			views = append(views, r)
		case catalog.Table:
			r.HiddenTriggers = l.missingGrant(r.Name)
			tables = append(tables, r)
		case catalog.Remote:
			remote = append(remote, r)
		}
	}

	if err := l.describeViews(ctx, views); err != nil {
		return nil, err
	}
	if err := l.describeColumns(ctx, tables); err != nil {
		return nil, err
	}
	if err := l.describeTriggers(ctx, slices.Concat(tables, remote)); err != nil {
		return nil, err
	}
	if len(tables) == 0 {
		return all, nil
	}
	if err := l.describeReferences(ctx, tables); err != nil {
		return nil, err
	}
	applies, err := l.appliesWrites(ctx)
	if applies {
		for _, table := range tables {
			table.Bypass = bypass.WritableReplica
		}
	}
	return all, err
}

// systemSchema reports whether the server itself writes a schema's tables.
func systemSchema(schema string) bool {
	return strings.EqualFold(schema, "information_schema") || schema == "performance_schema" || schema == "mysql" || schema == "sys"
}

func newRelation(name catalog.Name, tableType, engine string) *catalog.Relation {
	r := &catalog.Relation{Name: name}
	engine = strings.ToLower(engine)
	switch {
	case tableType == "VIEW":
		r.Kind = catalog.View
	case tableType == "SEQUENCE" || engine == "sequence":
		r.Kind = catalog.Live
	case engine == "innodb" || engine == "rocksdb":
	case slices.Contains([]string{"myisam", "aria", "memory", "csv", "archive", "blackhole"}, engine):
		r.NonTransactional = true
	default:
		// A table under a MERGE table needs nothing: the MERGE table is never cached, and writing it changes all.
		r.Kind = catalog.Remote
		r.NonTransactional = true
	}
	// Any UPDATE adds a row to the history, which FOR SYSTEM_TIME reads.
	r.Replaces = tableType == "SYSTEM VERSIONED"
	return r
}

func namesOf(relations []*catalog.Relation) []catalog.Name {
	names := make([]catalog.Name, len(relations))
	for i, r := range relations {
		names[i] = r.Name
	}
	return names
}

func (l *Link) describeViews(ctx context.Context, views []*catalog.Relation) error {
	found, err := l.lookUp(ctx, viewsLookup, namesOf(views))
	for i, rows := range found {
		view := views[i]
		view.Definition = catalog.Code{Hidden: true}
		if len(rows) == 1 && rows[0][0] != "" {
			view.Definition = catalog.Code{Text: rows[0][0], Syntax: DefaultSyntax, Path: []string{view.Name.Schema}}
		}
	}
	return err
}

func (l *Link) describeTriggers(ctx context.Context, tables []*catalog.Relation) error {
	found, err := l.lookUp(ctx, triggersLookup, namesOf(tables))
	if err != nil {
		return err
	}
	for i, rows := range found {
		table := tables[i]
		for _, row := range rows {
			code, err := l.code(ctx, "TRIGGER", catalog.Name{Schema: table.Name.Schema, Name: row[0]}, row[2], row[3])
			if err != nil {
				return err
			}
			trigger := catalog.Trigger{Code: code}
			for event, op := range map[string]sql.Op{"INSERT": sql.Insert, "UPDATE": sql.Update, "DELETE": sql.Delete} {
				if strings.Contains(row[1], event) {
					trigger.On |= op
				}
			}
			table.Triggers = append(table.Triggers, trigger)
		}
	}
	return nil
}
