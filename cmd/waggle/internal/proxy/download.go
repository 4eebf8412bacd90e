package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/spool"
)

var errDraining = errors.New("the proxy is stopping")

// A download is a response's body. The slot is freed when the upstream ends it,
// whatever the client does.
//
// A client that keeps up reads straight from the upstream. Once it has kept one
// chunk waiting for a grace, a goroutine fetches the rest into a spool, so that
// the upstream's worker is free as well as the slot.
type download struct {
	x         *exchange
	from      *upstream
	res       *http.Response
	recovered *time.Timer // counts a stream that lasts as an answer
	slow      *time.Timer // starts the fetching

	mu       sync.Mutex
	changed  sync.Cond
	reading  bool // Read is waiting on the upstream
	fetching bool // the goroutine is running
	full     bool // it stopped for want of space
	closed   bool
	topUp    bool // the first Read may wait for a second piece
	ahead    spool.Spool
	taken    int64 // bytes of ahead that the client has had
	err      error // what came after ahead
}

func (d *download) open(x *exchange, from *upstream, res *http.Response) {
	d.x, d.from, d.res, d.ahead.Quota = x, from, res, &x.server.quota
	d.changed.L = &d.mu
	d.topUp = res.ContentLength > 0 && x.upstreamConn != nil && !x.record.stream
	if res.ContentLength < 0 && x.server.upstreams.isFailing(from) {
		d.recovered = time.AfterFunc(x.server.bounds.stream, func() { x.answered(from) })
	}
}

func (d *download) Read(p []byte) (n int, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.fetching && d.taken == d.ahead.Size() {
		d.changed.Wait()
	}
	if d.taken < d.ahead.Size() {
		n, err = d.ahead.ReadPart(p, d.taken)
		d.taken += int64(n)
		return n, err
	}
	if d.err != nil {
		return 0, d.err
	}
	if d.full {
		d.ahead.Reset()
		d.full, d.taken = false, 0
		d.x.resetTimeout()
	}
	d.reading = true
	n = d.readUpstream(p)
	// The first read stops at the end of the Transport's small buffer, and need not be sent by itself.
	if d.topUp && d.err == nil && buffered < n && n < len(p) {
		n += d.readUpstream(p[n:])
	}
	d.reading, d.topUp = false, false
	switch {
	case !d.x.slot.Held():
	case d.slow == nil:
		d.slow = time.AfterFunc(grace, d.fetch)
	default:
		d.slow.Reset(grace)
	}
	return n, d.err
}

// readUpstream releases the lock while it reads, and leaves any error in d.err.
func (d *download) readUpstream(p []byte) int {
	x, delayed := d.x, d.fetching
	d.mu.Unlock()
	n, err := d.res.Body.Read(p)
	x.slot.Sent(n)
	switch {
	case errors.Is(err, io.EOF):
		x.answered(d.from)
		x.worked.Store(d.res.StatusCode < http.StatusBadRequest && !delayed && httpwork.GRPCError(d.res.Header) == nil)
		if x.grpc {
			x.finishCall(d.res)
		} else {
			x.slot.Finish(nil)
		}
	case err != nil:
		x.blame(d.from, err) // first, so that the next request knows
		x.failSlot(err)
	case x.grpc: // a unary call sends its message when its work is done
		if x.slot.Held() {
			x.worked.Store(true)
			x.followClient()
		}
		x.slot.Answered()
	default:
		x.resetTimeout()
	}
	d.mu.Lock()
	d.err = err
	return n
}

func (d *download) fetch() {
	x := d.x
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reading || d.fetching || d.full || d.closed || !x.slot.Held() {
		return
	}
	d.fetching = true
	x.slot.IgnoreLength() // the wait for the client would count as work
	chunk := getBuffer(chunkSize)
	defer putBuffer(chunk)
	for x.slot.Held() && !d.closed && !d.full {
		n := d.readUpstream(chunk)
		d.full = !x.server.hold(&d.ahead, chunk[:n]) || d.ahead.Size() >= spool.MaxAhead
		d.changed.Broadcast()
	}
	// The upstream has not finished, so under a limit the request keeps its slot.
	if d.full && x.slot.Limited() {
		x.stopTimeout()
	} else if d.full {
		x.detach()
	}
	d.fetching = false
	d.changed.Broadcast()
}

// Close waits for the upstream to finish, if the client left before it had.
func (d *download) Close() error {
	x := d.x
	d.mu.Lock()
	defer d.mu.Unlock()
	d.closed = true
	for d.fetching {
		d.changed.Wait()
	}
	if x.slot.Held() {
		x.resetTimeout()
		chunk := getBuffer(chunkSize)
		defer putBuffer(chunk)
		for left := spool.MaxDiscard; left > 0 && x.slot.Held(); {
			left -= d.readUpstream(chunk)
		}
	}
	for _, timer := range [...]*time.Timer{d.recovered, d.slow} {
		if timer != nil {
			timer.Stop()
		}
	}
	if d.err != nil && !errors.Is(d.err, io.EOF) {
		x.record.fault = d.err
	}
	d.err = http.ErrBodyReadAfterClose
	d.ahead.Close()
	return d.res.Body.Close()
}

// abortAtDrain is for the event stream of a GET. It would outlast any drain, and
// its client reconnects by itself. Call the result when the stream has ended.
func (x *exchange) abortAtDrain() (stop func() bool) {
	return context.AfterFunc(x.server.serving, func() { x.cancel(errDraining) })
}
