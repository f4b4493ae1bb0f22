package orms

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

type gormPair = pair[*gorm.DB]

// openGORM pairs the manual's first recipe with GORM's own way of opening.
func openGORM(t *testing.T, d *testenv.Database, prepare bool) gormPair {
	config := func() *gorm.Config {
		config := gormConfig()
		config.PrepareStmt = prepare
		return config
	}
	cached, err := gormByName(d.Family, cachedDSN(t, d), config())
	must(t, err)
	plain, err := plainGORM(d.Family, d.DSN, config())
	must(t, err)
	closeAtEnd(t, handleOf(t, plain))
	return gormPair{cached, plain, own(t, handleOf(t, cached))}
}

func TestGORM(t *testing.T) {
	t.Parallel()
	// They share one blog, and none depends on what another has written.
	behaviours := []struct {
		name string
		test func(*testing.T, gormPair)
	}{
		{"preloads follow each table", preloadsFollowEachTable},
		{"associations change", associationsChange},
		{"hooks read and write", hooksReadAndWrite},
		{"soft and hard deletes", softAndHardDeletes},
		{"nested transactions", nestedTransactions},
		{"errors are translated", errorsAreTranslated},
		{"MapColumns renames for one caller", mapColumnsRenamesForOneCaller},
		{"maps keep their Go types", mapsKeepTheirTypes},
		{"FirstOrCreate creates once", firstOrCreateCreatesOnce},
		{"upserts and batches", upsertsAndBatches},
		{"locking reads reach the database", lockingReadsReachTheDatabase},
		{"hints come from the context", hintsComeFromTheContext},
	}
	for _, prepare := range []bool{false, true} {
		t.Run(fmt.Sprintf("PrepareStmt=%v", prepare), func(t *testing.T) {
			eachDatabase(t, func(t *testing.T, d *testenv.Database) {
				p := openGORM(t, d, prepare)
				createBlog(t, p.cached)
				for _, b := range behaviours {
					t.Run(b.name, func(t *testing.T) { b.test(t, p) })
				}
			})
		})
	}
}

func preloadsFollowEachTable(t *testing.T, p gormPair) {
	user := follows(t, p,
		into(func(db *gorm.DB, u *User) *gorm.DB {
			return db.Joins("Profile").Preload("Posts", byID).Preload("Posts.Tags", byID).Preload("Posts.Comments", byID).First(u, 1)
		}),
		func(db *gorm.DB) error { return db.Model(&User{}).Where("id = ?", 1).Update("name", "anne").Error },
		func(db *gorm.DB) error { return db.Model(&Profile{ID: 1}).Update("bio", nil).Error },
		func(db *gorm.DB) error {
			return db.Model(postWithID(1)).Update("views", gorm.Expr("views + ?", 1)).Error
		},
		func(db *gorm.DB) error { return db.Save(&Tag{ID: 1, Name: "golang"}).Error },
		func(db *gorm.DB) error { return db.Create(&Comment{PostID: 1, Body: "third"}).Error },
	)
	equal(t, "first tag", user.Posts[0].Tags[0].Name, "golang")
	equal(t, "last comment", user.Posts[0].Comments[2].Body, "third")
}

func associationsChange(t *testing.T, p gormPair) {
	tagsOf := func(db *gorm.DB) *gorm.Association { return db.Model(postWithID(5)).Association("Tags") }
	left := follows(t, p,
		func(db *gorm.DB) (tags []Tag, err error) {
			err = tagsOf(db.Order("tags.id")).Find(&tags)
			return tags, err
		},
		func(db *gorm.DB) error { return tagsOf(db).Append(&Tag{Name: "new"}) },
		func(db *gorm.DB) error { return tagsOf(db).Delete(&Tag{ID: 2}) },
		func(db *gorm.DB) error { return tagsOf(db).Replace(&Tag{ID: 3, Name: "redis"}) },
		func(db *gorm.DB) error { return tagsOf(db).Clear() },
	)
	equal(t, "tags left", len(left), 0)
}

func hooksReadAndWrite(t *testing.T, p gormPair) {
	count := into(func(db *gorm.DB, n *int64) *gorm.DB { return db.Model(&Post{}).Where("user_id = ?", 3).Count(n) })
	before := hit(t, p, count) // The hook sends this very query.
	author := into(func(db *gorm.DB, u *User) *gorm.DB { return db.Preload("Posts", byID).First(u, 3) })
	user := follows(t, p, author, func(db *gorm.DB) error { return db.Create(&Post{UserID: 3, Title: "With hooks"}).Error })
	last := user.Posts[len(user.Posts)-1]
	equal(t, "what the hooks set", []any{int64(user.PostCount), last.Slug, last.Heading}, []any{before + 1, "with-hooks", "WITH HOOKS"})

	equal(t, "the hook's error", p.cached.Create(&Post{UserID: 3, Title: "spam"}).Error, errRefused)
	equal(t, "after the rollback", hit(t, p, author), user)
	equal(t, "count after the rollback", hit(t, p, count), before+1)
}

