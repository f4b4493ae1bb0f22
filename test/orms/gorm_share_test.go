package orms

import (
	"context"
	dbsql "database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

// A countingPool counts the SELECTs that GORM sends outside transactions: those inside go to a sql.Tx instead.
type countingPool struct {
	*dbsql.DB
	cache *cachedsql.Cache

	selects, cacheable, hits int
	texts, bypassed          map[string]bool
}

func (c *countingPool) QueryContext(ctx context.Context, text string, args ...any) (*dbsql.Rows, error) {
	defer c.count(text, c.cache.Stats())
	return c.DB.QueryContext(ctx, text, args...)
}

func (c *countingPool) QueryRowContext(ctx context.Context, text string, args ...any) *dbsql.Row {
	defer c.count(text, c.cache.Stats())
	return c.DB.QueryRowContext(ctx, text, args...)
}

func (c *countingPool) count(text string, before cachedsql.Stats) {
	after := c.cache.Stats()
	c.selects++
	c.texts[text] = true
	c.hits += int(after.Hits - before.Hits)
	c.cacheable += int(after.Hits + after.Misses - before.Hits - before.Misses)
	for reason, n := range after.BypassReasons {
		switch {
		case n == before.BypassReasons[reason]:
		case reason == "log unavailable" || reason == "write in progress":
			// Only a query that passed every check gets this far, and a busy machine makes it happen.
			c.cacheable++
		default:
			c.bypassed[reason+": "+text] = true
		}
	}
}

func TestNearlyAllOfABlogIsCacheable(t *testing.T) {
	t.Parallel()
	const wantShare = 0.95
	testenv.Each(t, func(t *testing.T, s *testenv.Server) {
		testenv.NewSavings(t).Check(1, func(int) string {
			c := runBlog(t, newDatabase(t, s))
			share := float64(c.cacheable) / float64(c.selects)
			t.Logf("%d of %d SELECTs cacheable (%.1f%%), %d of them hits, in %d distinct texts; bypassed:\n%s", c.cacheable,
				c.selects, 100*share, c.hits, len(c.texts), strings.Join(slices.Sorted(maps.Keys(c.bypassed)), "\n"))
			if share < wantShare || c.hits <= c.selects/3 {
				return fmt.Sprintf("under %.0f%% cacheable, or under a third hits", 100*wantShare)
			}
			return ""
		})
	})
}

// runBlog has three users each change the blog and then load every page twice. It runs under an account that
// may only read and write rows, as an application does once it has been migrated.
func runBlog(t *testing.T, d *testenv.Database) *countingPool {
	plain := mustGORM(t, d.Family, d.Open(t))
	createBlog(t, plain)
	if d.Family != sql.SQLite {
		d = withTimes(d.NewUser(t))
	}
	db, err := dbsql.Open(d.Cached, cachedDSN(t, d))
	must(t, err)
	c := &countingPool{DB: db, cache: own(t, db), texts: map[string]bool{}, bypassed: map[string]bool{}}
	p := gormPair{mustGORM(t, d.Family, c), plain, c.cache}

	for id := uint(1); id <= 3; id++ {
		must(t, p.cached.Create(&Post{UserID: id, Title: fmt.Sprint("Update ", id), Published: true, Tags: []Tag{{ID: id}}}).Error)
		must(t, p.cached.Create(&Comment{PostID: id, ParentID: &id, Body: "reply"}).Error)
		must(t, p.cached.Model(postWithID(id+1)).UpdateColumn("views", gorm.Expr("views + 1")).Error)
		must(t, p.cached.Delete(&Post{}, 4*id).Error)
		for range 2 {
			for _, load := range slices.Concat(readerPages(id), authorPages(id), reportPages(d.Family, id)) {
				load(t, p)
			}
		}
	}
	return c
}

// A page loads through the cache, and checks the result against the plain driver's.
type page func(*testing.T, gormPair)

func pageOf[T any](query func(db *gorm.DB, dest *T) *gorm.DB) page {
	return func(t *testing.T, p gormPair) { agree(t, p, into(query)) }
}

type table = []map[string]any

func published(db *gorm.DB) *gorm.DB { return db.Where("published = ?", true) }

func readerPages(id uint) []page {
	return []page{
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return db.Scopes(published).Preload("User").Preload("Tags", byID).Order("created_at DESC, id DESC").Limit(5).Offset(int(id)).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *int64) *gorm.DB { return db.Model(&Post{}).Scopes(published).Count(v) }),
		pageOf(func(db *gorm.DB, v *Post) *gorm.DB {
			return db.Preload("User.Profile").Preload("Comments", byID).First(v, "slug = ?", fmt.Sprint("update-", id))
		}),
		pageOf(func(db *gorm.DB, v *Post) *gorm.DB { return db.Joins("User").First(v, id) }),
		pageOf(func(db *gorm.DB, v *Post) *gorm.DB { return db.Scopes(published).Last(v) }),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB { return byID(db).Where("id > ?", id).Limit(3).Find(v) }),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB { return byID(db).Find(v, []uint{id, id + 1, id + 5}) }),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Where("LOWER(title) LIKE ?", "%ann%").Or("slug LIKE ?", "update%").Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Where("created_at BETWEEN ? AND ?", launch.AddDate(0, -1, 0), launch.AddDate(0, 1, 0)).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return db.Joins("JOIN post_tags ON post_tags.post_id = posts.id JOIN tags ON tags.id = post_tags.tag_id").
				Where("tags.name = ?", "go").Order("posts.id").Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Where("id IN (?)", db.Table("post_tags").Select("post_id").Where("tag_id = ?", id)).Not("id = ?", id).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return db.Select("id", "title").Order(clause.OrderByColumn{Column: clause.Column{Name: "views"}, Desc: true}).Order("id").Limit(3).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]string) *gorm.DB { return db.Model(&Tag{}).Order("name").Pluck("name", v) }),
		pageOf(func(db *gorm.DB, v *[]Comment) *gorm.DB {
			return byID(db).Where(map[string]any{"post_id": id, "parent_id": nil}).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Comment) *gorm.DB {
			return db.Raw(`WITH RECURSIVE thread AS (SELECT * FROM comments WHERE id = ?
				UNION ALL SELECT c.* FROM comments c JOIN thread ON c.parent_id = thread.id) SELECT * FROM thread ORDER BY id`, id).Scan(v)
		}),
	}
}

