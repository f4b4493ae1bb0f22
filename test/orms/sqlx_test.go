package orms

import (
	"database/sql"
	"errors"
	"testing"

	"github.com/jmoiron/sqlx"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestSqlx(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		createAuthors(t, d)
		p := openPair(t, d, func(db *sql.DB) *sqlx.DB { return sqlxOn(db, d.Plain) })
		named := func(text string, arg any) func(*sqlx.DB) error {
			return func(db *sqlx.DB) error {
				_, err := db.NamedExec(text, arg)
				return err
			}
		}
		const rename = "UPDATE authors SET name = :name WHERE id = :id"

		one := follows(t, p, func(db *sqlx.DB) (a authorRow, err error) {
			err = db.Get(&a, db.Rebind("SELECT * FROM authors WHERE id = ?"), 1)
			return a, err
		}, named(rename, authorRow{ID: 1, Name: "anne"}))
		equal(t, "Get", one, authorRow{ID: 1, Name: "anne"})

		some := follows(t, p, func(db *sqlx.DB) (rows []authorRow, err error) {
			text, args, err := sqlx.In("SELECT * FROM authors WHERE id IN (?) ORDER BY id", []int{2, 3, 5})
			if err == nil {
				err = db.Select(&rows, db.Rebind(text), args...)
			}
			return rows, err
		}, named("INSERT INTO authors (id, name) VALUES (:id, :name)", []authorRow{{ID: 4, Name: "dee"}, {ID: 5, Name: "eve"}}),
			func(db *sqlx.DB) error {
				tx := db.MustBegin()
				tx.MustExec(tx.Rebind("DELETE FROM authors WHERE id = ?"), 3)
				return tx.Commit()
			})
		equal(t, "Select", some, []authorRow{{2, "bob", sql.NullString{Valid: true}}, {ID: 5, Name: "eve"}})

		follows(t, p, func(db *sqlx.DB) (map[string]any, error) {
			stmt, err := db.PrepareNamed("SELECT * FROM authors WHERE id = :id")
			if err != nil {
				return nil, err
			}
			row := map[string]any{}
			err = stmt.QueryRowx(authorRow{ID: 2}).MapScan(row)
			return row, errors.Join(err, stmt.Close())
		}, named(rename, map[string]any{"id": 2, "name": "rob"}))
	})
}
