package exchange

// A handler that takes over its connection must not notice that its body was read ahead.

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"time"
)

// shield returns the context for the handler, and a function to call when that returns.
// If the client keeps a read ahead waiting, a Hijack has to end that read with an error. The
// server cancels the request's context for any such error, and the handler's must stay live.
func (b *body) shield(ctx context.Context) (context.Context, func()) {
	if b == nil || b.http1 == nil {
		return ctx, func() {}
	}
	if b.reading.TryLock() {
		b.reading.Unlock()
		return ctx, func() {}
	}
	shielded, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stopTimer := func() {}
	if deadline, ok := ctx.Deadline(); ok {
		shielded, stopTimer = context.WithDeadline(shielded, deadline)
	}
	stop := context.AfterFunc(ctx, func() {
		if !b.interrupted.Load() && errors.Is(ctx.Err(), context.Canceled) {
			cancel(context.Cause(ctx))
		}
	})
	return shielded, func() {
		if b.interrupted.Load() { // otherwise the server ends the context, which a router's error handler still needs
			stop()
			stopTimer()
			cancel(nil)
		}
	}
}

// hijack takes over the connection, and gives back what was read ahead of the handler.
func (b *body) hijack(w *http.ResponseController) (net.Conn, *bufio.ReadWriter, error) {
	if b == nil || b.http1 == nil {
		return w.Hijack()
	}
	if !b.reading.TryLock() {
		b.interrupted.Store(true)
		_ = w.SetReadDeadline(time.Unix(1, 0)) // if a wrapper hides this, the client's next bytes end the read
		b.calls.Begin(0)
		b.reading.Lock()
		_ = b.calls.End() // a hijacked connection needs no slot
	}
	defer b.reading.Unlock()
	conn, rw, err := w.Hijack() // which clears the deadline
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil && b.buffer.Len() > 0 && !b.chunked { // the framing of chunks is gone
		// Many handlers take what is Buffered, and then read the connection itself.
		arrived := b.buffer.Len() + rw.Reader.Buffered()
		rw.Reader = bufio.NewReaderSize(io.MultiReader(bytes.NewReader(b.buffer.Bytes()), rw.Reader), max(arrived, rw.Reader.Size()))
		_, _ = rw.Peek(arrived) // it is all in memory
	}
	return conn, rw, err
}
