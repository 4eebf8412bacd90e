package wagglehttp

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
)

// buffered is how much of a response net/http takes without touching the connection.
const buffered = 2048

// A response is a ResponseWriter that frees the slot of a stream or a slow reader.
type response struct {
	http.ResponseWriter
	slot    *slot
	status  int       // zero until the final header
	arrived time.Time // zero for no Server-Timing
	written int       // counted as far as buffered
}

func (w *response) failed() bool { return w.status >= http.StatusBadRequest }

// Unwrap lets an [http.ResponseController] reach the methods that need no watching.
func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.start(status)
		w.ResponseWriter.WriteHeader(status)
		return
	}
	w.slot.begin(grace) // an informational header is sent at once
	w.ResponseWriter.WriteHeader(status)
	_ = w.slot.end(nil) // the request's context tells of a failure
}

// start notes the final status, and lets go of a response that will not end soon.
func (w *response) start(status int) {
	if w.status != 0 {
		return
	}
	w.status = status
	w.addTiming()
	if status >= http.StatusInternalServerError {
		w.slot.permit.SetError(httpwork.ErrStatus)
	}
	if status == http.StatusSwitchingProtocols || httpwork.IsEventStream(w.Header()) {
		w.slot.leave(false)
	}
}

func (w *response) addTiming() {
	if !w.arrived.IsZero() {
		waited := w.slot.permit.Waited()
		httpwork.AddTiming(w.Header(), waited, time.Since(w.arrived)-waited)
	}
}

// mayBlock counts a write of n bytes, and reports whether it can reach the connection.
func (w *response) mayBlock(n int) bool {
	w.start(http.StatusOK)
	w.written = min(w.written+n, buffered+1)
	return w.written > buffered
}

func (w *response) Write(p []byte) (int, error) {
	if !w.mayBlock(len(p)) {
		return w.ResponseWriter.Write(p)
	}
	w.slot.begin(grace)
	n, err := w.ResponseWriter.Write(p)
	return n, w.slot.end(err)
}

func (w *response) WriteString(s string) (int, error) {
	if !w.mayBlock(len(s)) {
		return io.WriteString(w.ResponseWriter, s)
	}
	w.slot.begin(grace)
	n, err := io.WriteString(w.ResponseWriter, s)
	return n, w.slot.end(err)
}

// ReadFrom keeps sendfile for files. Reading any other source may be the
// handler's real work, which needs the slot.
func (w *response) ReadFrom(src io.Reader) (int64, error) {
	to, ok := w.ResponseWriter.(io.ReaderFrom)
	if !ok || !isFile(src) {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	w.mayBlock(buffered)
	w.slot.begin(grace)
	n, err := to.ReadFrom(src)
	return n, w.slot.end(err)
}

func isFile(src io.Reader) bool {
	if limited, ok := src.(*io.LimitedReader); ok {
		src = limited.R
	}
	_, ok := src.(interface {
		syscall.Conn
		io.Seeker
	})
	return ok
}

func (w *response) Flush() { _ = w.FlushError() }

// FlushError takes a response of unknown length for a stream: between flushes,
// waiting for the next event cannot be told from working. What came before the
// first flush is the length that its class learns.
func (w *response) FlushError() error {
	w.start(http.StatusOK)
	if w.Header()["Content-Length"] == nil {
		w.slot.leave(!w.failed())
	}
	w.slot.begin(grace)
	return w.slot.end(http.NewResponseController(w.ResponseWriter).Flush())
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.slot.leave(false)
	}
	return conn, buffer, err
}

// CloseNotify is for frameworks that assert the deprecated interface without a check.
func (w *response) CloseNotify() <-chan bool {
	if notifier, ok := w.ResponseWriter.(interface{ CloseNotify() <-chan bool }); ok {
		return notifier.CloseNotify()
	}
	return nil
}
