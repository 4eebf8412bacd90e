package exchange

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/slot"
)

// buffered is how much of a response net/http takes without touching the connection.
const buffered = 2048

// A response is a ResponseWriter that frees the slot of a stream or a slow reader.
// It has all that a request without a body needs, in one allocation.
type response struct {
	http.ResponseWriter
	slot        slot.Slot
	calls       slot.Calls // to the client
	body        *body      // nil if the request has none
	streams     *slot.Streams
	class       string
	hadLostSlot bool      // before its header: the handler was told by a read, and may answer with an error
	cut         bool      // a write failed for want of a slot, so the body may be incomplete
	status      int       // zero until the final header
	arrived     time.Time // zero for no Server-Timing
	written     int       // counted as far as buffered
}

// sent ends a call to the client that wrote n bytes.
func (w *response) sent(n int, err error) error {
	w.slot.Sent(n)
	if lost := w.calls.End(); lost != nil && !w.hadLostSlot {
		w.cut = true
		return lost
	}
	return err
}

// Unwrap lets an [http.ResponseController] reach the methods that need no watching.
func (w *response) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *response) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.start(status)
		w.ResponseWriter.WriteHeader(status)
		return
	}
	w.calls.Begin(slot.Grace) // an informational header is sent at once
	w.ResponseWriter.WriteHeader(status)
	_ = w.calls.End() // the next read or write tells of a failure
}

// start notes the final status, and lets go of a response that will not end soon.
func (w *response) start(status int) {
	if w.status != 0 {
		return
	}
	w.status, w.hadLostSlot = status, w.calls.Err() != nil
	w.addTiming()
	w.slot.SetStatus(status)
	if status == http.StatusSwitchingProtocols || httpwork.IsEventStream(w.Header()) {
		w.slot.Detach()
	}
}

// Detach makes it an [Detacher].
func (w *response) Detach() { w.slot.Detach() }

func (w *response) addTiming() {
	if !w.arrived.IsZero() {
		waited := w.slot.Waited()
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
	w.calls.Begin(slot.Grace)
	n, err := w.ResponseWriter.Write(p)
	return n, w.sent(n, err)
}

func (w *response) WriteString(s string) (int, error) {
	if !w.mayBlock(len(s)) {
		return io.WriteString(w.ResponseWriter, s)
	}
	w.calls.Begin(slot.Grace)
	n, err := io.WriteString(w.ResponseWriter, s)
	return n, w.sent(n, err)
}

// ReadFrom keeps sendfile for files. Reading any other source may be the
// handler's real work, which needs the slot.
func (w *response) ReadFrom(src io.Reader) (int64, error) {
	to, ok := w.ResponseWriter.(io.ReaderFrom)
	if !ok || !isFile(src) {
		return io.Copy(struct{ io.Writer }{w}, src)
	}
	w.mayBlock(buffered)
	w.calls.Begin(slot.Grace)
	n, err := to.ReadFrom(src)
	return n, w.sent(int(n), err)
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
// first flush is the length that its class learns. Under a limit that guess is
// not enough, so the slot is kept until the response shows itself to be a stream.
func (w *response) FlushError() error {
	w.start(http.StatusOK)
	switch {
	case w.Header()["Content-Length"] != nil:
	case w.slot.Limited():
		w.slot.WatchForStream(w.streams, w.class, nil)
	default:
		w.slot.Release()
	}
	w.calls.Begin(slot.Grace)
	return w.sent(0, http.NewResponseController(w.ResponseWriter).Flush())
}

func (w *response) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := w.body.hijack(http.NewResponseController(w.ResponseWriter))
	if err == nil {
		w.slot.Detach()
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
