package httpwork

import (
	"net/http"
	"time"

	"github.com/waggle/waggle/internal/wire"
)

// RefusalMessage is all that a client is told of why it was refused.
const RefusalMessage = "The server is overloaded. Try again later."

// SetRetryAfter says in h when to repeat a request to which a gate gave err.
func SetRetryAfter(h http.Header, err error) { h.Set("Retry-After", wire.RetryAfter(err, time.Second)) }

// Refuse answers a request to which a gate gave err. Its context may have ended
// instead, but a client can still be listening, and silence would be sent as 200.
func Refuse(w http.ResponseWriter, r *http.Request, err error) {
	h := w.Header()
	if !IsGRPC(r) {
		SetRetryAfter(h, err)
		http.Error(w, RefusalMessage, http.StatusServiceUnavailable)
		return
	}
	// A gRPC client heeds pushback only in a reply that is all trailers.
	const unavailable = "14"
	h.Set("Content-Type", "application/grpc")
	h.Set("Grpc-Status", unavailable)
	h.Set("Grpc-Message", RefusalMessage)
	h.Set(wire.PushbackKey, wire.RetryAfter(err, time.Millisecond))
	w.WriteHeader(http.StatusOK)
}

// RefuseWith is [Refuse] with the user's hook, which may be nil. A gRPC client could not read its answer.
func RefuseWith(hook func(http.ResponseWriter, *http.Request, error), w http.ResponseWriter, r *http.Request, err error) {
	if hook == nil || IsGRPC(r) {
		Refuse(w, r, err)
		return
	}
	answer := &refusal{ResponseWriter: w}
	hook(answer, r, err)
	answer.start()
}

// A refusal is a response whose status is 503, and not 200, unless another is written.
type refusal struct {
	http.ResponseWriter
	started bool
}

func (w *refusal) WriteHeader(status int) {
	w.started = true
	w.ResponseWriter.WriteHeader(status)
}

func (w *refusal) Write(p []byte) (int, error) {
	w.start()
	return w.ResponseWriter.Write(p)
}

func (w *refusal) start() {
	if !w.started {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
}
