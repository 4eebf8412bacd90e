package proxy

import (
	"net/http"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/serving"
)

// A response is a ResponseWriter whose client must keep taking what is written.
// No deadline stands between writes, because over HTTP/2 it would end an idle stream.
type response struct {
	http.ResponseWriter
	x       *exchange
	conn    *serving.Conn // for HTTP/1 without TLS; it keeps the write deadline itself
	stall   time.Duration
	status  int // zero until the final header
	written int64

	mu   sync.Mutex
	over bool // the handler has returned or hijacked, and the ResponseWriter is no longer ours
}

// buffered is how much of a response net/http takes without touching the connection.
const buffered = 2048

func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) WriteHeader(status int) {
	if status < http.StatusOK {
		w.allowWrite() // an informational header is sent at once
		defer w.clearDeadline()
	} else {
		w.status = status
		w.x.announceClose()
		if h := w.Header(); h["Content-Type"] == nil {
			h["Content-Type"] = nil // or net/http would guess one
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (n int, err error) {
	if w.written += int64(len(p)); w.written > buffered {
		w.allowChunks((len(p) + chunkSize - 1) / chunkSize)
		defer w.clearDeadline()
	}
	return w.ResponseWriter.Write(p)
}

// writeSized is Write for a body of known length, in one system call where it can.
func (w *response) writeSized(p []byte) (n int, err error) {
	if w.conn == nil || len(p) <= buffered {
		return w.Write(p)
	}
	w.conn.Gather(w.ResponseWriter, func() { n, err = w.Write(p) })
	return n, err
}

func (w *response) FlushError() error {
	w.allowWrite()
	defer w.clearDeadline()
	return w.control().Flush()
}

// finish sets a deadline for the last flush, which net/http makes after the handler.
func (w *response) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	// On an HTTP/2 stream that was reset, nothing would stop the timer, which keeps the stream in memory.
	if r := w.x.request; !w.over && (r.ProtoMajor == 1 || r.Context().Err() == nil) {
		w.allowWrite()
	}
	w.over = true
}

func (w *response) hijacked() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status, w.over = http.StatusSwitchingProtocols, true
}

// allowRead gives the client time to send a chunk. A Transport that is still
// sending the body may call it after the handler has returned.
func (w *response) allowRead() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over {
		_ = w.control().SetReadDeadline(time.Now().Add(w.stall))
	}
}

// allowChunks gives the client time to take n chunks. Setting a deadline fails only
// on a closed connection, which the next write reports.
func (w *response) allowChunks(n int) {
	if w.conn == nil {
		_ = w.control().SetWriteDeadline(time.Now().Add(time.Duration(max(n, 1)) * w.stall))
	}
}

func (w *response) allowWrite()    { w.allowChunks(1) }
func (w *response) clearDeadline() { _ = w.control().SetWriteDeadline(time.Time{}) }

func (w *response) control() *http.ResponseController {
	return http.NewResponseController(w.ResponseWriter)
}
