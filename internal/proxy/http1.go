package proxy

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/http"
	"net/textproto"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
)

// An http.Transport passes each request through two more goroutines, which costs
// more than all else that the proxy does. So plain HTTP/1 is written and read
// here, by the request's own goroutine. Package http still formats and parses it.

// smallBody fits any socket's buffer, so sending it cannot wait on the upstream.
const smallBody = 4 << 10

var (
	errStale      = errors.New("the idle connection was no longer usable")
	errLongHeader = errors.New("the response's header is larger than 1 MiB")

	// An idle connection holds no buffer.
	readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}
	writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 2*smallBody) }}
)

// A conn is an HTTP/1 connection to an upstream.
type conn struct {
	net.Conn
	raw    syscall.RawConn // nil until its first request
	pool   *pool
	idle   time.Duration // as sweeps have counted it
	budget int64         // bytes that may still be read
	broken bool          // a write failed
}

func (c *conn) Read(p []byte) (int, error) {
	if c.budget <= 0 {
		return 0, errLongHeader
	}
	n, err := c.Conn.Read(p[:min(int64(len(p)), c.budget)])
	c.budget -= int64(n)
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.broken = err != nil
	return n, err
}

// send writes a request, and reports whether all of it went. It is no error if the
// upstream broke the connection, because it may have answered first.
func (c *conn) send(out *http.Request) (whole bool, _ error) {
	w := writers.Get().(*bufio.Writer)
	w.Reset(c)
	err := out.Write(w)
	if err == nil {
		err = w.Flush()
	}
	w.Reset(nil)
	writers.Put(w)
	if c.broken {
		return false, nil
	}
	return err == nil, err
}

// An informer passes on informational responses.
type informer interface {
	inform(status int, header textproto.MIMEHeader)
}

// A trip is a request's use of a connection, and then the body of its response.
type trip struct {
	ctx   context.Context
	conn  *conn                // nil once the trip has ended
	open  atomic.Pointer[conn] // conn, until interrupt takes it
	in    *bufio.Reader
	body  io.Reader
	err   error     // what ended the body
	topUp bool      // what came with the header need not go to the client by itself
	reuse bool      // nothing so far rules that out
	sent  chan bool // whether a large request went whole
}

// make sends out on one of p's connections. Whoever ends ctx must then call interrupt.
func (t *trip) make(ctx context.Context, p *pool, out *http.Request, to informer) (*http.Response, error) {
	t.ctx = ctx
	for c := p.take(); c != nil; c = p.take() {
		res, err := t.try(c, out, to)
		if errors.Is(err, errStale) {
			continue
		}
		if err == nil || c.budget < maxResponseHeader || ctx.Err() != nil || !rewind(out) {
			return res, err
		}
		// The request may have crossed the upstream's idle timeout. Or it may crash
		// workers, so it gets only one more connection, and a new one.
		break
	}
	socket, err := p.dial(ctx)
	if err != nil {
		return nil, err
	}
	return t.try(&conn{Conn: socket, pool: p}, out, to)
}

func (t *trip) interrupt() {
	if c := t.open.Swap(nil); c != nil {
		c.Close()
	}
}

// rewind readies out to be sent again, if that can have no effect.
func rewind(out *http.Request) bool {
	switch out.Method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace:
	default:
		return false
	}
	if out.Body != nil && isSmall(out) {
		out.Body, _ = out.GetBody()
	}
	return isSmall(out)
}

func isSmall(out *http.Request) bool {
	return out.Body == nil || out.GetBody != nil && 0 < out.ContentLength && out.ContentLength <= smallBody
}

func (t *trip) try(c *conn, out *http.Request, to informer) (res *http.Response, err error) {
	t.conn, t.reuse, t.sent, c.budget = c, false, nil, maxResponseHeader
	t.open.Store(c)
	if err = t.ctx.Err(); err == nil {
		err = t.begin(out)
	}
	if err == nil {
		res, err = t.readHeader(out, to)
	}
	if err != nil {
		t.end(false)
		return nil, cmp.Or(context.Cause(t.ctx), err)
	}
	c.budget = math.MaxInt64
	t.body, t.reuse = res.Body, t.reuse && !res.Close
	t.topUp = res.ContentLength > 0 && t.hasBuffered() && !httpwork.IsEventStream(res.Header)
	if res.Body = t; res.StatusCode == http.StatusSwitchingProtocols {
		res.Body = switched{c.Conn, t.in}
	}
	return res, nil
}

