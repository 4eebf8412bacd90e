package exchange

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
)

// maxReadAhead bounds how much of a waiting request's body is held in memory.
const maxReadAhead = 64 << 10

// A body is a request's body, read without holding the slot through a stall.
//
// An HTTP/1 server notices that a client has left only once it has read the
// body, so a request that waits at the gate has its body read ahead. That runs
// beside the wait, not before it. Otherwise a handler could not set its own read
// deadline, or answer a client that sends only after the answer has begun.
// The start of a body that may name an operation is read in the same way.
//
// Only the server's own body may be read while other code has the request. What
// middleware has put in its place may set a header, as [http.MaxBytesReader] does, or
// go back to a pool. So a request with such a body goes on only once no read is in progress.
type body struct {
	source  io.ReadCloser
	wrapped bool // source is not the server's own
	calls   *slot.Calls

	http1   http.ResponseWriter // set only if this is an HTTP/1 body that may be read early
	chunked bool

	timer       *time.Timer // starts the reading ahead
	stopped     atomic.Bool // the wait is over
	interrupted atomic.Bool // a Hijack has ended a read
	ended       atomic.Bool // the handler has come to the end of a body that was all read ahead
	reading     sync.Mutex  // held by whoever reads source
	ahead       int         // bytes read ahead, under that lock

	mu     sync.Mutex
	buffer bytes.Buffer // what was read ahead
	err    error        // what came after that
}

// newBody returns nil if r has no body.
func newBody(r *http.Request, calls *slot.Calls) *body {
	if r.Body == nil || r.Body == http.NoBody {
		return nil
	}
	return &body{source: r.Body, wrapped: isWrapped(r.Body), calls: calls}
}

// isWrapped goes by name, as the servers do not export these types. One that it does not know is taken for a wrapper.
func isWrapped(source io.ReadCloser) bool {
	if outerGates, ok := source.(*body); ok {
		return outerGates.wrapped
	}
	switch reflect.TypeOf(source).String() {
	case "*http.body", "*http.http2requestBody", "*http2.requestBody":
		return false
	}
	return true
}

// mayReadEarly reports whether the body can be read before the handler asks for it.
// A read would tell a client that expects 100 Continue to send, race with the handler
// for an upgraded connection or the trailers, and delay the refusal of a large upload.
func (b *body) mayReadEarly(r *http.Request) bool {
	switch {
	case b == nil || r.ContentLength == 0 || r.Header["Expect"] != nil || r.Header["Upgrade"] != nil || r.Trailer != nil:
		return false
	case b.wrapped && r.ContentLength < 0:
		return false // its client may send nothing until it has an answer
	case r.ProtoMajor == 1:
		return r.ContentLength <= maxReadAhead
	}
	// The HTTP/2 server removes Expect from the header, so any client may have sent it.
	// Only a body that is too small to be worth holding back is invited.
	return 0 < r.ContentLength && r.ContentLength <= httpwork.MaxStart
}

// peek returns as much of a body that may name an operation as comes within the grace.
// The bytes are valid until the body is read.
func (b *body) peek(r *http.Request) []byte {
	if !httpwork.MayNameOperation(r) || !b.mayReadEarly(r) {
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.readAhead(httpwork.MaxStart)
	}()
	select {
	case <-done:
	case <-time.After(slot.Grace):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Bytes()
}

func (b *body) startReadAhead(w http.ResponseWriter, r *http.Request) {
	if r.ProtoMajor == 1 && b.mayReadEarly(r) {
		b.http1, b.chunked = w, r.ContentLength < 0
		b.timer = time.AfterFunc(slot.Grace, func() { b.readAhead(maxReadAhead) })
	}
}

// stopReadAhead waits for a read in progress only if the body is wrapped, since that read
// may be blocked on the client. The error says why the request has lost its slot meanwhile.
func (b *body) stopReadAhead() error {
	if b == nil {
		return nil
	}
	b.stopped.Store(true)
	if b.timer != nil {
		b.timer.Stop()
	}
	if !b.wrapped {
		return nil
	}
	defer b.reading.Unlock()
	if b.reading.TryLock() {
		return nil
	}
	b.calls.Begin(0)
	b.reading.Lock()
	return b.calls.End()
}

func (b *body) readAhead(most int) {
	b.reading.Lock()
	defer b.reading.Unlock()
	chunk := make([]byte, 2<<10)
	for b.err == nil && b.ahead < most && !b.stopped.Load() { // err is written only under both locks
		n, err := b.source.Read(chunk[:min(len(chunk), most-b.ahead)])
		b.mu.Lock()
		b.buffer.Write(chunk[:n])
		b.err = err
		b.mu.Unlock()
		b.ahead += n
	}
}

func (b *body) Read(p []byte) (int, error) {
	if n, err := b.readBuffer(p); n > 0 || err != nil {
		return n, err
	}
	b.calls.Begin(0) // or a trickle of bytes would hold the slot by their graces
	n, err := b.readSource(p)
	if lost := b.calls.End(); lost != nil {
		return 0, lost // a decoder that got its last bytes would not look at the error
	}
	return n, err
}

func (b *body) readBuffer(p []byte) (n int, err error) {
	b.mu.Lock()
	if n, _ = b.buffer.Read(p); b.buffer.Len() == 0 {
		err = b.err
	}
	b.mu.Unlock()
	// At the end of a body the server clears the read deadline, and starts a read that watches
	// for the client to leave. A deadline that was set since would end that, and the request's context.
	if b.http1 != nil && errors.Is(err, io.EOF) && !b.ended.Swap(true) {
		_ = http.NewResponseController(b.http1).SetReadDeadline(time.Time{}) // if this fails, so did the handler's call
	}
	return n, err
}

func (b *body) readSource(p []byte) (int, error) {
	b.reading.Lock()
	defer b.reading.Unlock()
	if n, err := b.readBuffer(p); n > 0 || err != nil { // from the last read ahead
		return n, err
	}
	return b.source.Read(p)
}

// Close can block too: it reads what is left, so that the connection can be reused.
func (b *body) Close() error {
	b.calls.Begin(0)
	return cmp.Or(b.source.Close(), b.calls.End())
}
