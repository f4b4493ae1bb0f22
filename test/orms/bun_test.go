package orms

import (
	"context"
	dbsql "database/sql"
	"testing"
	"time"

	"github.com/uptrace/bun"

	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

type Shelf struct {
	ID    int64 `bun:",pk,autoincrement"`
	Name  string
	Books []Book `bun:"rel:has-many,join:id=shelf_id"`
}

type Book struct {
	ID        int64 `bun:",pk,autoincrement"`
	ShelfID   int64
	Shelf     *Shelf `bun:"rel:belongs-to,join:shelf_id=id"`
	Title     string
	Details   map[string]string
	DeletedAt time.Time `bun:",soft_delete,nullzero"`
}

// bun writes values into the text, so these queries have literals where the other libraries' have arguments.
func TestBun(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		ctx := t.Context()
		p := openPair(t, d, func(db *dbsql.DB) *bun.DB { return bunOn(d.Family, db) })
		failure := func(_ dbsql.Result, err error) error { return err }
		const awkward = `it's a "title" \ -- /* ? $1`
		must(t, p.cached.ResetModel(ctx, (*Shelf)(nil), (*Book)(nil)))
		must(t, failure(p.cached.NewInsert().Model(&Shelf{Name: "top"}).Exec(ctx)))

		shelf := follows(t, p,
			func(db *bun.DB) (s Shelf, err error) {
				inOrder := func(q *bun.SelectQuery) *bun.SelectQuery { return q.Order("id") }
				err = db.NewSelect().Model(&s).Relation("Books", inOrder).Where("id = ?", 1).Scan(ctx)
				return s, err
			},
			func(db *bun.DB) error {
				books := []Book{{ShelfID: 1, Title: "one"}, {ShelfID: 1, Title: "two", Details: map[string]string{"cover": "soft"}}}
				return failure(db.NewInsert().Model(&books).Exec(ctx))
			},
			func(db *bun.DB) error { return failure(db.NewDelete().Model(&Book{ID: 1}).WherePK().Exec(ctx)) },
			func(db *bun.DB) error {
				return db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
					return failure(tx.NewUpdate().Model(&Book{ID: 2, Title: awkward}).Column("title").WherePK().Exec(ctx))
				})
			},
		)
		equal(t, "books", shelf.Books, []Book{{ID: 2, ShelfID: 1, Title: awkward, Details: map[string]string{"cover": "soft"}}})

		books := follows(t, p,
			func(db *bun.DB) (books []Book, err error) {
				_, err = db.NewSelect().Model(&books).Relation("Shelf").Where("title = ?", awkward).Limit(10).ScanAndCount(ctx)
				return books, err
			},
			func(db *bun.DB) error {
				upsert := db.NewInsert().Model(&Shelf{ID: 1, Name: "bottom"})
				if d.Family == sql.MySQL {
					return failure(upsert.On("DUPLICATE KEY UPDATE").Exec(ctx))
				}
				return failure(upsert.On("CONFLICT (id) DO UPDATE").Exec(ctx))
			},
		)
		equal(t, "shelf", books[0].Shelf.Name, "bottom")

		exists := follows(t, p,
			func(db *bun.DB) (bool, error) {
				return db.NewSelect().Model((*Book)(nil)).WhereAllWithDeleted().Exists(ctx)
			},
			func(db *bun.DB) error { return failure(db.NewTruncateTable().Model((*Book)(nil)).Exec(ctx)) },
		)
		equal(t, "books exist", exists, false)
	})
}
