package wagglecaddy

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
)

const (
	// window is how far the upstream may get ahead of a client that keeps up.
	window = spool.Memory / 2
	// buffered is how much of a response net/http would itself keep until a flush.
	buffered = 2048
)

// A download is a response's body on its way to the client.
//
// reverse_proxy reads the upstream and writes in one goroutine, and any write to the
// client may block. So while the slot is held, writes go to a spool and a sender empties
// that. Most responses end before the sender starts, and are sent once the slot is free.
// Without a slot, writes go straight to the client.
type download struct {
	backend *backend
	slot    *slot.Slot
	client  http.ResponseWriter

	mu       sync.Mutex
	changed  sync.Cond
	ahead    spool.Spool
	taken    int64         // bytes of ahead that the client has had
	flushDue bool          // once it has had them all
	starter  *time.Timer   // of the sender
	starting time.Duration // what that is set to, or zero
	header   http.Header   // see standIn
	closed   bool          // nothing more will be written
	sending  bool          // some goroutine is using the client
	slow     bool          // the client has failed to keep up
	err      error         // why the client takes no more
	dropped  int           // bytes since then
	broken   bool          // err is a fault on this side, which the server should log
}

func (d *download) open(b *backend, s *slot.Slot, client http.ResponseWriter) {
	d.backend, d.slot, d.client, d.changed.L = b, s, client, &d.mu
	d.ahead.Quota, d.ahead.Recycle = quota, true
}

func (d *download) write(p []byte) (int, error) {
	if !d.slot.Held() {
		if err := d.wait(); err != nil {
			return 0, err
		}
		return d.client.Write(p)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.slow && d.ahead.Size() >= window {
		d.catchUp()
	}
	if d.err != nil {
		return d.drop(p)
	}
	if d.backend.hold(&d.ahead, p) && d.ahead.Size() < spool.MaxAhead {
		if d.ahead.Size() > buffered {
			d.startIn(grace)
		}
		return len(p), nil
	}
	// There is no more space. The upstream has not finished, so under a limit it keeps its slot.
	if d.slot.IgnoreLength(); !d.slot.Limited() {
		d.slot.Detach()
	}
	d.empty()
	return len(p), nil
}

// catchUp gives the client a grace to take what is ahead, so that a fast one needs no file.
func (d *download) catchUp() {
	d.copyHeader()
	go d.send()
	late := false
	defer time.AfterFunc(grace, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		late = true
		d.changed.Broadcast()
	}).Stop()
	for d.ahead.Size() > 0 && !late {
		d.changed.Wait()
	}
	if d.slow = d.ahead.Size() > 0; d.slow {
		d.slot.IgnoreLength() // the grace would count as work
	}
}

// drop lets the upstream finish a response whose client has left.
func (d *download) drop(p []byte) (int, error) {
	if d.dropped += len(p); d.dropped > spool.MaxDiscard {
		d.slot.Detach()
		return 0, d.err
	}
	return len(p), nil
}

func (d *download) flush() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.flushDue = true; d.slot.Held() {
		d.startIn(slot.Grace)
		return nil
	}
	d.empty()
	return d.err
}

// wait returns once the client has had all that was written. The caller may then use the client.
func (d *download) wait() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.empty()
	return d.err
}

// close aborts a response that is not whole, so that it does not pass for one that is.
func (d *download) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed = true; d.starter != nil {
		d.starter.Stop()
	}
	d.empty()
	switch d.ahead.Close(); {
	case d.broken:
		panic(d.err)
	case d.err != nil && !errors.Is(d.err, http.ErrBodyNotAllowed):
		panic(http.ErrAbortHandler)
	}
}

func (d *download) startIn(wait time.Duration) {
	switch {
	case d.sending || 0 < d.starting && d.starting <= wait:
		return
	case d.starter == nil:
		d.copyHeader()
		d.starter = time.AfterFunc(wait, d.send)
	default:
		d.starter.Reset(wait)
	}
	d.starting = wait
}

// standIn returns the header to use once there is a sender, and until then nil. Earlier
// middleware, such as encode, may read and change the client's own at any write.
func (d *download) standIn() http.Header {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.header
}

func (d *download) copyHeader() {
	if d.header == nil {
		d.header = d.client.Header().Clone()
	}
}

// send is the sender.
func (d *download) send() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.starting = 0; !d.sending {
		d.empty()
	}
}

// empty sends what is ahead, or waits while another goroutine does.
func (d *download) empty() {
	for d.sending {
		d.changed.Wait()
	}
	if d.ahead.Size() == 0 && !d.flushDue {
		return
	}
	d.sending = true
	chunk := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(chunk)
	for d.err == nil && (d.taken < d.ahead.Size() || d.flushDue) {
		d.sendNext(chunk[:])
	}
	d.ahead.Reset()
	d.taken, d.flushDue, d.sending = 0, false, false
	d.changed.Broadcast()
}

func (d *download) sendNext(chunk []byte) {
	if d.taken == d.ahead.Size() {
		d.flushDue = false
		d.unlocked(func() error {
			if err := http.NewResponseController(d.client).Flush(); !errors.Is(err, http.ErrNotSupported) {
				return err
			}
			return nil
		})
		return
	}
	part, err := d.nextPart(chunk)
	if err != nil {
		d.err, d.broken = fmt.Errorf("waggle: reading back a response: %w", err), true
		return
	}
	d.taken += int64(len(part))
	d.unlocked(func() error {
		_, err := d.client.Write(part)
		return err
	})
}

// nextPart makes a copy, unless no write can move the spool's memory.
func (d *download) nextPart(chunk []byte) ([]byte, error) {
	if start := d.ahead.Start(); d.closed && d.taken < int64(len(start)) {
		return start[d.taken:], nil
	}
	n, err := d.ahead.ReadPart(chunk, d.taken)
	return chunk[:n], err
}

// unlocked uses the client. A panic of earlier middleware is kept for the
// request's own goroutine, since in the sender's it would end the process.
func (d *download) unlocked(use func() error) {
	var err error
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		switch fault := recover().(type) {
		case nil:
			d.err = err
		case error:
			d.err, d.broken = fault, true
		default:
			d.err, d.broken = fmt.Errorf("%v", fault), true
		}
	}()
	err = use()
}
