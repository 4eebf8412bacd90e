package proxy

import (
	"errors"
	"io"
	"maps"
	"net/http"
	"net/textproto"
	"slices"
	"strings"

	"github.com/waggle/waggle/internal/httpwork"
)

// dropHopHeaders leaves the headers that are not about one connection.
func dropHopHeaders(h http.Header) {
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.TrimSpace(name); name != "keep-alive" { // which would allocate, on most messages
				h.Del(name)
			}
		}
	}
	for name := range h {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(h, name)
		}
	}
}

// inform passes on an informational response, such as early hints.
func (x *exchange) inform(status int, header textproto.MIMEHeader) {
	x.heard()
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
	dropHopHeaders(res.Header)
	maps.Copy(h, res.Header)
	if len(res.Trailer) > 0 {
		h.Set("Trailer", strings.Join(slices.Sorted(maps.Keys(res.Trailer)), ", "))
	}
	x.addTiming(h)
	w.sized = res.ContentLength >= 0 && !httpwork.IsEventStream(h)
	w.WriteHeader(res.StatusCode)
	if x.copyBody(res, body, x.trip.hasBuffered()) != nil {
		panic(http.ErrAbortHandler)
	}
	if len(res.Trailer) == 0 {
		return
	}
	_ = w.FlushError() // or net/http would give a short body a length, and no trailer
	for name, values := range res.Trailer {
		delete(h, name) // if announced, the header's value would go again
		h[http.TrailerPrefix+name] = values
	}
}

// copyBody flushes a response of unknown length before each wait for more.
// There is none at first if the body has begun to arrive.
func (x *exchange) copyBody(res *http.Response, body io.Reader, begun bool) error {
	w, buffer := &x.response, getBuffer(res.ContentLength)
	defer putBuffer(buffer)
	for flush := !w.sized && !begun; ; flush = !w.sized {
		if flush {
			if err := w.FlushError(); err != nil {
				return err
			}
		}
		n, err := body.Read(buffer)
		if n > 0 {
			if _, err := w.Write(buffer[:n]); err != nil {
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
	if rec := &x.record; x.server.config.ServerTiming && rec.admitted > 0 {
		httpwork.AddTiming(h, rec.admitted-rec.queued, rec.elapsed()-rec.admitted)
	}
}
