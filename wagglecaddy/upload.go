package wagglecaddy

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/spool"
)

const (
	// grace is how long a client may keep an upstream waiting before that is taken for a pause.
	grace     = 10 * time.Millisecond
	chunkSize = 32 << 10
)

var (
	// quota is the space for the bodies of all gates.
	quota = func() *spool.Quota {
		q := new(spool.Quota)
		q.Init(spool.Total)
		return q
	}()
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}
)

// An upload is a request's body. It is taken in before the request queues, so that a slow
// client holds neither a slot nor a worker, and an HTTP/1 server sees a client that leaves.
type upload struct {
	x     *exchange
	spool spool.Spool
	rest  io.ReadCloser // what the client has still to send; nil for nothing
}

// isDuplex reports whether the client may wait for a part of the answer before it ends its body.
func isDuplex(r *http.Request) bool {
	if r.Method == http.MethodConnect || caddyhttp.IsIncremental(r.Header) {
		return true
	}
	server, _ := r.Context().Value(caddyhttp.ServerCtxKey).(*caddyhttp.Server)
	return httpwork.IsGRPC(r) || r.ContentLength < 0 &&
		(strings.HasPrefix(r.Header.Get("Content-Type"), "application/connect+") || server != nil && server.EnableFullDuplex)
}

func (u *upload) receive(x *exchange, r *http.Request) error {
	if r.ContentLength == 0 || r.Body == nil {
		return nil
	}
	if u.x, u.rest = x, r.Body; isDuplex(r) {
		return nil
	}
	u.spool.Quota = quota
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	for u.rest != nil && u.spool.Size() < spool.MaxAhead {
		n, err := u.rest.Read(chunk[:])
		switch {
		case errors.Is(err, io.EOF):
			u.rest = nil
		case errors.Is(err, os.ErrDeadlineExceeded):
			return caddyhttp.Error(http.StatusRequestTimeout, err)
		case err != nil:
			return caddyhttp.Error(http.StatusBadRequest, err) // which keeps the 413 of request_body
		}
		if !x.backend.hold(&u.spool, chunk[:n]) {
			break
		}
	}
	return nil
}

func (u *upload) attach(r *http.Request) {
	switch {
	case u.x == nil:
	case u.rest == nil:
		r.Body = io.NopCloser(u.spool.Reader())
	default:
		r.Body = struct {
			io.Reader
			io.Closer
		}{io.MultiReader(u.spool.Reader(), u), u.rest}
	}
}

// Read passes on the rest of the body. The upstream has begun the request, so
// under a limit it keeps its slot. Otherwise a client that pauses loses it.
func (u *upload) Read(p []byte) (int, error) {
	if slot := &u.x.slot; slot.Held() && !slot.Limited() {
		defer time.AfterFunc(grace, func() { slot.Detach() }).Stop()
	}
	return u.rest.Read(p)
}
