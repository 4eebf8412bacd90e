package wagglenats

import (
	"bytes"
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// A door is a host's end of one caller's link.
type door[I, O any] struct {
	host     *host[I, O]
	link     *link
	greeting greeting

	// The last terms that were read, which the next operation is likely to share.
	rawTerms []byte
	terms    terms

	// Guarded by the host's lock.
	cancellable map[uint64]*guest[I, O]
	isClosed    bool
}

func (h *host[I, O]) greet(m *nats.Msg) {
	d := &door[I, O]{host: h, cancellable: map[uint64]*guest[I, O]{}}
	if decode(cborCodec{}, m.Data, &d.greeting) != nil || d.greeting.Lease < time.Millisecond {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.doors[d.greeting.Caller]
	if h.isShut || old != nil && old.greeting.Number >= d.greeting.Number {
		return
	}
	var err error
	if d.link, err = newLink(h.node, d); err != nil {
		return
	}
	if old != nil {
		old.isClosed = true // or its late operations could pass the new link's
		old.link.close()
	}
	h.doors[d.greeting.Caller] = d
	d.link.start(d.greeting.Inbox, d.greeting.Lease)
	_ = m.Respond([]byte(d.link.inbox))
}

func (d *door[I, O]) read(records [][]byte, sentAt time.Duration) {
	var head head
	for _, record := range records {
		switch body := head.parse(record); head.kind {
		case run:
			head.countFrom(sentAt)
			d.admit(&head, body)
		case cancelled:
			d.cancel(head.id, context.Canceled)
		case expired:
			d.cancel(head.id, context.DeadlineExceeded)
		default:
			d.link.close()
			return
		}
	}
}

func (d *door[I, O]) cancel(id uint64, why error) {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	if g := d.cancellable[id]; g != nil {
		g.asked.cancel(why)
	}
}

// closed cancels the work of a caller that is gone, but for what runs regardless.
func (d *door[I, O]) closed(uint64) {
	h := d.host
	h.mu.Lock()
	defer h.mu.Unlock()
	d.isClosed = true
	for _, g := range d.cancellable {
		g.asked.cancel(context.Canceled)
	}
	if h.doors[d.greeting.Caller] == d {
		delete(h.doors, d.greeting.Caller)
	}
	h.idle.ring()
}

func (d *door[I, O]) admit(head *head, body []byte) {
	h := d.host
	g, _ := h.spare.Get().(*guest[I, O])
	if g == nil {
		g = new(guest[I, O])
	}
	g.door, g.id, g.key = d, head.id, head.key
	g.stay.Guest, g.stay.IsSend, g.stay.Partition = g, head.flags&isSend != 0, -1
	g.stay.IsEcho = d.greeting.Node == h.node.id
	err := d.readTerms(head.terms)
	if g.waiters = d.terms.Waiters; err == nil {
		err = decode(h.node.config.Codec, body, &g.in)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if d.isClosed {
		return
	}
	h.guests++
	switch {
	case !h.takes(g, head):
		g.answerLocked(refused, nil)
		return
	case err != nil:
		g.answerLocked(failed, encodeError(h.named(err)))
		return
	}
	if g.setContext(head, &d.terms); g.asked != nil {
		d.cancellable[g.id] = g
	}
	if t := g.tenure; t != nil && !t.built {
		t.early = append(t.early, g)
	} else {
		h.start(g)
	}
}

func (d *door[I, O]) readTerms(raw []byte) (err error) {
	if bytes.Equal(raw, d.rawTerms) {
		return nil
	}
	if d.rawTerms, d.terms = nil, (terms{}); len(raw) > 0 {
		if err = decode(cborCodec{}, raw, &d.terms); err == nil {
			d.rawTerms = bytes.Clone(raw)
		} else {
			d.terms = terms{}
		}
	}
	return err
}
