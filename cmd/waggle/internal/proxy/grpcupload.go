package proxy

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/spool"
)

// A grpcUpload is the body of a gRPC call, which may never end.
//
// A unary call looks like a stream until its request ends, and its work starts with
// its first message. So that message is taken in before the call queues, and reaches
// the upstream only while the call has a slot. A call whose client sends nothing is
// opened all the same, because the server may be the first to speak.
type grpcUpload struct {
	clientFault
	x        *exchange
	pieces   chan piece
	answered atomic.Bool  // the upstream has taken the call, so it will not be sent again
	dropped  atomic.Int64 // bytes that came before those in spool; written under mu

	mu       sync.Mutex // a reader holds it for a whole Read
	spool    spool.Spool
	full     bool  // spool takes no more
	messages int   // that have come whole
	end      error // io.EOF, or why no more will come
}

// A piece is a part of one message, or the end of the body.
type piece struct {
	data        []byte
	endsMessage bool
	err         error
}

const (
	grpcPrefix = 5 // bytes before each message: a flag, and its length
	// maxReplay is how much of a stream is kept, in case the upstream turns it away.
	maxReplay = spool.Memory / 2
)

// readPieces runs in its own goroutine, since a read from the client cannot be
// given up without ending the call.
func (g *grpcUpload) readPieces(body io.Reader) {
	for left := int64(0); ; {
		var p piece
		if left == 0 {
			var prefix [grpcPrefix]byte
			n, err := io.ReadFull(body, prefix[:])
			p.data, p.err, left = prefix[:n], err, int64(binary.BigEndian.Uint32(prefix[1:]))
		}
		if start := len(p.data); p.err == nil {
			p.data = append(p.data, make([]byte, min(left, chunkSize))...)
			n, err := io.ReadFull(body, p.data[start:])
			left -= int64(n)
			p.data, p.err, p.endsMessage = p.data[:start+n], err, left == 0
		}
		if errors.Is(p.err, io.ErrUnexpectedEOF) {
			p.err = io.EOF // half a message is for the upstream to refuse
		}
		select {
		case g.pieces <- p:
		case <-g.x.call.Done():
			return
		}
		if p.err != nil {
			return
		}
	}
}

// next adds one piece to the spool. It returns os.ErrDeadlineExceeded if timeout fires first.
func (g *grpcUpload) next(timeout <-chan time.Time, closed <-chan struct{}) error {
	select {
	case p := <-g.pieces:
		g.full = !g.x.server.hold(&g.spool, p.data) || g.spool.Size() > g.x.settings.MaxBody
		if g.end = p.err; p.endsMessage {
			g.messages++
		}
		return nil
	case <-timeout:
		return os.ErrDeadlineExceeded
	case <-closed:
		return http.ErrBodyReadAfterClose
	}
}

// nextOfFirst is next for the rest of the first message, on which the client must not stall.
func (g *grpcUpload) nextOfFirst(closed <-chan struct{}) error {
	err := g.next(time.After(g.x.server.bounds.stall), closed)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		g.end, err = err, nil
	}
	return err
}

func (g *grpcUpload) wantsMore() bool  { return g.end == nil && !g.full }
func (g *grpcUpload) nothingYet() bool { return g.end == nil && g.dropped.Load()+g.spool.Size() == 0 }

// broken returns the client's error, if the body ended with one.
func (g *grpcUpload) broken() error {
	if errors.Is(g.end, io.EOF) {
		return nil
	}
	return g.end
}

// gather takes in the rest of the first message, and whatever follows at once.
func (g *grpcUpload) gather(closed <-chan struct{}) error {
	for g.messages == 0 && g.wantsMore() {
		if err := g.nextOfFirst(closed); err != nil {
			return err
		}
	}
	for pause := time.After(grace); g.wantsMore(); {
		if g.next(pause, closed) != nil {
			break
		}
	}
	return g.broken()
}

