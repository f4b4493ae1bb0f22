package orms

import (
	"context"
	"database/sql"
	"errors"
	"testing"

	"github.com/lib/pq"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

// The queries here have the form of sqlc's output for database/sql: a comment first, a final newline, and
// arrays through lib/pq's adapters.
const (
	getAuthor = `-- name: GetAuthor :one
SELECT /* @cache-ttl 30 */ id, name, bio FROM authors WHERE id = ? LIMIT 1
`
	renameAuthor = `-- name: RenameAuthor :exec
UPDATE authors SET name = ? WHERE id = ?
`
	listTopics = `-- name: ListTopics :many
SELECT topics FROM essays WHERE id = ANY($1::bigint[]) ORDER BY id
`
	createEssay = `-- name: CreateEssay :one
INSERT INTO essays (id, topics) VALUES ($1, $2) RETURNING id
`
	createEssays = `-- name: CreateEssays :one
WITH added AS (INSERT INTO essays (id) SELECT unnest($1::bigint[]) RETURNING id) SELECT count(*) FROM added
`
	deleteEssays = `-- name: DeleteEssays :exec
DELETE FROM essays WHERE id = ANY($1::bigint[])
`
)

// queries runs statements by their text or, like sqlc's emit_prepared_queries, prepared at the start.
type queries struct {
	db       *sql.DB
	prepared map[string]*sql.Stmt
}

func (q queries) row(ctx context.Context, text string, args ...any) *sql.Row {
	if stmt := q.prepared[text]; stmt != nil {
		return stmt.QueryRowContext(ctx, args...)
	}
	return q.db.QueryRowContext(ctx, text, args...)
}

func (q queries) execInTx(ctx context.Context, text string, args ...any) error {
	tx, err := q.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if stmt := q.prepared[text]; stmt != nil {
		_, err = tx.StmtContext(ctx, stmt).ExecContext(ctx, args...)
	} else {
		_, err = tx.ExecContext(ctx, text, args...)
	}
	return errors.Join(err, tx.Commit())
}

func TestSqlcStyleQueries(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		createAuthors(t, d)
		ctx, get, rename := t.Context(), d.Rebind(getAuthor), d.Rebind(renameAuthor)
		p := openPair(t, d, func(db *sql.DB) queries { return queries{db, map[string]*sql.Stmt{}} })
		renameTo := func(name string) {
			got := follows(t, p, func(q queries) (a authorRow, err error) {
				err = q.row(ctx, get, int64(1)).Scan(&a.ID, &a.Name, &a.Bio)
				return a, err
			}, func(q queries) error { return q.execInTx(ctx, rename, name, int64(1)) })
			equal(t, "author", got, authorRow{ID: 1, Name: name})
		}

		renameTo("direct")
		for _, text := range []string{get, rename} {
			stmt, err := p.cached.db.PrepareContext(ctx, text)
			must(t, err)
			p.cached.prepared[text] = stmt
		}
		renameTo("prepared")
	})
}

func TestSqlcStyleArrays(t *testing.T) {
	t.Parallel()
	eachPostgreSQL(t, func(t *testing.T, d *testenv.Database) {
		ctx := t.Context()
		p := openPair(t, d, func(db *sql.DB) queries { return queries{db: db} })
		d.Exec(t, "CREATE TABLE essays (id bigint PRIMARY KEY, topics text[])", `INSERT INTO essays VALUES (1, '{a,"b,c"}'), (12, '{}')`)

		for name, array := range map[string]func(...int64) any{
			"pq.Array": func(ids ...int64) any { return pq.Array(ids) },
			// This is what pq.Array gives for uuid[] and other less usual elements.
			"pq.GenericArray": func(ids ...int64) any { return pq.GenericArray{A: ids} },
			"slice":           func(ids ...int64) any { return ids },
		} {
			t.Run(name, func(t *testing.T) {
				topicsOf := func(ids ...int64) func(queries) ([][]string, error) {
					return func(q queries) ([][]string, error) { return q.listTopics(ctx, array(ids...)) }
				}
				got := follows(t, p, topicsOf(1, 2, 3),
					func(q queries) error { return q.row(ctx, createEssay, 2, pq.Array([]string{"d"})).Scan(new(int64)) },
					func(q queries) error { return q.row(ctx, createEssays, array(3, 4)).Scan(new(int64)) },
					func(q queries) error { return q.execInTx(ctx, deleteEssays, array(2, 3, 4)) },
				)
				equal(t, "1, 2 and 3", got, [][]string{{"a", "b,c"}})
				equal(t, "12 and 3", hit(t, p, topicsOf(12, 3)), [][]string{{}})
				equal(t, "none", hit(t, p, topicsOf()), nil)
			})
		}
	})
}

func (q queries) listTopics(ctx context.Context, ids any) (all [][]string, err error) {
	rows, err := q.db.QueryContext(ctx, listTopics, ids)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var topics []string
		if err := rows.Scan(pq.Array(&topics)); err != nil {
			return nil, err
		}
		all = append(all, topics)
	}
	return all, rows.Err()
}
