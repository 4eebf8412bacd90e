package wagglenats

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
)

// A link is one end of a stream of records between two nodes. All that is
// written between two flushes travels as one NATS message, a frame, unless it
// must be split to fit. The other end reads each record once and in order, or
// the link closes.
//
// A frame says how much its sender has read, and gives credit for more. So NATS
// holds a bounded amount for a node, however slowly that reads.
type link struct {
	node   *Node
	inbox  string
	sub    *nats.Subscription
	reader linkReader
	due    signal // there is something to flush

	batched atomic.Bool // the last frame that it read had several records

	// Only the subscription's goroutine uses these.
	partial bytes.Buffer // the start of a record
	records [][]byte
	sentAt  time.Duration // of the latest frame, by its sender's clock

	mu      sync.Mutex
	peer    string       // the other end's inbox
	unacked bytes.Buffer // the stream from acked on
	cuts    []uint64     // the ends of the large records that are not yet sent
	credit  uint64       // how far past acked it may send

	// Offsets in the stream that this end writes: acked <= sent <= maxRead, which is
	// the most that the other end can have read.
	acked, sent, maxRead uint64
	// Offsets in the stream that it reads.
	received, reported uint64

	silentTicks     int
	resendRequested bool // for what follows received, in this tick
	reading         bool // the reader has a frame, and may yet answer it
	closing         bool // it closes once all is answered and sent
	closed          bool
}

// A linkReader is what uses a link. It is never called under the link's lock.
type linkReader interface {
	// read is given the records of one frame, and must not keep them. The time
	// at which that was sent is by its sender's clock.
	read(records [][]byte, sentAt time.Duration)
	// closed is called once. The other end has read nothing past the offset maxRead.
	closed(maxRead uint64)
}

const (
	// A node divides nodeCredit, which is half of what NATS allows a slow consumer, among its links.
	nodeCredit, minCredit, maxCredit = 32 << 20, 256 << 10, 4 << 20

	// A frame takes at most half of the credit. So a sender that waits for credit
	// has more than this unacknowledged.
	ackEvery = minCredit / 2

	// A record above this size ends its frame, so that the next need not be split and put together again.
	largeRecord = 32 << 10

	// A buffer that has grown past this size is not kept for reuse.
	keptBuffer = 512 << 10

	// A trailer is a frameKind, the offset of the frame's data, and its sender's received, credit and clock.
	frameTrailer = 1 + 8 + 8 + 4 + 8
)

type frameKind byte

const (
	plainFrame  frameKind = iota
	resendFrame           // frames were lost, as when a NATS server dies: send them again
	closeFrame
)

// newLink returns one end of a link. The caller must start it or drop it.
func newLink(n *Node, r linkReader) (*link, error) {
	l := &link{node: n, inbox: n.conn.NewInbox(), reader: r, due: newSignal(), credit: minCredit}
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
		l.node.links.Add(1)
		defer l.node.links.Add(-1)
		// Silence is counted in ticks, so a node that was itself paused does not take others for dead.
		ticker := time.NewTicker(lease / ticksPerLease)
		defer ticker.Stop()
		for open := true; open; open = l.flush() {
			select {
			case <-l.due:
				if l.batched.Load() {
					runtime.Gosched() // the rest of the answers are about to be written
				}
			case <-ticker.C:
				l.heartbeat()
			case <-l.node.running.Done():
				l.flush()
				l.close()
			}
		}
		l.drop()
		l.reader.closed(l.maxRead)
	})
}

// write adds a record, given in two parts, and returns the offset of its end.
func (l *link) write(header, body []byte) (end uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unacked.Write(binary.AppendUvarint(l.unacked.AvailableBuffer(), uint64(len(header)+len(body))))
	l.unacked.Write(header)
	if l.unacked.Write(body); len(body) > largeRecord {
		l.cuts = append(l.cuts, l.written())
	}
	return l.written()
}

func (l *link) written() uint64 { return l.acked + uint64(l.unacked.Len()) }