// hasBuffered reports whether more of the response has been read already.
func (t *trip) hasBuffered() bool { return t.in != nil && t.in.Buffered() > 0 }

// begin sends the request. Nobody watches an idle connection, so it first makes
// sure that the upstream has neither closed it nor said anything. That read also
// stands for the fruitless one that would come before the wait for the answer.
func (t *trip) begin(out *http.Request) (err error) {
	c, begun := t.conn, false
	if c.raw == nil { // it is new
		if c.raw, err = c.Conn.(syscall.Conn).SyscallConn(); err != nil {
			return err
		}
		return t.send(out)
	}
	waited := c.raw.Read(func(fd uintptr) (done bool) {
		if begun {
			return true
		}
		if begun, err = true, errStale; isQuiet(fd) {
			err = t.send(out)
		}
		return !t.reuse
	})
	return cmp.Or(err, waited)
}

func (t *trip) send(out *http.Request) (err error) {
	if isSmall(out) {
		t.reuse, err = t.conn.send(out)
		return err
	}
	// The upstream may answer before it has read all of this.
	c, sent := t.conn, make(chan bool, 1)
	t.reuse, t.sent = true, sent
	go func() {
		whole, err := c.send(out)
		if sent <- whole; err != nil {
			c.Close() // or both sides would wait for each other
		}
	}()
	return nil
}

func (t *trip) readHeader(out *http.Request, to informer) (*http.Response, error) {
	t.in = readers.Get().(*bufio.Reader)
	t.in.Reset(t.conn)
	for {
		res, err := http.ReadResponse(t.in, out)
		switch {
		case err != nil && t.conn.budget <= 0:
			return nil, errLongHeader
		case err != nil:
			return nil, err
		case res.StatusCode < http.StatusContinue:
			return nil, errors.New("the response's status is below 100")
		case res.StatusCode >= http.StatusOK || res.StatusCode == http.StatusSwitchingProtocols:
			return res, nil
		}
		to.inform(res.StatusCode, textproto.MIMEHeader(res.Header))
	}
}

func (t *trip) Read(p []byte) (n int, _ error) {
	if t.conn == nil {
		return 0, t.err
	}
	n, t.err = t.body.Read(p)
	if t.topUp && t.err == nil && n < len(p) {
		var more int
		more, t.err = t.body.Read(p[n:])
		n += more
	}
	if t.topUp = false; errors.Is(t.err, io.EOF) {
		t.end(t.reuse && !t.hasBuffered() && t.sentWhole())
	} else if t.err != nil {
		t.err = cmp.Or(context.Cause(t.ctx), t.err)
		t.end(false)
	}
	return n, t.err
}

func (t *trip) sentWhole() bool {
	if t.sent == nil {
		return true
	}
	select {
	case whole := <-t.sent:
		return whole
	case <-time.After(grace):
		return false
	}
}

// Close may not run beside Read. To stop one of those, call interrupt.
func (t *trip) Close() error {
	if t.conn != nil {
		t.err = http.ErrBodyReadAfterClose
		t.end(false)
	}
	return nil
}

func (t *trip) end(reuse bool) {
	if t.in != nil {
		t.in.Reset(nil)
		readers.Put(t.in)
	}
	if t.open.Swap(nil) != nil && reuse {
		t.conn.pool.put(t.conn)
	} else {
		t.conn.Close()
	}
	t.conn, t.in = nil, nil
}

// switched is a connection that has switched protocols.
type switched struct {
	net.Conn
	in *bufio.Reader
}

func (s switched) Read(p []byte) (int, error) { return s.in.Read(p) }
func (s switched) CloseWrite() error          { return s.Conn.(halfCloser).CloseWrite() }
