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
	h := &handler{histories: make([]history, len(sources))}
	for i, source := range sources {
		h.histories[i].source = source
	}
	return h
}

// interval is the least time between snapshots, however many pages are open. It is
// just under the second at which a page polls.
const interval = 900 * time.Millisecond

type handler struct {
	mu        sync.Mutex
	histories []history
	sampled   time.Time
	expiry    *time.Timer // frees the histories once nobody polls
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		header.Set("Allow", "GET, HEAD")
		http.Error(w, "the dashboard is read-only", http.StatusMethodNotAllowed)
		return
	}
	page := loadPage()
	header.Set("Content-Security-Policy", page.policy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")

	query := r.URL.Query()
	if !query.Has("report-after") {
		send(w, "text/html; charset=utf-8", page.html)
		return
	}
	after, err := strconv.ParseInt(query.Get("report-after"), 10, 64)
	if err != nil {
		http.Error(w, "report-after must be a time in Unix milliseconds", http.StatusBadRequest)
		return
	}
	body, _ := json.Marshal(h.report(after)) // a report always encodes
	send(w, "application/json", body)
}

// send states the body's length, which is how an HTTP/1.0 client can tell if it is cut short.
func send(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // fails only if the client has left
}

// report returns the latest figures, and the charts' points that are newer than after.
func (h *handler) report(after int64) report {
	h.mu.Lock()
	defer h.mu.Unlock()
	if now := time.Now(); now.Sub(h.sampled) >= interval {
		h.sampled = now
		for i := range h.histories {
			h.histories[i].sample(now)
		}
		if h.expiry != nil {
			h.expiry.Stop()
		}
		h.expiry = time.AfterFunc(chartSpan, h.forget)
	}
	r := report{Time: h.sampled.UnixMilli(), Sources: make([]sourceReport, len(h.histories))}
	nameCounts := map[string]int{}
	for i := range h.histories {
		s := h.histories[i].report(after)
		if nameCounts[s.Name]++; nameCounts[s.Name] > 1 {
			s.Name = fmt.Sprintf("%s#%d", s.Name, nameCounts[s.Name])
		}
		r.Sources[i] = s
	}
	return r
}

func (h *handler) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.sampled) >= chartSpan {
		for i, old := range h.histories {
			h.histories[i] = history{source: old.source}
		}
	}
}
