package wagglenats

import (
	"bytes"
	"context"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle"
)

// A session is a host's end of one caller's link.
type session[I, O any] struct {
	host      *host[I, O]
	link      *link
	handshake handshake

	// The last metadata that was read, which the next operation is likely to share.
	rawMetadata []byte
	metadata    metadata

	// Guarded by the host's lock.
	cancellable map[uint64]*request[I, O] // those with a context of their own
	isClosed    bool
}

func (h *host[I, O]) openSession(m *nats.Msg) {
	s := &session[I, O]{host: h, cancellable: map[uint64]*request[I, O]{}}
	if decode(cborCodec{}, m.Data, &s.handshake) != nil || s.handshake.Lease < time.Millisecond {
		return
	}
	h.mu.Lock()
	defer h.unlock()
	old := h.sessions[s.handshake.Caller]
	if h.isStopping || old != nil && old.handshake.Number >= s.handshake.Number {
		return
	}
	var err error
	if s.link, err = newLink(h.node, s); err != nil {
		return
	}
	if old != nil {
		old.isClosed = true // or its late operations could pass the new link's
		old.link.close()
	}
	h.sessions[s.handshake.Caller] = s
	s.link.start(s.handshake.Inbox, s.handshake.Lease)
	_ = m.Respond([]byte(s.link.inbox))
}

// read implements [linkReader].
func (s *session[I, O]) read(records [][]byte, sentAt time.Duration) {
	defer s.host.startReady()
	var hdr header
	for _, record := range records {
		switch body := hdr.parse(record); hdr.kind {
		case run:
			hdr.countFrom(sentAt)
			s.admit(&hdr, body)
		case cancelled:
			s.cancel(hdr.id, context.Canceled)
		case expired:
			s.cancel(hdr.id, context.DeadlineExceeded)
		default:
			s.link.close()
			return
		}
	}
}

func (s *session[I, O]) cancel(id uint64, cause error) {
	s.host.mu.Lock()
	defer s.host.unlock()
	if r := s.cancellable[id]; r != nil && !r.regardless {
		s.host.cancelAfterUnlock(r.own, cause)
	}
}

// closed cancels the work of a caller that is gone, except what runs regardless.
func (s *session[I, O]) closed(uint64) {
	h := s.host
	h.mu.Lock()
	defer h.unlock()
	s.isClosed = true
	for _, r := range s.cancellable {
		if !r.regardless {
			h.cancelAfterUnlock(r.own, context.Canceled)
		}
	}
	if h.sessions[s.handshake.Caller] == s {
		delete(h.sessions, s.handshake.Caller)
	}
	h.idle.notify()
}

// admit answers an operation that cannot run here, and queues any other.
func (s *session[I, O]) admit(hdr *header, body []byte) {
	h := s.host
	r, _ := h.pool.Get().(*request[I, O])
	if r == nil {
		r = new(request[I, O])
	}
	r.session, r.id, r.key, r.regardless = s, hdr.id, hdr.key, hdr.flags&runsRegardless != 0
	r.inbound.Responder, r.inbound.Partition, r.inbound.IsEcho = r, -1, s.handshake.Node == h.node.id
	r.inbound.IsSend, r.inbound.Continues = hdr.flags&isSend != 0, hdr.flags&continuesWork != 0
	err := s.readMetadata(hdr.metadata)
	if r.waiters = s.metadata.Waiters; err == nil {
		err = decode(h.node.config.Codec, body, &r.in)
	}
	var failure []byte
	if err != nil {
		failure = encodeError(inStage(h.name, err))
	}
	values := s.values(hdr)

	h.mu.Lock()
	defer h.unlock()
	if s.isClosed {
		return
	}
	h.requests++
	switch {
	case !h.accepts(r, hdr):
		r.answerLocked(refused, nil)
		return
	case err != nil:
		r.answerLocked(failed, failure)
		return
	}
	r.setContext(values, hdr)
	if o := r.ownership; o != nil && !o.built {
		o.pending = append(o.pending, r)
	} else {
		h.makeReady(r)
	}
}

func (s *session[I, O]) readMetadata(raw []byte) (err error) {
	if bytes.Equal(raw, s.rawMetadata) {
		return nil
	}
	if s.rawMetadata, s.metadata = nil, (metadata{}); len(raw) > 0 {
		if err = decode(cborCodec{}, raw, &s.metadata); err == nil {
			s.rawMetadata = bytes.Clone(raw)
		} else {
			s.metadata = metadata{}
		}
	}
	return err
}

// values returns a context with the operation's labels and propagated values, or nil if it needs none.
func (s *session[I, O]) values(hdr *header) context.Context {
	work := s.metadata.Work
	work.Within = hdr.target
	// The runtime tells nested operations apart by their contexts, so each needs its own.
	if work == (waggle.Work{}) && len(s.metadata.Values) == 0 && len(s.metadata.Waiters) == 0 {
		return nil
	}
	return waggle.With(s.host.node.config.Propagator.Extract(context.Background(), s.metadata.Values), work)
}
