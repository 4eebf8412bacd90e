package serving

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Conns returns a listener whose connections are each a [Conn]. Their server needs
// [WithConn], and its handler must call [Use]. The drain begins when ctx ends.
func Conns(ctx context.Context, l net.Listener, stall time.Duration) net.Listener {
	return listener{l, ctx, stall}
}

type listener struct {
	net.Listener
	serving context.Context
	stall   time.Duration
}

func (l listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return NewConn(l.serving, conn, l.stall), nil
}

// NewConn is [Conns] for one TCP or Unix connection.
func NewConn(ctx context.Context, conn net.Conn, stall time.Duration) *Conn {
	c := &Conn{Conn: conn, stall: stall}
	c.renewDeadline()
	// Browsers open spare connections, and Shutdown would wait 5 s for a request on each.
	c.stopWatching = context.AfterFunc(ctx, func() {
		if !c.used.Load() {
			conn.Close()
		}
	})
	return c
}

// A Conn is a client's connection. Its writes fail only if the client takes
// nothing for a time, however long they last, and it can gather them into one.
type Conn struct {
	net.Conn
	stall        time.Duration
	used         atomic.Bool // a request has arrived
	stopWatching func() bool

	// Writes come one at a time, from net/http or from whoever took the connection over.
	held    *[]byte // while gathering, what is written but not sent
	parts   [2][]byte
	pending net.Buffers // what is left of parts; a field, so that it is not allocated
}

type connKey struct{}

// WithConn is an [http.Server]'s ConnContext.
func WithConn(ctx context.Context, c net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, c)
}

// Use returns the connection of r, which a drain will now wait for, or nil if that is no [Conn].
func Use(r *http.Request) *Conn {
	c, ok := r.Context().Value(connKey{}).(*Conn)
	if ok {
		c.used.Store(true)
	}
	return c
}

// Close closes the connection.
func (c *Conn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}

// CloseWrite ends the sending side.
func (c *Conn) CloseWrite() error { return c.Conn.(interface{ CloseWrite() error }).CloseWrite() }

// NetConn returns the socket.
func (c *Conn) NetConn() net.Conn { return c.Conn }

// maxHeld is two of net/http's write buffers: the most that it writes in pieces.
const maxHeld = 8 << 10

var heldPool = sync.Pool{New: func() any { return new(make([]byte, 0, maxHeld)) }}

// Gather sends what respond writes to w in one system call. Left alone, net/http
// sends the first 4 KiB of a response by itself, which costs a packet and a wake-up.
// respond must set Content-Length.
func (c *Conn) Gather(w http.ResponseWriter, respond func()) {
	c.held = heldPool.Get().(*[]byte)
	defer func() {
		heldPool.Put(c.held)
		c.held = nil
	}()
	respond()
	w.(http.Flusher).Flush()
	if _, err := c.send(nil); err != nil {
		c.Close() // net/http believes those bytes sent
	}
}

// Write sends p, unless it is being gathered.
func (c *Conn) Write(p []byte) (int, error) {
	if c.held == nil {
		n, err := c.retryWrite(func(sent int64) (int64, error) {
			n, err := c.Conn.Write(p[sent:])
			return int64(n), err
		})
		return int(n), err
	}
	if len(*c.held)+len(p) <= maxHeld {
		*c.held = append(*c.held, p...)
		return len(p), nil
	}
	return c.send(p)
}

// send writes what is held and then p, and returns how much of p went.
func (c *Conn) send(p []byte) (int, error) {
	held := *c.held
	*c.held = held[:0]
	if len(held)+len(p) == 0 {
		return 0, nil
	}
	c.parts = [2][]byte{held, p}
	c.pending = c.parts[:]
	n, err := c.retryWrite(func(int64) (int64, error) { return c.pending.WriteTo(c.Conn) })
	return max(int(n)-len(held), 0), err
}

// ReadFrom keeps sendfile for the files that [http.ServeContent] copies.
func (c *Conn) ReadFrom(r io.Reader) (int64, error) {
	var f *os.File
	part, ok := r.(*io.LimitedReader)
	if ok {
		f, ok = part.R.(*os.File)
	}
	if !ok {
		return io.Copy(struct{ io.Writer }{c}, r)
	}
	start, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	size := part.N
	return c.retryWrite(func(sent int64) (int64, error) {
		// A copy that timed out may have read more than it sent.
		if part.N != size-sent {
			part.N = size - sent
			if _, err := f.Seek(start+sent, io.SeekStart); err != nil {
				return 0, err
			}
		}
		return io.Copy(c.Conn, part)
	})
}

// stallChecks is how often in each stall timeout a blocked write is tried again.
// The kernel wakes a writer only when much of its buffer is free, so trying is
// the way to see that a slow client has taken a little.
const stallChecks = 4

// retryWrite calls write, with the bytes sent so far, until it ends other than by
// the deadline, or the client has stalled.
func (c *Conn) retryWrite(write func(sent int64) (int64, error)) (sent int64, err error) {
	for stalls := 0; ; stalls++ {
		n, err := write(sent)
		sent += n
		if n > 0 {
			stalls = 0
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) || stalls > stallChecks {
			return sent, err
		}
		c.renewDeadline()
	}
}

// SetWriteDeadline does nothing, because net/http clears the deadline after each
// response. Ours stands until it passes, so most writes touch no timer.
func (c *Conn) SetWriteDeadline(time.Time) error { return nil }

func (c *Conn) renewDeadline() {
	_ = c.Conn.SetWriteDeadline(time.Now().Add(c.stall / stallChecks)) // if it is closed, the write says so
}
