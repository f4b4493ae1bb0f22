package orms

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/logger"
)

type User struct {
	gorm.Model
	Email     string `gorm:"size:80;uniqueIndex"`
	Name      string `gorm:"size:80"`
	Admin     bool
	PostCount int
	Settings  map[string]string `gorm:"serializer:json"`
	Profile   *Profile
	Posts     []Post
}

type Profile struct {
	ID     uint
	UserID uint
	Bio    *string
	Avatar []byte
}

type Post struct {
	gorm.Model
	UserID    uint
	User      *User
	Title     string `gorm:"size:80"`
	Slug      string `gorm:"size:80;index"`
	Published bool
	Views     int64
	Rating    float64
	Tags      []Tag     `gorm:"many2many:post_tags"`
	Comments  []Comment `gorm:"constraint:OnDelete:CASCADE"`
	// Heading is filled in by a hook.
	Heading string `gorm:"-"`
}

type Tag struct {
	ID   uint
	Name string `gorm:"size:40;uniqueIndex"`
}

type Comment struct {
	ID        uint
	CreatedAt time.Time
	PostID    uint
	ParentID  *uint
	Body      string `gorm:"size:200"`
}

var errRefused = errors.New("refused")

func (p *Post) BeforeCreate(*gorm.DB) error {
	p.Slug = strings.ReplaceAll(strings.ToLower(p.Title), " ", "-")
	return nil
}

// AfterCreate reads the table that its transaction has just written, and writes another.
func (p *Post) AfterCreate(tx *gorm.DB) error {
	var n int64
	if err := tx.Model(&Post{}).Where("user_id = ?", p.UserID).Count(&n).Error; err != nil {
		return err
	}
	if err := tx.Model(&User{}).Where("id = ?", p.UserID).Update("post_count", n).Error; err != nil {
		return err
	}
	if p.Title == "spam" {
		return errRefused
	}
	return nil
}

func (p *Post) AfterFind(*gorm.DB) error {
	p.Heading = strings.ToUpper(p.Title)
	return nil
}

// launch is the blog's clock, which stands still so that two databases get the same rows.
var launch = time.Date(2024, 5, 6, 7, 8, 9, 123e6, time.UTC)

func gormConfig() *gorm.Config {
	return &gorm.Config{Logger: logger.Discard, TranslateError: true, NowFunc: func() time.Time { return launch }}
}

// createBlog makes three users, each with four posts that have two tags and two comments.
func createBlog(t *testing.T, db *gorm.DB) {
	t.Helper()
	must(t, db.AutoMigrate(&User{}, &Profile{}, &Post{}, &Tag{}, &Comment{}))
	tags := []Tag{{Name: "go"}, {Name: "sql"}, {Name: "redis"}}
	must(t, db.Create(&tags).Error)
	for i, name := range []string{"ann", "bob", "cy"} {
		user := User{Name: name, Email: name + "@example.com", Admin: i == 0, Settings: map[string]string{"theme": "dark"}}
		if i < 2 {
			user.Profile = &Profile{Bio: &name, Avatar: []byte{0, 0xff, byte(i)}}
		}
		for n := range 4 {
			user.Posts = append(user.Posts, Post{
				Title: fmt.Sprintf("Note %d by %s", n, name), Published: n > 0, Views: int64(10*n + i), Rating: float64(n) / 2,
				Tags:     []Tag{tags[n%3], tags[(n+1)%3]},
				Comments: []Comment{{Body: "first"}, {Body: "second"}},
			})
		}
		must(t, db.Create(&user).Error)
	}
}

// into makes a read of a query that fills in a T.
func into[T any](query func(db *gorm.DB, dest *T) *gorm.DB) func(*gorm.DB) (T, error) {
	return func(db *gorm.DB) (dest T, err error) {
		err = query(db, &dest).Error
		return dest, err
	}
}

func byID(db *gorm.DB) *gorm.DB { return db.Order("id") }

func postWithID(id uint) *Post { return &Post{Model: gorm.Model{ID: id}} }
