package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cachedsql/cachedsql/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var eventually = testenv.Within(20 * time.Second)

func request(t *testing.T, s *shop, method, path string, status int) string {
	t.Helper()
	w := httptest.NewRecorder()
	s.routes().ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	if w.Code != status {
		t.Fatalf("%s %s: status %d, want %d: %s", method, path, w.Code, status, w.Body)
	}
	return w.Body.String()
}

func TestOnlyTheCardOfAChangedRowIsRenderedAgain(t *testing.T) {
	testenv.Each(t, func(t *testing.T, server *testenv.Server) {
		t.Parallel()
		d := server.NewDatabase(t)
		savings := testenv.NewSavings(t)
		s, err := openShop(d.Cached, d.DSN)
		if err != nil {
			t.Fatal(err)
		}
		defer s.pool.Close()
		page := func(want string) (renders int64) {
			before := s.renders.Load()
			if body := request(t, s, "GET", "/", http.StatusOK); !strings.Contains(body, want) {
				t.Fatalf("the page lacks %q:\n%s", want, body)
			}
			return s.renders.Load() - before
		}

		const stock = 1000 // enough for any number of rounds
		if err := s.db.Model(&product{ID: 1}).Update("stock", stock).Error; err != nil {
			t.Fatal(err)
		}
		savings.Faults = func() uint64 { return s.cache.Stats().Faults }
		savings.Check(3, func(sales int) string {
			eventually(t, "the cards are cached", func() bool { return page("Cup &amp; saucer") == 0 })
			request(t, s, "POST", "/products/1/buy", http.StatusSeeOther)
			if renders := page(fmt.Sprint(stock-sales, " in")); renders != 1 {
				return fmt.Sprintf("a sale had %d cards rendered again", renders)
			}
			return ""
		})
		request(t, s, "POST", "/products/9/buy", http.StatusConflict)
		request(t, s, "POST", "/products/teapot/buy", http.StatusNotFound)
	})
}
