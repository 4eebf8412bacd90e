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

	"github.com/waggle/waggle/internal/spool"
)

// grace is how long the proxy waits on a client before it takes that for a pause.
const grace = 10 * time.Millisecond

// A requestBody is what the client sends, on its way to an upstream.
type requestBody interface {
	// receive takes in what is to be had before the request queues.
	receive(x *exchange) error
	// attach gives out the body, from its start.
	attach(out *http.Request)
	// repeatable reports whether attach can give the body again.
	repeatable() bool
	// fault returns why the body could not be read from the client, or nil.
	fault() error
	close()
}

// A clientFault records an error of the client's for another goroutine to read.
type clientFault struct{ failed atomic.Pointer[error] }

func (f *clientFault) fault() error {
	if err := f.failed.Load(); err != nil {
		return *err
	}
	return nil
}

// An upload is the body of a request that is not gRPC.
//
// It is taken in whole before the request queues. That keeps a slow client from
// holding a slot or an upstream's worker, and lets an HTTP/1 server notice a
// client that leaves. What the spool has no space for is passed on as it comes.
type upload struct {
	clientFault
	x      *exchange
	spool  spool.Spool
	rest   io.Reader   // what the client has still to send; nil for nothing
	due    int         // bytes that must come before the read deadline moves
	read   atomic.Bool // some of rest has been passed on
	closed atomic.Bool
}

func (u *upload) receive(x *exchange) error {
	r, limit := x.request, x.settings.MaxBody
	switch u.x = x; {
	case r.ContentLength == 0:
		return nil
	case r.ContentLength > limit:
		x.response.allowRead() // the server reads a little of it before closing
		return &http.MaxBytesError{Limit: limit}
	}
	u.rest = http.MaxBytesReader(x.response.ResponseWriter, r.Body, limit)
	u.spool.Quota = &x.server.quota
	chunk := getBuffer(chunkSize)
	defer putBuffer(chunk)
	for u.rest != nil {
		n, err := u.readClient(chunk)
		if errors.Is(err, io.EOF) {
			u.rest = nil
		} else if err != nil {
			return err
		}
		if !x.server.hold(&u.spool, chunk[:n]) {
			// Otherwise an early response would make an HTTP/1 server discard the rest.
			_ = x.response.control().EnableFullDuplex() // both of its protocols can
			break
		}
	}
	return nil
}

// readClient gives the client one stall timeout for each chunk, so that a trickle
// of bytes buys no time.
func (u *upload) readClient(p []byte) (int, error) {
	if u.due <= 0 {
		u.due = chunkSize
		u.x.response.allowRead()
	}
	n, err := u.rest.Read(p)
	u.due -= n
	return n, err
}

func (u *upload) attach(out *http.Request) {
	switch {
	case u.rest != nil:
		out.Body = liveBody{io.MultiReader(u.spool.Reader(), u), u}
	case len(out.Trailer) > 0: // only a body of unknown length can have one in HTTP/1
		out.Body, out.ContentLength, out.TransferEncoding = io.NopCloser(u.spool.Reader()), -1, []string{"chunked"}
	case u.spool.Size() > 0: // many application servers cannot read a chunked body
		out.Body, out.ContentLength = io.NopCloser(u.spool.Reader()), u.spool.Size()
	default:
		out.ContentLength = 0
	}
}

func (u *upload) repeatable() bool { return !u.read.Load() }
func (u *upload) close()           { u.spool.Close() }

// Read passes on the rest of the body. The upstream has begun the request, so
// under a limit it keeps its slot. Otherwise a client that pauses loses it.
func (u *upload) Read(p []byte) (int, error) {
	u.read.Store(true)
	if x := u.x; x.slot.Held() {
		x.stopTimeout()
		defer x.resetTimeout()
		if !x.slot.Limited() {
			defer time.AfterFunc(grace, x.detach).Stop()
		}
	}
	n, err := u.readClient(p)
	if errors.Is(err, io.EOF) {
		u.x.filterHeader(u.x.request.Trailer, false)
	} else if err != nil && !u.closed.Load() {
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
