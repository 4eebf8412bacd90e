package proxy

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// grace is how long one read from a client, or one write to it, may keep a slot.
const grace = 10 * time.Millisecond

// An upload is a request's body.
//
// It is taken in whole before the request queues. That keeps a slow client from
// holding a slot or an upstream's worker, and lets an HTTP/1 server notice a
// client that leaves. A gRPC call's may never end, so it flows straight through,
// as does what the spool has no room for.
type upload struct {
	x      *exchange
	spool  spool
	rest   io.Reader // what the client has still to send; nil for nothing
	due    int       // bytes that must come before the read deadline moves
	read   atomic.Bool
	failed atomic.Pointer[error]
	closed atomic.Bool
}

func (u *upload) receive(x *exchange) error {
	r, limit := x.request, x.server.config.MaxBody
	switch u.x = x; {
	case r.ContentLength == 0:
		return nil
	case x.grpc:
		u.rest = r.Body
		return nil
	case r.ContentLength > limit:
		x.response.allowRead() // the server reads a little of it before closing
		return &http.MaxBytesError{Limit: limit}
	}
	u.rest = http.MaxBytesReader(x.response.ResponseWriter, r.Body, limit)
	u.spool.room = &x.server.room
	chunk := getBuffer(chunkSize)
	defer putBuffer(chunk)
	for u.rest != nil {
		n, err := u.readClient(chunk)
		if errors.Is(err, io.EOF) {
			u.rest = nil
		} else if err != nil {
			return err
		}
		if err := u.spool.add(chunk[:n]); err != nil {
			x.server.config.Log.Warn("passing on a request's body as it comes", "error", err)
			break
		}
	}
	return nil
}

// readClient gives the client one stall timeout for each chunk, so that a trickle
// of bytes buys no time. A gRPC stream may idle.
func (u *upload) readClient(p []byte) (int, error) {
	if u.due <= 0 && !u.x.grpc {
		u.due = chunkSize
		u.x.response.allowRead()
	}
	n, err := u.rest.Read(p)
	u.due -= n
	return n, err
}

// attach gives out the body, from its start.
func (u *upload) attach(out *http.Request) {
	switch {
	case u.rest != nil:
		out.Body = liveBody{io.MultiReader(u.spool.reader(), u), u}
	case u.spool.size() == 0:
		out.Body, out.ContentLength, out.TransferEncoding = nil, 0, nil
	default:
		out.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(u.spool.reader()), nil }
		out.Body, _ = out.GetBody()
		if len(out.Trailer) == 0 { // many application servers cannot read a chunked body
			out.ContentLength, out.TransferEncoding = u.spool.size(), nil
		}
	}
}

// repeatable reports whether attach can give the body again.
func (u *upload) repeatable() bool { return !u.read.Load() }

// fault returns why the client's body could not be read, if it could not.
func (u *upload) fault() error {
	if err := u.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// Read passes on the rest of the body. A client that pauses makes the call a stream.
func (u *upload) Read(p []byte) (int, error) {
	u.read.Store(true)
	if x := u.x; x.holding.Load() {
		defer time.AfterFunc(grace, func() { x.letGo(false) }).Stop()
		x.heard()
	}
	n, err := u.readClient(p)
	if err != nil && !errors.Is(err, io.EOF) && !u.closed.Load() {
		u.failed.Store(new(err))
	}
	return n, err
}

func (x *exchange) rejectBody(err error) {
	w := &x.response
	if x.request.ProtoMajor == 1 {
		w.Header().Set("Connection", "close") // or the server would wait for the rest
	}
	if tooLarge, ok := errors.AsType[*http.MaxBytesError](err); ok {
		message := fmt.Sprintf("The request's body is larger than %s.", humanize.IBytes(uint64(tooLarge.Limit)))
		http.Error(w, message, http.StatusRequestEntityTooLarge)
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		http.Error(w, "The request's body came too slowly.", http.StatusRequestTimeout)
	} else {
		http.Error(w, "The request's body is broken.", http.StatusBadRequest)
	}
}

// A liveBody's Close ends a Read in progress, which an HTTP/2 transport waits
// for. One that was never read stays open, for another upstream.
type liveBody struct {
	io.Reader
	u *upload
}

func (b liveBody) Close() error {
	if r := b.u.x.request; r.ProtoMajor == 2 && b.u.read.Load() {
		b.u.closed.Store(true)
		return r.Body.Close()
	}
	return nil
}
