package wagglenats

import (
	"bytes"
	"context"
	"time"

	"github.com/nats-io/nats.go"
)

// A door is a host's end of one caller's link.
type session[I, O any] struct {
	host      *host[I, O]
	link      *link
	handshake handshake

	// The last terms that were read, which the next operation is likely to share.
	rawMetadata []byte
	metadata    metadata

	// Guarded by the host's lock.
	cancellable map[uint64]*request[I, O]
	isClosed    bool
}

func (h *host[I, O]) acceptLink(m *nats.Msg) {
	d := &session[I, O]{host: h, cancellable: map[uint64]*request[I, O]{}}
	if decode(cborCodec{}, m.Data, &d.handshake) != nil || d.handshake.Lease < time.Millisecond {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	old := h.sessions[d.handshake.Caller]
	if h.isStopping || old != nil && old.handshake.Number >= d.handshake.Number {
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
	h.sessions[d.handshake.Caller] = d
	d.link.start(d.handshake.Inbox, d.handshake.Lease)
	_ = m.Respond([]byte(d.link.inbox))
}

func (d *session[I, O]) read(records [][]byte, sentAt time.Duration) {
	var header header
	for _, record := range records {
		switch body := header.parse(record); header.kind {
		case run:
			header.countFrom(sentAt)
			d.admit(&header, body)
		case cancelled:
			d.cancel(header.id, context.Canceled)
		case expired:
			d.cancel(header.id, context.DeadlineExceeded)
		default:
			d.link.close()
			return
		}
	}
}

func (d *session[I, O]) cancel(id uint64, why error) {
	d.host.mu.Lock()
	defer d.host.mu.Unlock()
	if g := d.cancellable[id]; g != nil {
		g.callerCtx.cancel(why)
	}
}

// closed cancels the work of a caller that is gone, but for what runs regardless.
func (d *session[I, O]) closed(uint64) {
	h := d.host
	h.mu.Lock()
	defer h.mu.Unlock()
	d.isClosed = true
	for _, g := range d.cancellable {
		g.callerCtx.cancel(context.Canceled)
	}
	if h.sessions[d.handshake.Caller] == d {
		delete(h.sessions, d.handshake.Caller)
	}
	h.idle.notify()
}

func (d *session[I, O]) admit(header *header, body []byte) {
	h := d.host
	g, _ := h.pool.Get().(*request[I, O])
	if g == nil {
		g = new(request[I, O])
	}
	g.session, g.id, g.key = d, header.id, header.key
	g.stay.Guest, g.stay.IsSend, g.stay.Partition = g, header.flags&isSend != 0, -1
	g.stay.IsEcho = d.handshake.Node == h.node.id
	err := d.readMetadata(header.metadata)
	if g.waiters = d.metadata.Waiters; err == nil {
		err = decode(h.node.config.Codec, body, &g.in)
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	if d.isClosed {
		return
	}
	h.requests++
	switch {
	case !h.accepts(g, header):
		g.answerLocked(refused, nil)
		return
	case err != nil:
		g.answerLocked(failed, encodeError(h.named(err)))
		return
	}
	if g.setContext(header, &d.metadata); g.callerCtx != nil {
		d.cancellable[g.id] = g
	}
	if t := g.ownership; t != nil && !t.built {
		t.pending = append(t.pending, g)
	} else {
		h.start(g)
	}
}

func (d *session[I, O]) readMetadata(raw []byte) (err error) {
	if bytes.Equal(raw, d.rawMetadata) {
		return nil
	}
	if d.rawMetadata, d.metadata = nil, (metadata{}); len(raw) > 0 {
		if err = decode(cborCodec{}, raw, &d.metadata); err == nil {
			d.rawMetadata = bytes.Clone(raw)
		} else {
			d.metadata = metadata{}
		}
	}
	return err
}
