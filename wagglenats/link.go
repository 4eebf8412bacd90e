package wagglenats

import (
	"bytes"
	"encoding/binary"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A link is one end of a stream of records between two nodes. All that is
// written between two flushes travels as one NATS message, a frame, unless it
// must be split to fit. The other end reads each record once and in order, or
// the link closes.
//
// A frame says how much its sender has read, which gives credit for more. So
// NATS never holds more than linkCredit of a link, however slow its reader is.
type link struct {
	node   *Node
	inbox  string
	sub    *nats.Subscription
	reader linkReader
	due    bell // there is something to flush

	// The subscription's own.
	partial bytes.Buffer // the start of a record
	records [][]byte

	mu      sync.Mutex
	peer    string       // the other end's inbox
	unacked bytes.Buffer // the stream from acked on
	frame   []byte

	// Offsets in the stream that this end writes: acked <= sent <= mayHave.
	acked, sent, mayHave uint64
	// Offsets in the stream that it reads.
	received, reported uint64

	silentTicks int
	askedAgain  bool // for what follows received, in this tick
	closing     bool // it closes once all is sent
	closed      bool
}

// A linkReader is what uses a link. It is never called under the link's lock.
type linkReader interface {
	// read is given the records of one frame, and must not keep them.
	read(records [][]byte)
	// closed is called once. The other end has read nothing past the offset mayHave.
	closed(mayHave uint64)
}

const (
	linkCredit = 512 << 10
	maxFrame   = linkCredit / 2
	// A header is a frameKind, the offset of the frame's data, and its sender's received.
	frameHeader = 1 + 8 + 8
)

type frameKind byte

const (
	plainFrame frameKind = iota
	againFrame           // frames were lost, as when a NATS server dies: send them again
	lastFrame
)

// newLink returns an end that must be started, or dropped.
func newLink(n *Node, r linkReader) (*link, error) {
	l := &link{node: n, inbox: n.conn.NewInbox(), reader: r, due: newBell()}
	var err error
	l.sub, err = n.conn.Subscribe(l.inbox, l.receive)
	if err == nil {
		err = l.sub.SetPendingLimits(-1, -1) // the credit is the limit
	}
	return l, err
}

func (l *link) drop() { _ = l.sub.Unsubscribe() }

// start keeps the link alive until one end closes it, or is silent for a lease.
func (l *link) start(peer string, lease time.Duration) {
	l.mu.Lock()
	l.peer = peer
	l.mu.Unlock()
	l.node.spawn(func() {
		// Silence is counted in ticks, so a node that was itself paused blames no other.
		ticker := time.NewTicker(lease / ticksPerLease)
		defer ticker.Stop()
		for open := true; open; open = l.flush() {
			select {
			case <-l.due:
			case <-ticker.C:
				l.beat()
			case <-l.node.life.Done():
				l.flush()
				l.close()
			}
		}
		l.drop()
		l.reader.closed(l.mayHave)
	})
}

// write adds a record, given in two parts, and returns the offset of its end.
func (l *link) write(head, body []byte) (end uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unacked.Write(binary.AppendUvarint(l.unacked.AvailableBuffer(), uint64(len(head)+len(body))))
	l.unacked.Write(head)
	l.unacked.Write(body)
	return l.written()
}

func (l *link) written() uint64 { return l.acked + uint64(l.unacked.Len()) }

// flush sends what there is credit for, and reports whether the link is open.
func (l *link) flush() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for until := min(l.written(), l.acked+linkCredit); l.sent < until && !l.closed; {
		size := min(until-l.sent, maxFrame, uint64(max(l.node.conn.MaxPayload()-frameHeader, 1)))
		l.publish(plainFrame, l.unacked.Bytes()[l.sent-l.acked:][:size])
	}
	if l.closing && l.sent == l.written() {
		l.closeLocked()
	}
	return !l.closed
}

func (l *link) publish(kind frameKind, data []byte) {
	frame := append(l.frame[:0], byte(kind))
	frame = binary.BigEndian.AppendUint64(frame, l.sent)
	frame = binary.BigEndian.AppendUint64(frame, l.received)
	l.frame = append(frame, data...)
	_ = l.node.conn.Publish(l.peer, l.frame) // a failure is one more lost frame
	l.sent += uint64(len(data))
	l.mayHave, l.reported = max(l.mayHave, l.sent), l.received
}

// beat sends an empty frame, whose offset also shows if the last ones were lost.
func (l *link) beat() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silentTicks++; l.silentTicks > ticksPerLease {
		l.closeLocked()
	} else if !l.closed {
		if l.askedAgain = false; l.unacked.Len() == 0 {
			recycle(&l.unacked, linkCredit)
		}
		l.publish(plainFrame, nil)
	}
}

// finish closes the link once all that was written is sent.
func (l *link) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	l.due.ring()
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeLocked()
}

func (l *link) closeLocked() {
	if !l.closed {
		l.closed = true
		l.publish(lastFrame, nil)
		l.due.ring()
	}
}

func (l *link) receive(m *nats.Msg) {
	data := l.accept(m.Data)
	if l.partial.Len() == 0 {
		recycle(&l.partial, 4*linkCredit)
		l.partial.Write(data[l.deliver(data):])
		return
	}
	l.partial.Write(data)
	l.partial.Next(l.deliver(l.partial.Bytes()))
}

// deliver reads the whole records in data, and returns how many bytes they take.
func (l *link) deliver(data []byte) (used int) {
	for {
		size, n := binary.Uvarint(data[used:])
		if n < 0 || size > 2*maxValue {
			l.close()
		}
		if n <= 0 || size > uint64(len(data)-used-n) {
			break
		}
		start := used + n
		used = start + int(size)
		l.records = append(l.records, data[start:used:used])
	}
	if len(l.records) > 0 {
		l.reader.read(l.records)
		clear(l.records)
		l.records = l.records[:0]
	}
	return used
}

// accept acts on a frame's header, and returns the part of its data that comes next in the stream.
func (l *link) accept(frame []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.peer == "" || len(frame) < frameHeader {
		return nil
	}
	kind, data := frameKind(frame[0]), frame[frameHeader:]
	offset, acked := binary.BigEndian.Uint64(frame[1:]), binary.BigEndian.Uint64(frame[9:])
	l.silentTicks = 0
	if acked > l.acked && acked <= l.mayHave {
		if l.sent == l.acked+linkCredit {
			l.due.ring()
		}
		l.unacked.Next(int(acked - l.acked))
		l.acked, l.sent = acked, max(l.sent, acked)
	}
	switch kind {
	case lastFrame:
		l.closed, l.mayHave = true, l.acked
		l.due.ring()
		return nil
	case againFrame:
		l.sent = l.acked
		l.due.ring()
	case plainFrame:
	}
	if offset > l.received {
		if !l.askedAgain {
			l.askedAgain = true
			l.publish(againFrame, nil)
		}
		return nil
	}
	data = data[min(l.received-offset, uint64(len(data))):]
	if l.received += uint64(len(data)); l.received-l.reported >= linkCredit/4 {
		l.publish(plainFrame, nil)
	}
	return data
}
