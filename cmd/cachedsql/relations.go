package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/deps"
)

// maxRelations bounds the tables and views that doctor checks.
const maxRelations = 500

type relation struct {
	name string
	view bool
}

// checkRelations explains a read and each kind of write for every table, which shows what the account cannot see.
func checkRelations(ctx context.Context, db *sql.DB, cache *cachedsql.Cache, listing string) []finding {
	relations, err := listRelations(ctx, db, cache, listing)
	checked := relations[:min(len(relations), maxRelations)]
	var found problems
	for i := 0; i < len(checked) && err == nil; i++ {
		err = found.examine(ctx, cache, checked[i])
	}
	switch {
	case err != nil:
		return []finding{{"grants", failed, "The catalog cannot be read: " + err.Error(), "Check the account's privileges and its limit on connections."}}
	case len(relations) == 0:
		return []finding{{"grants", warned, "The account sees no table.", "Check the database's name, the search path and the account's privileges."}}
	}

	var findings []finding
	if !slices.ContainsFunc(found, func(t problem) bool { return t.check == "grants" }) {
		findings = []finding{{"grants", passed, fmt.Sprintf("The account sees what the cache needs (%d of %d tables and views checked).", len(checked), len(relations)), ""}}
	}
	for _, t := range found {
		const shown = 5
		names := strings.Join(t.names[:min(len(t.names), shown)], ", ")
		if len(t.names) > shown {
			names += fmt.Sprintf(" and %d more", len(t.names)-shown)
		}
		findings = append(findings, finding{t.check, warned, t.what + ": " + names + ".", t.advice})
	}
	return findings
}

func listRelations(ctx context.Context, db *sql.DB, cache *cachedsql.Cache, listing string) (relations []relation, err error) {
	// Without its catalog the cache would take the query for a write, and invalidate the application's results.
	x, err := cache.Explain(ctx, listing)
	if err != nil {
		return nil, err
	}
	if len(x.Invalidates) > 0 {
		return nil, errors.New(x.Why)
	}
	rows, err := db.QueryContext(cachedsql.WithoutCache(ctx), listing)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var r relation
		if err := rows.Scan(&r.name, &r.view); err != nil {
			return nil, err
		}
		relations = append(relations, r)
	}
	return relations, rows.Err()
}

// A problem is something that costs hits, with the relations that have it and the advice for the first.
type problem struct {
	check, what, advice string
	names               []string
}

type problems []problem

func (all *problems) add(check, what string, r relation, advice []string) {
	i := slices.IndexFunc(*all, func(t problem) bool { return t.what == what })
	if i < 0 {
		i = len(*all)
		*all = append(*all, problem{check: check, what: what})
		if len(advice) > 0 {
			(*all)[i].advice = advice[0]
		}
	}
	(*all)[i].names = append((*all)[i].names, r.name)
}

// examine explains a read of the relation and, for a table, each kind of write.
func (all *problems) examine(ctx context.Context, cache *cachedsql.Cache, r relation) error {
	// The hint keeps cache_mode=hinted from being the answer for every table.
	read, err := cache.Explain(ctx, "/* @cache-ttl 1 */ SELECT * FROM "+r.name)
	switch {
	case err != nil:
		return err
	case len(read.Invalidates) > 0:
		all.add("grants", "A read invalidates every table", r, read.Advice)
	case !read.Cached:
		all.add("tables", "Never cached ("+read.Reason+")", r, read.Advice)
	case !r.view && !slices.ContainsFunc(read.DependsOn, func(t cachedsql.Tag) bool { return t.Change == deps.AnyInsert }):
		all.add("tables", "Any write invalidates the whole table", r, read.Advice)
	}
	if r.view {
		return nil
	}
	for _, write := range []string{"INSERT INTO %s VALUES (1)", "UPDATE %s SET c = 1", "DELETE FROM %s"} {
		x, err := cache.Explain(ctx, fmt.Sprintf(write, r.name))
		if err != nil {
			return err
		}
		if len(x.Invalidates) > 0 && x.Invalidates[0].Table == "" {
			all.add("grants", "A write invalidates every table", r, x.Advice)
			break
		}
	}
	return nil
}
