package wagglehttp

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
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
type body struct {
	source io.ReadCloser
	io     *clientIO

	timer   *time.Timer // starts the reading ahead
	stopped atomic.Bool // the wait is over
	reading sync.Mutex  // held by whoever reads source
	ahead   int         // bytes read ahead, under that lock

	mu     sync.Mutex
	buffer bytes.Buffer // what was read ahead
	err    error        // what came after that
}

// mayReadEarly reports whether the body can be read before the handler asks for it.
// A read would tell a client that expects 100 Continue to send, and race with the Hijack of an upgrade.
func mayReadEarly(r *http.Request) bool {
	if r.Body == nil || r.Header["Expect"] != nil || r.Header["Upgrade"] != nil {
		return false
	}
	if r.ProtoMajor == 1 {
		return true
	}
	// The HTTP/2 server removes Expect from the header, and only its body still knows.
	// A body of any other type might hide one, so it is left alone.
	source := reflect.Indirect(reflect.ValueOf(r.Body))
	if source.Kind() != reflect.Struct {
		return false
	}
	field, ok := source.Type().FieldByName("needsContinue")
	return ok && len(field.Index) == 1 && source.Field(field.Index[0]).IsZero()
}

// peek returns as much of a body that may name an operation as comes within the grace.
// The bytes are valid until the body is read.
func (b *body) peek(r *http.Request) []byte {
	if !httpwork.MayNameOperation(r) || !mayReadEarly(r) {
		return nil
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		b.readAhead(httpwork.MaxStart)
	}()
	select {
	case <-done:
	case <-time.After(grace):
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Bytes()
}

func (b *body) startReadAhead(r *http.Request) {
	if r.ProtoMajor == 1 && r.ContentLength != 0 && r.ContentLength <= maxReadAhead && mayReadEarly(r) {
		b.timer = time.AfterFunc(grace, func() { b.readAhead(maxReadAhead) })
	}
}

// stopReadAhead does not wait: a read in progress may be blocked on the client.
func (b *body) stopReadAhead() {
	b.stopped.Store(true)
	if b.timer != nil {
		b.timer.Stop()
	}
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
	b.io.begin(0) // or a trickle of bytes would hold the slot by their graces
	n, err := b.readSource(p)
	if lost := b.io.end(); lost != nil {
		return 0, lost // a decoder that got its last bytes would not look at the error
	}
	return n, err
}

func (b *body) readBuffer(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.buffer.Len() > 0 {
		return b.buffer.Read(p)
	}
	return 0, b.err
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
	b.io.begin(0)
	return cmp.Or(b.source.Close(), b.io.end())
}