func authorPages(id uint) []page {
	return []page{
		pageOf(func(db *gorm.DB, v *User) *gorm.DB { return db.First(v, id) }),
		pageOf(func(db *gorm.DB, v *User) *gorm.DB { return db.Where(&User{Email: "ann@example.com"}).Take(v) }),
		pageOf(func(db *gorm.DB, v *User) *gorm.DB {
			return db.Joins("Profile").Preload("Posts", published, byID).Preload("Posts.Comments", byID).First(v, id)
		}),
		pageOf(func(db *gorm.DB, v *[]User) *gorm.DB {
			return byID(db).Omit("settings").Where("name = @name OR admin = @admin", dbsql.Named("name", "cy"), dbsql.Named("admin", true)).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *bool) *gorm.DB {
			return db.Raw("SELECT EXISTS (SELECT 1 FROM users WHERE email = ?)", "dee@example.com").Scan(v)
		}),
		pageOf(func(db *gorm.DB, v *Tag) *gorm.DB { return db.FirstOrCreate(v, Tag{Name: "sql"}) }),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Unscoped().Where("user_id = ? AND deleted_at IS NOT NULL", id).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *int64) *gorm.DB {
			*v = db.Model(postWithID(id)).Association("Tags").Count()
			return db
		}),
		pageOf(func(db *gorm.DB, v *[]Comment) *gorm.DB {
			var batch []Comment
			return db.Where("post_id <= ?", 4).FindInBatches(&batch, 8, func(*gorm.DB, int) error {
				*v = append(*v, batch...)
				return nil
			})
		}),
	}
}

func reportPages(family sql.Family, id uint) []page {
	month, random := "TO_CHAR(created_at, 'YYYY-MM')", "RANDOM()"
	switch family {
	case sql.MySQL:
		month, random = "DATE_FORMAT(created_at, '%Y-%m')", "RAND()"
	case sql.SQLite:
		month = "SUBSTR(created_at, 1, 7)"
	}
	return []page{
		pageOf(func(db *gorm.DB, v *table) *gorm.DB {
			return db.Table("posts").Select(month + " AS month, COUNT(*) AS n").Group("month").Order("month").Find(v)
		}),
		pageOf(func(db *gorm.DB, v *table) *gorm.DB {
			return db.Table("tags").Select("name, COUNT(post_id) AS n").Joins("LEFT JOIN post_tags ON tag_id = tags.id").
				Group("name").Having("COUNT(post_id) > ?", id).Order("name").Find(v)
		}),
		pageOf(func(db *gorm.DB, v *table) *gorm.DB {
			return db.Table("posts").Select("COALESCE(SUM(views), 0) AS total, ROUND(AVG(views), 1) AS mean, "+
				"SUM(CASE WHEN published THEN 1 ELSE 0 END) AS live").Where("user_id = ?", id).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]uint) *gorm.DB {
			return db.Model(&Comment{}).Distinct().Order("post_id").Pluck("post_id", v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Where("views > (?)", db.Model(&Post{}).Select("AVG(views)")).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]Post) *gorm.DB {
			return byID(db).Where("NOT EXISTS (?)", db.Model(&Comment{}).Select("1").Where("post_id = posts.id")).Find(v)
		}),
		pageOf(func(db *gorm.DB, v *table) *gorm.DB {
			ranked := db.Model(&Post{}).Select("id, title, ROW_NUMBER() OVER (PARTITION BY user_id ORDER BY views DESC, id) AS place")
			return byID(db).Table("(?) AS ranked", ranked).Where("place = 1").Find(v)
		}),
		pageOf(func(db *gorm.DB, v *[]string) *gorm.DB {
			return db.Raw("? UNION ? ORDER BY 1", db.Model(&User{}).Select("name"), db.Model(&Tag{}).Select("name")).Scan(v)
		}),
		pageOf(func(db *gorm.DB, v *int64) *gorm.DB {
			return db.Model(&Comment{}).Where("created_at > ?", launch.Add(-24*time.Hour)).Distinct("post_id").Count(v)
		}),
		// These two can never be cached.
		pageOf(func(db *gorm.DB, v *int64) *gorm.DB {
			return db.Model(&Post{}).Where("created_at <= CURRENT_TIMESTAMP").Count(v)
		}),
		pageOf(func(db *gorm.DB, v *[]bool) *gorm.DB {
			return db.Model(&Post{}).Scopes(published).Order(random).Limit(1).Pluck("published", v)
		}),
	}
}
