package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// maxAhead bounds what is fetched for one slow client.
	maxAhead = 1 << 30
	// maxDiscard bounds what is read for a client that has left. An upstream that
	// has sent this much more is only sending, and stops when we close.
	maxDiscard = 16 << 20
)

// A download is a response's body. Its end, and nothing that the client does,
// frees the slot.
//
// A client that keeps up reads straight from the upstream. Once it has kept one
// chunk waiting for a grace, a goroutine fetches the rest into a spool, so that
// the upstream's worker is free as well as the slot.
type download struct {
	x       *exchange
	from    *upstream
	source  io.ReadCloser
	teaches bool
	stream  *time.Timer // lets go of a response of unknown length that goes on
	slow    *time.Timer // starts the fetching

	mu       sync.Mutex
	changed  sync.Cond
	reading  bool // Read is at the source
	fetching bool // the goroutine is
	closed   bool
	ahead    spool
	recent   int64 // bytes read since goesOn last looked
	taken    int64 // of ahead
	err      error // what came after ahead
}

func (d *download) open(x *exchange, from *upstream, res *http.Response) {
	d.x, d.from, d.source, d.teaches = x, from, res.Body, res.StatusCode < http.StatusBadRequest
	d.changed.L = &d.mu
	if res.ContentLength < 0 && (x.holding.Load() || from.breaks.Load() > 0) {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stream = time.AfterFunc(x.server.config.bounds.stream, d.goesOn)
	}
}

// goesOn takes a response of unknown length for a stream. Under a limit, one that
// comes in bulk is an export, whose work still counts.
func (d *download) goesOn() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil {
		return
	}
	d.from.answered()
	if c := &d.x.server.config; c.Gate.Limit > 0 && d.recent >= chunkSize && d.x.holding.Load() {
		d.recent = 0
		d.stream.Reset(c.bounds.stream)
		return
	}
	d.x.letGo(false)
}

func (d *download) Read(p []byte) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.fetching && d.taken == d.ahead.size() {
		d.changed.Wait()
	}
	if d.taken < d.ahead.size() {
		n, err = d.ahead.readAt(p, d.taken)
		d.taken += int64(n)
		return n, err
	}
	if d.err != nil {
		return 0, d.err
	}
	d.reading = true
	n = d.readSource(p)
	d.reading = false
	switch {
	case !d.x.holding.Load():
	case d.slow == nil:
		d.slow = time.AfterFunc(grace, d.fetch)
	default:
		d.slow.Reset(grace)
	}
	return n, d.err
}

// readSource lets go of the lock while it reads, and leaves any error in d.err.
func (d *download) readSource(p []byte) int {
	d.mu.Unlock()
	n, err := d.source.Read(p)
	switch {
	case err == nil:
		d.x.heard()
	case errors.Is(err, io.EOF):
		d.from.answered()
		d.x.release(d.teaches)
	default:
		d.x.blame(d.from, err) // first, so that the next request knows
		d.x.countAsFailed(err)
		d.x.release(false)
	}
	d.mu.Lock()
	d.recent += int64(n)
	d.err = err
	return n
}

func (d *download) fetch() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reading || d.fetching || d.closed || !d.x.holding.Load() {
		return
	}
	d.fetching, d.ahead.room = true, &d.x.server.room
	d.x.permit.IgnoreLength() // the wait for the client would count as work
	chunk := getBuffer(chunkSize)
	defer putBuffer(chunk)
	for d.x.holding.Load() && !d.closed {
		n := d.readSource(chunk)
		if d.ahead.add(chunk[:n]) != nil || d.ahead.size() >= maxAhead {
			d.x.letGo(false)
		}
		d.changed.Broadcast()
	}
	d.fetching = false
	d.changed.Broadcast()
}

// Close waits for the upstream to finish, if the client left before it had.
func (d *download) Close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for d.fetching {
		d.changed.Wait()
	}
	if d.x.holding.Load() {
		chunk := getBuffer(chunkSize)
		defer putBuffer(chunk)
		for left := maxDiscard; left > 0 && d.x.holding.Load(); {
			left -= d.readSource(chunk)
		}
	}
	for _, timer := range [...]*time.Timer{d.stream, d.slow} {
		if timer != nil {
			timer.Stop()
		}
	}
	if d.err != nil && !errors.Is(d.err, io.EOF) {
		d.x.record.fault = d.err
	}
	d.err = http.ErrBodyReadAfterClose
	d.ahead.close()
	return d.source.Close()
}

// events is the body of an event stream. It would outlast any drain, and its
// client reconnects by itself, so it ends when the drain begins.
type events struct {
	io.ReadCloser
	x      *exchange
	from   *upstream
	forget func() bool
	lasted *time.Timer // takes it for an answer, unless it breaks first
}

func untilDrain(x *exchange, from *upstream, body io.ReadCloser) io.ReadCloser {
	forget := context.AfterFunc(x.server.serving, func() { x.abort(nil) })
	return events{body, x, from, forget, time.AfterFunc(x.server.config.bounds.stream, from.answered)}
}

func (e events) Read(p []byte) (int, error) {
	n, err := e.ReadCloser.Read(p)
	switch {
	case err == nil:
	case errors.Is(err, io.EOF):
		e.from.answered()
	case e.x.server.serving.Err() != nil:
		err = io.EOF
	default:
		e.x.blame(e.from, err)
	}
	return n, err
}

func (e events) Close() error {
	e.forget()
	e.lasted.Stop()
	return e.ReadCloser.Close()
}
