package wagglecaddy

import (
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/spool"
)

// window is how far the upstream may get ahead of a client that keeps up.
const window = spool.Memory / 2

// A download is a response's body on its way to the client.
//
// reverse_proxy reads the upstream and writes in one goroutine, and any write to the
// client may block. So while the slot is held, writes go to a spool and a sender empties
// that. Most responses end before the sender starts, and are sent once the slot is free.
// Without a slot, writes go straight to the client.
type download struct {
	slot   *slot.Slot
	client http.ResponseWriter

	mu       sync.Mutex
	changed  sync.Cond
	ahead    spool.Spool
	taken    int64       // bytes of ahead that the client has had
	flushDue bool        // once it has had them all
	starter  *time.Timer // of the sender
	starting bool        // that is set
	sending  bool        // some goroutine is using the client
	slow     bool        // the client has failed to keep up
	err      error       // why the client takes no more
	dropped  int         // bytes since then
	broken   bool        // err is a fault on this side, for which the response is aborted
}

func (d *download) open(s *slot.Slot, client http.ResponseWriter) {
	d.slot, d.client, d.ahead.Quota, d.changed.L = s, client, quota, &d.mu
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
	if d.ahead.Add(p) == nil && d.ahead.Size() < spool.MaxAhead {
		d.startSoon()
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
		d.startSoon()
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
	if d.starter != nil {
		d.starter.Stop()
	}
	d.empty()
	if d.ahead.Close(); d.broken {
		panic(d.err)
	}
}

func (d *download) startSoon() {
	switch {
	case d.sending || d.starting:
		return
	case d.starter == nil:
		d.starter = time.AfterFunc(slot.Grace, d.send)
	default:
		d.starter.Reset(slot.Grace)
	}
	d.starting = true
}

// send is the sender.
func (d *download) send() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.starting = false; !d.sending {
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
		d.unlocked(http.NewResponseController(d.client).Flush)
		return
	}
	n, err := d.ahead.ReadPart(chunk, d.taken)
	if err != nil {
		d.err, d.broken = fmt.Errorf("waggle: reading back a response: %w", err), true
		return
	}
	d.taken += int64(n)
	d.unlocked(func() error {
		_, err := d.client.Write(chunk[:n])
		return err
	})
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
