package dashboard

import (
	"context"
	"database/sql"
	"encoding/json"
	"image/png"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/cachedsql/cachedsql"
	"github.com/cachedsql/cachedsql/internal/testenv"
	"github.com/cachedsql/cachedsql/internal/testenv/cachetest"
)

const (
	byKey   = "SELECT price FROM item WHERE id = ?"
	reprice = "UPDATE item SET price = price + ? WHERE id = ?"
	markup  = `<img src=/leak onerror=alert(1)></code><script>document.body.remove()</script>`
)

// busy returns the dashboard of a cache that has had 7 hits, 2 misses, a bypass and a write.
func busy(t *testing.T) (http.Handler, *sql.DB) {
	db, cache := cachetest.Open(t, "cachedsqlite", filepath.Join(t.TempDir(), "shop.db"), cachedsql.Options{})
	h := New(t.Context(), cache)
	run := func(query string, args ...any) {
		rows, err := db.Query(query, args...)
		if err != nil {
			t.Fatal(err)
		}
		for rows.Next() {
		}
	}
	run("CREATE TABLE item (id INTEGER PRIMARY KEY, price INT)")
	run("INSERT INTO item VALUES (1, 424242)")
	for range 8 {
		run(byKey, 1)
	}
	run(reprice, 1, 1)
	run(byKey, 1)
	run(`SELECT random() AS "` + markup + `" FROM item WHERE 'hunter2' <> ''`)
	return h, db
}

func get(h http.Handler, method, target string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(method, target, nil))
	return w
}

func fetch(t *testing.T, h http.Handler) (r report) {
	t.Helper()
	if err := json.Unmarshal(get(h, "GET", "/debug/cachedsql?format=json").Body.Bytes(), &r); err != nil {
		t.Fatal(err)
	}
	return r
}

func TestJSONAnswersEachQuestion(t *testing.T) {
	h, _ := busy(t)
	r := fetch(t, h)
	if len(r.Status.Problems) > 0 || r.Stats.Hits != 7 || r.Stats.Saved <= 0 {
		t.Errorf("status %+v, stats %+v", r.Status, r.Stats)
	}
	if q := r.Queries; len(q) != 1 || q[0].Shape != byKey || q[0].Voided != 1 || q[0].Culprit != reprice {
		t.Errorf("queries %+v", q)
	}
	if u := r.Uncached; len(u) != 1 || u[0].Reason != "volatile function" || u[0].Advice == "" || !u[0].Examples[0].Never {
		t.Errorf("uncached %+v", u)
	}
	if w := r.Writes; len(w) != 3 || w[0].Shape != reprice || w[0].Caused != 1 {
		t.Errorf("writes %+v", w)
	}
	for _, target := range []string{"/", "/?format=json"} {
		if body := get(h, "GET", target).Body.String(); strings.Contains(body, "hunter2") || strings.Contains(body, "VALUES (1") {
			t.Errorf("%s shows a literal", target)
		}
	}
	if code := get(h, "POST", "/").Code; code != http.StatusMethodNotAllowed {
		t.Errorf("POST gave %d", code)
	}
}

func TestPageOutlivesItsDatabase(t *testing.T) {
	h, db := busy(t)
	db.Close()
	if w := get(h, "GET", "/"); w.Code != http.StatusOK || !strings.Contains(w.Body.String(), "Not healthy") || !strings.Contains(w.Body.String(), "closed") {
		t.Errorf("got %d: %s", w.Code, w.Body)
	}
}

func TestSamplingEndsWithItsContext(t *testing.T) {
	_, cache := cachetest.Open(t, "cachedsqlite", ":memory:", cachedsql.Options{})
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx, cancel := context.WithCancel(t.Context())
	New(ctx, cache)
	cancel()
}

func TestHistoryIsBoundedAndCoversAboutAnHour(t *testing.T) {
	var h history
	now := time.Unix(0, 0)
	for i := range uint64(5000) {
		now = now.Add(h.add(now, cachedsql.Counts{Hits: 3 * i, Misses: i}))
	}
	c := draw(h.list())
	if span := c.To.Sub(c.From); len(h.samples) > maxSamples || span < time.Hour || span > 2*time.Hour {
		t.Errorf("%d samples cover %v", len(h.samples), span)
	}
	if !strings.HasPrefix(c.Line, "M0.0 27.5L") || !strings.Contains(c.Bars[0].Title, "75.0% hits") {
		t.Errorf("three hits in four are drawn as %.40s and %+v", c.Line, c.Bars[0])
	}
}

func TestBrowserShowsThePageAndFetchesNothingElse(t *testing.T) {
	chromium := testenv.Program(t, "chromium")
	h, _ := busy(t)
	testenv.Within(20*time.Second)(t, "a hit is sampled", func() bool {
		samples := fetch(t, h).History
		return samples[len(samples)-1].Hits > 0
	})
	var others atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/debug/cachedsql" {
			others.Add(1)
		}
		h.ServeHTTP(w, r)
	}))
	defer server.Close()

	dir := t.TempDir()
	shot := filepath.Join(dir, "page.png")
	args := strings.Fields("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking " +
		"--disable-component-update --disable-sync --window-size=1200,900 --dump-dom")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // It does not start as root otherwise.
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, chromium, append(args, "--user-data-dir="+dir, "--screenshot="+shot, server.URL+"/debug/cachedsql")...).Output()
	if err != nil {
		t.Fatal(err)
	}
	escaped := strings.NewReplacer("<", "&lt;", ">", "&gt;").Replace(markup)
	for _, want := range []string{"● Healthy", `id="hit-rate">70.0%`, `<rect class="hit"`, "<code>" + byKey, escaped, "never cached"} {
		if !strings.Contains(string(dom), want) {
			t.Errorf("the page lacks %s", want)
		}
	}
	if strings.Contains(string(dom), "<script") || strings.Contains(string(dom), "<img") || others.Load() > 0 {
		t.Errorf("after %d further requests the page is %s", others.Load(), dom)
	}
	if painted := countHitColour(t, shot); painted < 5000 {
		t.Errorf("only %d pixels have the colour of hits, so the chart is not drawn", painted)
	}
}

func countHitColour(t *testing.T, path string) (pixels int) {
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	img, err := png.Decode(file)
	if err != nil {
		t.Fatal(err)
	}
	for y := range img.Bounds().Dy() {
		for x := range img.Bounds().Dx() {
			// The green of either theme.
			if r, g, b, _ := img.At(x, y).RGBA(); g > r+0x4000 && g > b {
				pixels++
			}
		}
	}
	return pixels
}