// flush sends what there is credit for, and reports whether the link is open.
func (l *link) flush() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.sent < l.written() && !l.closed {
		size := min(l.written()-l.sent, l.credit/2, uint64(max(l.node.conn.MaxPayload()-frameTrailer, 1)))
		for len(l.cuts) > 0 && l.cuts[0] <= l.sent {
			l.cuts = l.cuts[1:]
		}
		if len(l.cuts) > 0 {
			size = min(size, l.cuts[0]-l.sent)
		}
		if l.sent+size > l.acked+l.credit {
			break
		}
		l.publish(plainFrame, size)
	}
	if l.closing && !l.reading && l.sent == l.written() {
		l.closeLocked()
	}
	return !l.closed
}

// publish sends the stream's next bytes. To avoid copying them, it writes the
// trailer over the bytes that follow, and restores those afterwards.
func (l *link) publish(kind frameKind, size uint64) {
	l.unacked.Grow(frameTrailer)
	frame := l.unacked.Bytes()[l.sent-l.acked:][:size]
	overwritten := [frameTrailer]byte(frame[size : size+frameTrailer])
	frame = append(frame, byte(kind))
	frame = binary.BigEndian.AppendUint64(frame, l.sent)
	frame = binary.BigEndian.AppendUint64(frame, l.received)
	frame = binary.BigEndian.AppendUint32(frame, uint32(min(max(nodeCredit/max(l.node.links.Load(), 1), minCredit), maxCredit)))
	frame = binary.BigEndian.AppendUint64(frame, uint64(l.node.now()))
	_ = l.node.conn.Publish(l.peer, frame) // a failure is one more lost frame
	copy(frame[size:], overwritten[:])
	l.sent += size
	l.maxRead, l.reported = max(l.maxRead, l.sent), l.received
}

// heartbeat sends an empty frame, whose offset also shows if the last ones were lost.
func (l *link) heartbeat() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.silentTicks++; l.silentTicks > ticksPerLease {
		l.closeLocked()
	} else if !l.closed {
		if l.resendRequested = false; l.unacked.Len() == 0 {
			recycle(&l.unacked, keptBuffer)
		}
		l.publish(plainFrame, 0)
	}
}

// finish closes the link once all that was written is sent.
func (l *link) finish() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closing = true
	l.due.notify()
}

func (l *link) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closeLocked()
}

func (l *link) closeLocked() {
	if !l.closed {
		l.closed = true
		l.publish(closeFrame, 0)
		l.due.notify()
	}
}

func (l *link) receive(m *nats.Msg) {
	data := l.accept(m.Data)
	if l.partial.Len() == 0 {
		recycle(&l.partial, maxCredit)
		l.partial.Write(data[l.deliver(data):])
	} else {
		l.partial.Write(data)
		l.partial.Next(l.deliver(l.partial.Bytes()))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reading = false; l.closing {
		l.due.notify()
	}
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
		l.batched.Store(len(l.records) > 1)
		l.reader.read(l.records, l.sentAt)
		clear(l.records)
		l.records = l.records[:0]
	}
	return used
}

// accept acts on a frame's trailer, and returns the part of its data that comes next in the stream.
func (l *link) accept(frame []byte) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.peer == "" || len(frame) < frameTrailer {
		return nil
	}
	data, trailer := frame[:len(frame)-frameTrailer], frame[len(frame)-frameTrailer:]
	offset, acked := binary.BigEndian.Uint64(trailer[1:]), binary.BigEndian.Uint64(trailer[9:])
	l.silentTicks, l.credit = 0, max(uint64(binary.BigEndian.Uint32(trailer[17:])), minCredit)
	if l.sent < l.written() {
		l.due.notify()
	}
	if acked > l.acked && acked <= l.maxRead {
		l.unacked.Next(int(acked - l.acked))
		l.acked, l.sent = acked, max(l.sent, acked)
	}
	switch frameKind(trailer[0]) {
	case closeFrame:
		l.closed, l.maxRead = true, l.acked
		l.due.notify()
		return nil
	case resendFrame:
		l.sent = l.acked
		l.due.notify()
	case plainFrame:
	}
	if offset > l.received {
		if !l.resendRequested {
			l.resendRequested = true
			l.publish(resendFrame, 0)
		}
		return nil
	}
	data = data[min(l.received-offset, uint64(len(data))):]
	if l.received += uint64(len(data)); l.received-l.reported >= ackEvery {
		l.publish(plainFrame, 0)
	}
	l.reading, l.sentAt = true, time.Duration(binary.BigEndian.Uint64(trailer[21:]))
	return data
}
