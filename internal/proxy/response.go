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
	conn    *serving.Conn // for HTTP/1 without TLS; it keeps the write deadline itself
	sized   bool          // the body's length is known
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
		defer w.rest()
	} else {
		w.status = status
		if h := w.Header(); h["Content-Type"] == nil {
			h["Content-Type"] = nil // or net/http would guess one
		}
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *response) Write(p []byte) (n int, err error) {
	switch w.written += int64(len(p)); {
	case w.written <= buffered:
	case w.conn != nil && w.sized:
		w.conn.Gather(w.ResponseWriter, func() { n, err = w.ResponseWriter.Write(p) })
		return n, err
	default:
		w.allowChunks((len(p) + chunkSize - 1) / chunkSize)
		defer w.rest()
	}
	return w.ResponseWriter.Write(p)
}

func (w *response) FlushError() error {
	w.allowWrite()
	defer w.rest()
	return w.control().Flush()
}

// finish covers the last flush, which net/http makes after the handler.
func (w *response) finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over {
		w.over = true
		w.allowWrite()
	}
}

func (w *response) hijacked() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.status, w.over = http.StatusSwitchingProtocols, true
}

// allowRead may come from a transport that still sends the request's body.
func (w *response) allowRead() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.over {
		_ = w.control().SetReadDeadline(time.Now().Add(w.stall))
	}
}

// A deadline cannot be set only on a closed connection, where the next call says so.
func (w *response) allowChunks(n int) {
	if w.conn == nil {
		_ = w.control().SetWriteDeadline(time.Now().Add(time.Duration(max(n, 1)) * w.stall))
	}
}

func (w *response) allowWrite() { w.allowChunks(1) }
func (w *response) rest()       { _ = w.control().SetWriteDeadline(time.Time{}) }

func (w *response) control() *http.ResponseController {
	return http.NewResponseController(w.ResponseWriter)
}