func (g *grpcUpload) receive(x *exchange) error {
	g.x, g.pieces, g.spool.Quota = x, make(chan piece), &x.server.quota
	go g.readPieces(x.request.Body)
	if begun := g.next(time.After(grace), nil) == nil; begun {
		return g.gather(nil)
	}
	return nil
}

// classify decides how long the call keeps its slot, once the request has begun.
// It returns an error if the call gave its slot back, and got none again.
func (g *grpcUpload) classify(closed <-chan struct{}) error {
	x := g.x
	left, hasDeadline := remaining(x.work)
	switch {
	case g.nothingYet():
	case g.end == nil && g.messages > 1:
		x.detach()
	case g.end == nil && g.messages == 1, !hasDeadline, left >= x.settings.Timeout:
		if err := x.awaitTrial(closed); err != nil {
			return err
		}
		x.watchForStream()
	default: // its caller expects an answer soon
	}
	return nil
}

// awaitFirst gives back the slot until the client has sent its first message.
func (g *grpcUpload) awaitFirst(closed <-chan struct{}) error {
	g.x.record.idled.Store(true)
	var failed error
	err := g.x.outside(func() {
		if failed = g.next(nil, closed); failed == nil {
			failed = g.gather(closed)
		}
	})
	if err == nil {
		err = g.classify(closed)
	}
	if err != nil {
		g.end = err
	}
	return failed
}

// fill waits for more, when a reader has had all that is in the spool.
func (g *grpcUpload) fill(closed <-chan struct{}) error {
	if g.nothingYet() && g.x.slot.Held() {
		return g.awaitFirst(closed)
	}
	if size := g.spool.Size(); g.full || size >= maxReplay || g.answered.Load() {
		g.dropped.Add(size)
		g.spool.Reset()
		g.full = false
	}
	if g.messages == 0 && !g.nothingYet() {
		defer g.x.resetTimeout()
		return g.nextOfFirst(closed)
	}
	err := g.next(nil, closed)
	if g.messages > 1 {
		g.x.detach()
	}
	return err
}

func (g *grpcUpload) attach(out *http.Request) {
	r := &grpcReader{g: g}
	r.ctx, r.cancel = context.WithCancel(g.x.call)
	out.Body = r
	if out.ContentLength == 0 {
		out.Body = nil
	}
}

func (g *grpcUpload) repeatable() bool { return g.dropped.Load() == 0 }

// close must follow the end of the call's context, which stops any reader.
func (g *grpcUpload) close() {
	g.x.request.Body.Close() // which stops readPieces
	g.mu.Lock()
	defer g.mu.Unlock()
	g.dropped.Store(math.MaxInt64)
	g.spool.Close()
}

// A grpcReader gives the body to one attempt.
type grpcReader struct {
	g      *grpcUpload
	at     int64
	ctx    context.Context // ends at Close, which a Transport uses to stop a Read
	cancel context.CancelFunc
}

func (r *grpcReader) Read(p []byte) (int, error) {
	g := r.g
	g.mu.Lock()
	defer g.mu.Unlock()
	for {
		at := r.at - g.dropped.Load()
		switch {
		case at < 0 || r.ctx.Err() != nil:
			return 0, http.ErrBodyReadAfterClose
		case g.broken() != nil:
			// The upstream may be at work on the first message, and a reset would hide when it ends.
			if r.at > 0 && g.messages > 0 && g.x.slot.Held() {
				<-r.ctx.Done()
			}
			g.failed.Store(new(g.end))
			return 0, g.end
		case at < g.spool.Size():
			n, err := g.spool.ReadPart(p, at)
			if r.at += int64(n); err == nil && at+int64(n) == g.spool.Size() {
				err = g.end
			}
			return n, err
		case g.end != nil:
			return 0, io.EOF
		}
		if err := g.fill(r.ctx.Done()); err != nil && g.broken() == nil {
			return 0, err
		}
	}
}

func (r *grpcReader) Close() error {
	r.cancel()
	return nil
}
