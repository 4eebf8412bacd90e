package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/waggle/waggle/internal/httpwork"
)

// inform passes on an informational response, such as early hints.
func (x *exchange) inform(status int, header http.Header) {
	x.resetTimeout()
	if !x.request.ProtoAtLeast(1, 1) {
		return // it would be taken for the answer
	}
	h := x.response.Header()
	maps.Copy(h, header)
	dropHopHeaders(h)
	x.response.WriteHeader(status)
	clear(h)
}

// relay sends res to the client, with body in place of its own. If either side
// breaks it aborts, so that half a response never passes for a whole one.
func (x *exchange) relay(res *http.Response, body io.ReadCloser) {
	defer body.Close()
	w, h := &x.response, x.response.Header()
	x.copyHeader(h, res)
	sized := res.ContentLength >= 0 && h["Trailer"] == nil
	// HTTP/1.0 has no chunks, so only the way that the connection ends marks a break.
	unframed := !sized && !x.request.ProtoAtLeast(1, 1)
	if unframed {
		x.client.setUnframed(true)
	}
	w.WriteHeader(res.StatusCode)
	err := x.copyBody(body, res.ContentLength, !sized || httpwork.IsEventStream(h))
	if err == nil && (unframed || len(res.Trailer) > 0) {
		err = w.FlushError() // or net/http would give a short body a length, and no trailer
	}
	if err != nil {
		if unframed {
			reset(x.client.conn)
		}
		panic(http.ErrAbortHandler)
	}
	if unframed {
		x.client.setUnframed(false)
	}
	for name, values := range res.Trailer {
		delete(h, name) // if announced, the header's value would go again
		h[http.TrailerPrefix+name] = values
	}
}

func (x *exchange) copyHeader(h http.Header, res *http.Response) {
	upgrade := res.Header["Upgrade"]
	dropHopHeaders(res.Header)
	dropImpliedCacheControl(res.Header)
	maps.Copy(h, res.Header)
	if res.StatusCode == http.StatusUpgradeRequired && upgrade != nil && x.request.ProtoMajor == 1 {
		h["Connection"], h["Upgrade"] = []string{"Upgrade"}, upgrade
	}
	if x.upgrades != nil {
		spellWebSocket(h)
	}
	if len(res.Trailer) > 0 {
		h.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(res.Trailer)), ", "))
		if x.request.ProtoMajor == 1 { // HTTP/2 may have both, but HTTP/1 would lose the trailer
			delete(h, "Content-Length")
		}
	}
	x.addTiming(h)
}

// copyBody flushes what it has written before each wait for more. The header of
// a stream goes at once, and any other goes with the first of the body.
func (x *exchange) copyBody(body io.Reader, length int64, stream bool) error {
	w, buffer := &x.response, getBuffer(length)
	defer putBuffer(buffer)
	write := w.writeSized
	if stream {
		write = w.Write
	}
	for first := true; ; first = false {
		if stream || !first {
			if err := w.FlushError(); err != nil {
				return err
			}
		}
		n, err := body.Read(buffer)
		if n > 0 {
			if _, err := write(buffer[:n]); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

// addTiming counts as running the time until the upstream's header.
func (x *exchange) addTiming(h http.Header) {
	if rec := &x.record; x.settings.ServerTiming && rec.admitted > 0 {
		httpwork.AddTiming(h, rec.admitted-rec.queued, rec.elapsed()-rec.admitted)
	}
}
