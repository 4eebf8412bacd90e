package wagglenats

import (
	"cmp"
	"encoding/binary"
	"time"

	"go.opentelemetry.io/otel/propagation"

	"github.com/waggle/waggle"
)

// A handshake opens a link, and the answer to it is the host's inbox.
type handshake struct {
	Node   string
	Caller string // a node may have several for one stage
	Number uint64 // a caller's later link replaces its earlier one
	Inbox  string
	Lease  time.Duration
}

// A header starts each record on a link. The value or the error follows it.
type header struct {
	kind  recordKind
	flags flags
	id    uint64 // of the operation, at its caller

	// Only for kind run.
	partition int
	key       uint64        // its hash
	token     uint64        // of the ownership that the caller means
	deadline  time.Duration // by the caller's clock, until countFrom
	target    time.Duration // the same, or zero for none
	metadata  []byte        // encoded, and empty for none
}

type recordKind byte

const (
	run recordKind = iota + 1 // from a caller
	cancelled
	expired
	done // from a host
	failed
	refused // it did not run, and another node should have it
)

type flags byte

const (
	isSend flags = 1 << iota
	isCancellable
	isReentrant // an operation of the same stage waits for it
	hasDeadline
	runsRegardless // its caller cannot cancel it
	isDraining     // its caller is closing
	continuesWork  // it is part of work that has begun, and must not be shed
)

// metadata is the part of a header that is often empty, or the same for many operations in a row.
type metadata struct {
	Work    waggle.Work            `cbor:",omitzero"`
	Waiters []waiter               `cbor:",omitempty"` // the outermost first
	Values  propagation.MapCarrier `cbor:",omitempty"`
}

// countFrom turns the times into what remained when their frame was sent. So clocks
// need not agree, and a wait for credit or for a connection is taken off.
func (h *header) countFrom(sentAt time.Duration) {
	if h.deadline -= sentAt; h.target != 0 {
		h.target = cmp.Or(h.target-sentAt, -1)
	}
}

func (h *header) append(b []byte) []byte {
	b = binary.AppendUvarint(append(b, byte(h.kind)), h.id)
	if h.kind != run {
		return b
	}
	for _, v := range [...]int64{int64(h.flags), int64(h.partition), int64(h.key), int64(h.token), int64(h.deadline), int64(h.target), int64(len(h.metadata))} {
		b = binary.AppendVarint(b, v)
	}
	return append(b, h.metadata...)
}

// parse returns the rest of the record. A malformed one gets no kind.
func (h *header) parse(b []byte) (body []byte) {
	*h = header{}
	if len(b) == 0 {
		return nil
	}
	id, n := binary.Uvarint(b[1:])
	if n <= 0 {
		return nil
	}
	kind, b := recordKind(b[0]), b[1+n:]
	if kind != run {
		h.kind, h.id = kind, id
		return b
	}
	var v [7]int64
	for i := range v {
		if v[i], n = binary.Varint(b); n <= 0 {
			return nil
		}
		b = b[n:]
	}
	if v[6] < 0 || v[6] > int64(len(b)) {
		return nil
	}
	*h = header{run, flags(v[0]), id, int(v[1]), uint64(v[2]), uint64(v[3]), time.Duration(v[4]), time.Duration(v[5]), b[:v[6]]}
	return b[v[6]:]
}
