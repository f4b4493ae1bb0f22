package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"html/template"
	"log"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"

	"github.com/cachedsql/cachedsql"
)

//go:embed shop.html
var markup string

var templates = template.Must(template.New("page").Parse(markup))

type product struct {
	ID    int64
	Name  string `gorm:"size:80"`
	Stock int
}

type shop struct {
	db    *gorm.DB
	pool  *sql.DB // the handle under db
	cache *cachedsql.Cache
	// renders numbers the cards, so that the page shows which of them came from the cache.
	renders atomic.Int64
}

// newShop opens the database through a caching driver's dialector, and stocks it. The caller closes the shop's pool.
func newShop(dialector gorm.Dialector) (*shop, error) {
	db, err := gorm.Open(dialector, &gorm.Config{})
	if err != nil {
		return nil, err
	}
	pool, err := db.DB()
	if err != nil {
		return nil, err
	}
	if err := addProducts(db); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	cache, _ := cachedsql.From(pool)
	return &shop{db: db, pool: pool, cache: cache}, nil
}

func addProducts(db *gorm.DB) error {
	if err := db.AutoMigrate(&product{}); err != nil {
		return err
	}
	stock := []product{{1, "Teapot", 12}, {2, "Cup & saucer", 40}, {3, "Strainer", 7}}
	return db.Clauses(clause.OnConflict{DoNothing: true}).Create(&stock).Error
}

func (s *shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", handler(s.list))
	mux.Handle("POST /products/{id}/buy", handler(s.buy))
	return http.NewCrossOriginProtection().Handler(mux)
}

// card returns a product's HTML. Nothing ever deletes it: a write to the row that it was built from does that.
func (s *shop) card(ctx context.Context, id int64) (template.HTML, error) {
	key := "card/" + strconv.FormatInt(id, 10)
	return cachedsql.Fetch(ctx, s.cache, key, time.Hour, func(ctx context.Context) (template.HTML, error) {
		var p product
		if err := s.db.WithContext(ctx).Take(&p, id).Error; err != nil {
			return "", err
		}
		var html strings.Builder
		err := templates.ExecuteTemplate(&html, "card", struct {
			product
			Render int64
		}{p, s.renders.Add(1)})
		return template.HTML(html.String()), err //nolint:gosec // The template has escaped it.
	})
}

func (s *shop) list(w http.ResponseWriter, r *http.Request) error {
	var ids []int64
	if err := s.db.WithContext(r.Context()).Model(&product{}).Order("id").Pluck("id", &ids).Error; err != nil {
		return err
	}
	var cards []template.HTML
	for _, id := range ids {
		card, err := s.card(r.Context(), id)
		if errors.Is(err, gorm.ErrRecordNotFound) {
			continue // It has been deleted since.
		} else if err != nil {
			return err
		}
		cards = append(cards, card)
	}
	return templates.Execute(w, cards)
}

func (s *shop) buy(w http.ResponseWriter, r *http.Request) error {
	id, err := strconv.ParseInt(r.PathValue("id"), 10, 32)
	if err != nil {
		http.NotFound(w, r)
		return nil
	}
	sale := s.db.WithContext(r.Context()).Model(&product{}).Where("id = ? AND stock > 0", id).Update("stock", gorm.Expr("stock - 1"))
	switch {
	case sale.Error != nil:
		return sale.Error
	case sale.RowsAffected == 0:
		http.Error(w, "That product is not in stock.", http.StatusConflict)
	default:
		http.Redirect(w, r, "/", http.StatusSeeOther)
	}
	return nil
}

type handler func(http.ResponseWriter, *http.Request) error

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h(w, r); err != nil {
		log.Print(err)
		http.Error(w, "Something went wrong.", http.StatusInternalServerError)
	}
}