func softAndHardDeletes(t *testing.T, p gormPair) {
	follows(t, p,
		into(func(db *gorm.DB, posts *[]Post) *gorm.DB { return db.Find(posts, 6) }),
		func(db *gorm.DB) error { return db.Delete(&Post{}, 6).Error },
		func(db *gorm.DB) error { return db.Unscoped().Model(postWithID(6)).Update("deleted_at", nil).Error },
	)
	// Only the foreign key's action removes the comments.
	left := follows(t, p,
		into(func(db *gorm.DB, comments *[]Comment) *gorm.DB { return byID(db).Find(comments, "post_id = ?", 6) }),
		func(db *gorm.DB) error { return db.Unscoped().Select("Tags").Delete(postWithID(6)).Error },
	)
	equal(t, "comments left", len(left), 0)
}

func nestedTransactions(t *testing.T, p gormPair) {
	names := into(func(db *gorm.DB, names *[]string) *gorm.DB {
		return db.Model(&Tag{}).Where("name LIKE ?", "tx-%").Order("name").Pluck("name", names)
	})
	add := func(name string, result error) func(*gorm.DB) error {
		return func(tx *gorm.DB) error {
			must(t, tx.Create(&Tag{Name: name}).Error)
			return result
		}
	}
	want := []string{"tx-inner", "tx-outer"}
	got := follows(t, p, names, func(db *gorm.DB) error {
		return db.Transaction(func(tx *gorm.DB) error {
			must(t, add("tx-outer", nil)(tx))
			equal(t, "inner error", tx.Transaction(add("tx-undone", errRefused)), errRefused)
			must(t, tx.Transaction(add("tx-inner", nil)))
			inside, err := names(tx)
			equal(t, "inside", inside, want)
			outside, _ := agree(t, p, names)
			equal(t, "names outside", len(outside), 0)
			return err
		})
	})
	equal(t, "committed", got, want)

	equal(t, "outer error", p.cached.Transaction(func(tx *gorm.DB) error {
		must(t, tx.Transaction(add("tx-lost", nil)))
		inside, err := names(tx)
		must(t, err)
		equal(t, "names inside", len(inside), len(want)+1)
		return errRefused
	}), errRefused)
	equal(t, "after the rollback", hit(t, p, names), want)
}

func errorsAreTranslated(t *testing.T, p gormPair) {
	equal(t, "duplicate", errors.Is(p.cached.Create(&User{Email: "bob@example.com"}).Error, gorm.ErrDuplicatedKey), true)
	equal(t, "orphan", errors.Is(p.cached.Create(&Comment{PostID: 999}).Error, gorm.ErrForeignKeyViolated), true)
	missing := hit(t, p, func(db *gorm.DB) (bool, error) {
		return errors.Is(db.First(&User{}, 999).Error, gorm.ErrRecordNotFound), nil
	})
	equal(t, "not found", missing, true)
}

// GORM renames in the slice that Rows.Columns returns.
func mapColumnsRenamesForOneCaller(t *testing.T, p gormPair) {
	row := func(rename map[string]string) func(*gorm.DB) (map[string]any, error) {
		return into(func(db *gorm.DB, m *map[string]any) *gorm.DB {
			return db.Table("users").Select("email").Where("id = ?", 2).MapColumns(rename).Take(m)
		})
	}
	equal(t, "renamed", hit(t, p, row(map[string]string{"email": "address"})), map[string]any{"address": "bob@example.com"})
	equal(t, "as it was", hit(t, p, row(nil)), map[string]any{"email": "bob@example.com"})
}

// Without a model, GORM chooses each value's type from ColumnType.ScanType.
func mapsKeepTheirTypes(t *testing.T, p gormPair) {
	for _, table := range []string{"users", "profiles", "posts", "comments"} {
		rows := hit(t, p, into(func(db *gorm.DB, m *[]map[string]any) *gorm.DB { return byID(db).Table(table).Find(m) }))
		equal(t, table+" has rows", len(rows) > 1, true)
	}
	hit(t, p, into(func(db *gorm.DB, m *map[string]any) *gorm.DB {
		return db.Table("posts").Select("COUNT(*) AS n, AVG(views) AS mean, MAX(created_at) AS latest, NULL AS nil").Take(m)
	}))
}

