// Package dashboard serves a read-only page about a cache: its health, its hit rate, and what each statement does
// to it.
//
//	cache, _ := cachedsql.From(db)
//	mux.Handle("/debug/cachedsql", dashboard.New(ctx, cache))
//
// The page shows the text of statements, without their values, and has no login of its own. Mount it where only
// operators can reach it, as you would net/http/pprof.
package dashboard

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"html/template"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/cachedsql/cachedsql"
)

//go:embed page.html
var pageSource string

var page = template.Must(template.New("page").Funcs(formats).Parse(pageSource))

const (
	// statusTTL is how long a status is reused, since each costs a connection to the database.
	statusTTL     = 2 * time.Second
	statusTimeout = 3 * time.Second
)

type handler struct {
	cache   *cachedsql.Cache
	history history

	mu       sync.Mutex
	status   *cachedsql.Status
	statusAt time.Time
}

// New returns a handler that serves the page at any path, and the same as JSON with ?format=json. It samples the
// cache's counts for the chart until ctx ends, and keeps about the last hour.
func New(ctx context.Context, cache *cachedsql.Cache) http.Handler {
	h := &handler{cache: cache}
	h.history.add(time.Now(), cache.Stats().Counts)
	go h.history.sampleUntilDone(ctx, cache)
	return h
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		return
	}
	rep := newReport(h.cache, h.currentStatus(r.Context()), &h.history)

	var body bytes.Buffer
	var err error
	query := r.URL.Query()
	if query.Get("format") == "json" || strings.HasPrefix(r.Header.Get("Accept"), "application/json") {
		w.Header().Set("Content-Type", "application/json")
		err = json.NewEncoder(&body).Encode(rep)
	} else {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		err = page.Execute(&body, struct {
			*report
			Chart chart
			Live  bool
		}{rep, draw(rep.History), query.Has("live")})
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; img-src data:")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = body.WriteTo(w) // An error means that the client has gone.
}

func (h *handler) currentStatus(ctx context.Context) *cachedsql.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.statusAt) < statusTTL {
		return h.status
	}
	// Other requests get this answer too, so it must not end with this one.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), statusTimeout)
	defer cancel()
	status, err := h.cache.Status(ctx)
	if err != nil {
		status = &cachedsql.Status{Problems: []string{"The status cannot be read: " + err.Error()}}
	}
	h.status = status
	h.statusAt = time.Now()
	return status
}
