// Package dashboard serves a live page about gates and runtimes: whether work is on
// time, where its time goes, and what Waggle did about it.
package dashboard

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/series"
)

// Handler returns a read-only page about the sources. It ignores the request's path, so
// it works wherever it is mounted. It records a source only while a page is open,
// unless that source is a [Recording].
//
// The page shows the names of classes to anyone who can reach it: keep it off
// the public port, or put it behind your own authentication.
func Handler(sources ...waggle.Source) http.Handler {
	series.CheckSources(sources)
	h := make(handler, len(sources))
	for i, source := range sources {
		if h[i], _ = source.(*Recording); h[i] == nil {
			h[i] = &Recording{source: source}
		}
	}
	return h
}

type handler []*Recording

// started tells a page that the process has restarted.
var started = time.Now()

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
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
	switch q, err := parseQuestion(query); {
	case err != nil:
		http.Error(w, err.Error(), http.StatusBadRequest)
	case query.Has("report-after"):
		sendJSON(w, h.report(q))
	case query.Has("report-forecasts"):
		sendJSON(w, h.forecasts())
	default:
		send(w, "text/html; charset=utf-8", page.html)
	}
}

func sendJSON[T report | []*waggle.Forecast](w http.ResponseWriter, value T) {
	body, err := json.Marshal(value)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	send(w, "application/json", body)
}

// send states the body's length, which is how an HTTP/1.0 client can tell if it is cut short.
func send(w http.ResponseWriter, contentType string, body []byte) {
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // fails only if the client has left
}

// A question is what a page asks for. Its stretch is from and to, or else the last so long.
type question struct {
	after    millis // the page has the charts' points up to here
	from, to millis
	last     millis
}

func parseQuestion(query url.Values) (question, error) {
	q := question{last: window}
	for key, to := range map[string]*millis{"report-after": &q.after, "report-from": &q.from, "report-to": &q.to, "report-last": &q.last} {
		if !query.Has(key) {
			continue
		}
		n, err := strconv.ParseInt(query.Get(key), 10, 64)
		if *to = millis(n); err != nil || n < 0 {
			return q, errors.New(key + " must be a number of milliseconds, from 1970 if it is a time")
		}
	}
	return q, nil
}

func (h handler) report(q question) report {
	r := report{Started: millisOf(started), Sources: make([]sourceReport, len(h))}
	nameCounts := map[string]int{}
	for i, recording := range h {
		s := recording.report(q)
		if nameCounts[s.Name]++; nameCounts[s.Name] > 1 {
			s.Name = fmt.Sprintf("%s#%d", s.Name, nameCounts[s.Name])
		}
		r.Sources[i] = s
	}
	r.Time = millisOf(time.Now())
	return r
}

// forecasts has one for each source, which is nil unless that is in shadow mode. It can take a second.
func (h handler) forecasts() []*waggle.Forecast {
	return convert(h, func(r *Recording) *waggle.Forecast {
		if gate, ok := r.source.(interface {
			Forecast() (waggle.Forecast, bool)
		}); ok {
			if f, ok := gate.Forecast(); ok {
				return &f
			}
		}
		return nil
	})
}