func firstOrCreateCreatesOnce(t *testing.T, p gormPair) {
	// No unique index covers the body, so a stale "no rows" would insert twice.
	where := Comment{PostID: 7, Body: "only once"}
	equal(t, "id before", hit(t, p, into(func(db *gorm.DB, c *Comment) *gorm.DB { return db.FirstOrInit(c, where) })).ID, 0)
	var created Comment
	must(t, p.cached.FirstOrCreate(&created, where).Error)
	found := hit(t, p, into(func(db *gorm.DB, c *Comment) *gorm.DB { return db.FirstOrCreate(c, where) }))
	equal(t, "id after", found.ID, created.ID)
	equal(t, "rows", hit(t, p, into(func(db *gorm.DB, n *int64) *gorm.DB { return db.Model(&Comment{}).Where(where).Count(n) })), 1)
}

func upsertsAndBatches(t *testing.T, p gormPair) {
	rename := clause.OnConflict{Columns: []clause.Column{{Name: "email"}}, DoUpdates: clause.AssignmentColumns([]string{"name"})}
	follows(t, p,
		into(func(db *gorm.DB, u *User) *gorm.DB { return db.First(u, 2) }),
		func(db *gorm.DB) error {
			return db.Clauses(rename).Create(&User{Email: "bob@example.com", Name: "rob"}).Error
		},
		func(db *gorm.DB) error {
			if db.Name() != "mysql" { // It has no UPDATE with RETURNING.
				db = db.Clauses(clause.Returning{})
			}
			return db.Model(&[]User{}).Where("name = ?", "rob").Update("admin", true).Error
		},
		func(db *gorm.DB) error { return db.Exec("UPDATE users SET name = UPPER(name) WHERE id > ?", 1).Error },
	)
	follows(t, p,
		into(func(db *gorm.DB, comments *[]Comment) *gorm.DB { return byID(db).Find(comments, "post_id = ?", 8) }),
		func(db *gorm.DB) error {
			return db.CreateInBatches([]Comment{{PostID: 9}, {PostID: 9}, {PostID: 8}}, 2).Error
		},
		func(db *gorm.DB) error {
			return db.Session(&gorm.Session{SkipDefaultTransaction: true}).Create(&Comment{PostID: 8}).Error
		},
	)
}

func lockingReadsReachTheDatabase(t *testing.T, p gormPair) {
	if p.cached.Name() == "sqlite" {
		t.Skip("SQLite has no locking reads")
	}
	neverHits(t, p, into(func(db *gorm.DB, u *User) *gorm.DB {
		return db.Clauses(clause.Locking{Strength: clause.LockingStrengthUpdate}).First(u, 1)
	}))
}

func neverHits[T any](t *testing.T, p gormPair, read func(*gorm.DB) (T, error)) {
	t.Helper()
	before := p.cache.Stats().Hits
	for range 3 {
		agree(t, p, read)
	}
	equal(t, "hits", p.cache.Stats().Hits, before)
}

func hintsComeFromTheContext(t *testing.T, p gormPair) {
	ctx := t.Context()
	users := into(func(db *gorm.DB, u *[]User) *gorm.DB { return byID(db).Preload("Profile").Find(u) })
	hit(t, p, users)
	neverHits(t, p, func(db *gorm.DB) ([]User, error) { return users(db.WithContext(cachedsql.WithoutCache(ctx))) })
	neverHits(t, p, into(func(db *gorm.DB, tags *[]Tag) *gorm.DB {
		return db.WithContext(cachedsql.WithMaxRows(ctx, 2)).Order("name DESC").Find(tags)
	}))

	const ttl = 200 * time.Millisecond
	brief := into(func(db *gorm.DB, tags *[]Tag) *gorm.DB {
		return db.WithContext(cachedsql.WithTTL(ctx, ttl)).Order("name").Find(tags)
	})
	hit(t, p, brief)
	time.Sleep(ttl)
	_, wasHit := agree(t, p, brief)
	equal(t, "hit after the TTL", wasHit, false)
}

func TestGORMInHintedModeCachesOnlyUnderAHint(t *testing.T) {
	t.Parallel()
	eachDatabase(t, func(t *testing.T, d *testenv.Database) {
		createAuthors(t, d)
		db := d.OpenCached(t, "cache_mode=hinted")
		p := gormPair{cache: own(t, db)}
		p.cached, p.plain = mustGORM(t, d.Family, db), mustGORM(t, d.Family, d.Open(t))

		authors := into(func(db *gorm.DB, rows *[]authorRow) *gorm.DB { return byID(db).Table("authors").Find(rows) })
		ctx := t.Context()
		follows(t, p, func(db *gorm.DB) ([]authorRow, error) {
			db = db.WithContext(cachedsql.WithTTL(ctx, 30*time.Second))
			return authors(db)
		}, func(db *gorm.DB) error { return db.Table("authors").Delete(&authorRow{}, 1).Error })
		neverHits(t, p, authors)
	})
}

func mustGORM(t *testing.T, family sql.Family, db gorm.ConnPool) *gorm.DB {
	t.Helper()
	g, err := gormOn(family, db, gormConfig())
	must(t, err)
	return g
}
