// Package dashboard serves a live page about gates and runtimes: what is late,
// where it waits, and what Waggle did about it.
package dashboard

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/series"
)

// Handler returns a read-only page about the sources. It ignores the request's
// path, so it works wherever it is mounted, and it does nothing between requests.
//
// The page shows the names of classes to anyone who can reach it: keep it off
// the public port, or put it behind your own authentication.
func Handler(sources ...waggle.Source) http.Handler {
	series.CheckSources(sources)
	h := &handler{watches: make([]watch, len(sources))}
	for i, source := range sources {
		h.watches[i].source = source
	}
	return h
}

// interval is the least time between snapshots, however many people look. It is
// just under the page's own second.
const interval = 900 * time.Millisecond

type handler struct {
	mu      sync.Mutex
	watches []watch
	sampled time.Time
	expiry  *time.Timer // frees the watches' memory once nobody looks
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		return
	}
	page := thePage()
	header.Set("Content-Security-Policy", page.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	query := r.URL.Query()
	if !query.Has("report-after") {
		header.Set("Content-Type", "text/html; charset=utf-8")
		_, _ = w.Write(page.html) // fails only if the reader has left
		return
	}
	after, err := strconv.ParseInt(query.Get("report-after"), 10, 64)
	if err != nil {
		http.Error(w, "report-after must be a time in Unix milliseconds", http.StatusBadRequest)
		return
	}
	header.Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(h.report(after)) // likewise
}

// report returns the latest figures, and the charts' points that are newer than after.
func (h *handler) report(after int64) report {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now := time.Now(); now.Sub(h.sampled) >= interval {
		h.sampled = now
		for i := range h.watches {
			h.watches[i].sample(now)
		}
		if h.expiry != nil {
			h.expiry.Stop()
		}
		h.expiry = time.AfterFunc(chartSpan, h.forget)
	}
	r := report{Time: h.sampled.UnixMilli(), Sources: make([]sourceReport, len(h.watches))}
	namesakes := map[string]int{}
	for i := range h.watches {
		s := h.watches[i].report(after)
		if namesakes[s.Name]++; namesakes[s.Name] > 1 {
			s.Name = fmt.Sprintf("%s#%d", s.Name, namesakes[s.Name])
		}
		r.Sources[i] = s
	}
	return r
}

func (h *handler) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.sampled) >= chartSpan {
		for i, w := range h.watches {
			h.watches[i] = watch{source: w.source}
		}
	}
}
