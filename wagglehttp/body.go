package wagglehttp

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// maxReadAhead bounds how much of a waiting request's body is held in memory.
const maxReadAhead = 64 << 10

// A body is a request's body, read without holding the slot through a stall.
//
// An HTTP/1 server notices that a client has left only once it has read the
// body, so a request that waits at the gate has its body read ahead. That runs
// beside the wait, not before it. Otherwise a handler could not set its own read
// deadline, or answer a client that sends only after the answer has begun.
type body struct {
	source io.ReadCloser
	io     *clientIO

	timer   *time.Timer // starts the reading ahead
	stopped atomic.Bool // the wait is over
	reading sync.Mutex  // held by whoever reads source

	mu     sync.Mutex
	buffer bytes.Buffer // what was read ahead
	err    error        // what came after that
}

func (b *body) startReadAhead(r *http.Request) {
	if r.ProtoMajor != 1 || r.Body == nil || r.ContentLength == 0 || r.ContentLength > maxReadAhead {
		return
	}
	// A read would tell the first kind of client to send, and race with a Hijack of the second.
	if r.Header["Expect"] == nil && r.Header["Upgrade"] == nil {
		b.timer = time.AfterFunc(grace, b.readAhead)
	}
}

// stopReadAhead does not wait: a read in progress may be blocked on the client.
func (b *body) stopReadAhead() {
	if b.timer != nil {
		b.stopped.Store(true)
		b.timer.Stop()
	}
}

func (b *body) readAhead() {
	b.reading.Lock()
	defer b.reading.Unlock()
	chunk := make([]byte, 2<<10)
	for total, more := 0, true; more && !b.stopped.Load(); {
		n, err := b.source.Read(chunk)
		b.mu.Lock()
		b.buffer.Write(chunk[:n])
		b.err = err
		b.mu.Unlock()
		total += n
		more = err == nil && total < maxReadAhead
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
