package bench

import (
	dbsql "database/sql"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/sql"
	"github.com/cachedsql/cachedsql/internal/testenv"
)

func openGORM(d *testenv.Database, db *dbsql.DB) *gorm.DB {
	dialector := postgres.New(postgres.Config{Conn: db})
	if d.Family != sql.PostgreSQL { // SQLite reads what is written for MySQL.
		dialector = mysql.New(mysql.Config{Conn: db, SkipInitializeWithVersion: true})
	}
	return testenv.Must(gorm.Open(dialector, &gorm.Config{Logger: logger.Discard, CreateBatchSize: 500}))
}

type User struct {
	gorm.Model
	Email string `gorm:"size:80;uniqueIndex"`
	Name  string
}

type Post struct {
	gorm.Model
	UserID   uint `gorm:"index"`
	User     User
	Title    string
	Views    int
	Comments []Comment
}

type Comment struct {
	gorm.Model
	PostID uint `gorm:"index"`
	UserID uint
	Body   string
}

const users, posts, comments = 200, 1000, 5000

func email(user uint) string { return fmt.Sprintf("user%d@example.com", user) }

func seedBlog(orm *gorm.DB) {
	check(orm.AutoMigrate(&User{}, &Post{}, &Comment{}))
	u, p, c := make([]User, users), make([]Post, posts), make([]Comment, comments)
	for i := range u {
		u[i].Email = email(uint(i + 1))
	}
	for i := range p {
		p[i] = Post{UserID: uint(i%users + 1), Title: fmt.Sprint("Post ", i)}
	}
	for i := range c {
		c[i] = Comment{PostID: uint(i%posts + 1), UserID: uint(i%users + 1), Body: "A comment"}
	}
	check(orm.Create(u).Error)
	check(orm.Omit("User").Create(p).Error)
	check(orm.Create(c).Error)
}

// visit is one request. Two in a hundred write, and return the table written.
func visit(orm *gorm.DB, popular *rand.Zipf) (written string) {
	post, user := uint(popular.Uint64()+1), uint(popular.Uint64()%users+1)
	switch n := rand.N(1000); {
	case n < 12:
		check(orm.Model(&Post{Model: gorm.Model{ID: post}}).UpdateColumn("views", gorm.Expr("views + 1")).Error)
		return "posts"
	case n < 17:
		check(orm.Create(&Comment{PostID: post, UserID: user, Body: "Another"}).Error)
		return "comments"
	case n < 18:
		check(orm.Omit("User").Create(&Post{UserID: user, Title: "New"}).Error)
		return "posts"
	case n < 20:
		var u User
		check(orm.First(&u, user).Error)
		u.Name = fmt.Sprint("Name ", rand.Int())
		check(orm.Save(&u).Error)
		return "users"
	case n < 600:
		check(orm.Preload("User").Preload("Comments").First(&Post{}, post).Error)
	case n < 750:
		check(orm.Where("email = ?", email(user)).First(&User{}).Error)
	case n < 850:
		check(orm.Preload("User").Order("id DESC").Limit(10).Find(&[]Post{}).Error)
	case n < 950:
		check(orm.Where("user_id = ?", user).Order("id DESC").Limit(10).Find(&[]Post{}).Error)
	default:
		check(orm.Model(&Comment{}).Where("post_id = ?", post).Count(new(int64)).Error)
	}
	return ""
}

// BenchmarkBlog counts the reads that stay off the database. Table tags alone are had by invalidating the whole
// table after each write.
func BenchmarkBlog(b *testing.B) {
	const requests = 30_000
	out := newTable(b, "A GORM blog, 2% of requests writing", "database", "tags", "reads off the database", "time per request")
	for _, s := range servers(b) {
		for _, tags := range []string{"no cache", "table", "row and column"} {
			d := s.NewDatabase(b)
			params := onRedis(b)
			if s.Family == sql.MySQL {
				params = append(params, "parseTime=true")
			}
			db := d.OpenCached(b, params...)
			cache, _ := cachedsql.From(db)
			if tags == "no cache" {
				db = testenv.Must(dbsql.Open(d.Plain, d.With(params[3:]...)))
			}
			orm := openGORM(d, db)
			seedBlog(orm)
			popular := rand.NewZipf(rand.New(rand.NewPCG(1, 2)), 1.1, 1, posts-1)
			run := func() (cachedsql.Stats, time.Duration) {
				start := time.Now()
				for range requests {
					if table := visit(orm, popular); table != "" && tags == "table" {
						check(cache.Invalidate(b.Context(), table))
					}
				}
				return cache.Stats(), time.Since(start)
			}
			warm, _ := run()
			end, took := run()
			hits := end.Hits - warm.Hits
			out.row(s.Name, tags, percent(hits, max(hits+end.Misses+end.Bypasses-warm.Misses-warm.Bypasses, 1)), timing{nanos: float64(took) / requests})
			check(db.Close())
		}
	}
}
