package proxy

import (
	"bufio"
	"bytes"
	"net"
	"net/textproto"
	"sync"
)

// keptBuffer is the most that an idle http1Conn keeps of its buffer.
const keptBuffer = 8 << 10

// An http1Conn is an HTTP/1 connection to an upstream. It records what a Transport
// does not report: whether any of a request was sent, and the response's header as it came.
type http1Conn struct {
	net.Conn
	closed    chan struct{}
	closeOnce sync.Once

	mu             sync.Mutex
	user           *attempt // nil unless a response's header is awaited
	sent, received bool     // any bytes, since begin
	header         []byte   // read for user, and not yet parsed by nextConnection
}

func (c *http1Conn) begin(a *attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.user, c.sent, c.received, c.header = a, false, false, c.header[:0]
}

// end stops the recording. After a response with no body, c may have another user already.
func (c *http1Conn) end(a *attempt) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.user != a {
		return
	}
	if c.user = nil; cap(c.header) > keptBuffer {
		c.header = nil
	}
}

func (c *http1Conn) progress() (sent, received bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sent, c.received
}

func (c *http1Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.user != nil && n > 0 {
		c.received, c.header = true, append(c.header, p[:n]...)
	}
	return n, err
}

// Write reports an error only once the Transport has stopped reading. An upstream
// may answer and close before it has the whole body, as with 413, and a Transport
// that saw the failed write first would drop the answer.
func (c *http1Conn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.mu.Lock()
	c.sent = c.sent || n > 0
	c.mu.Unlock()
	if err != nil {
		<-c.closed
	}
	return n, err
}

func (c *http1Conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.Conn.Close()
}

// nextConnection consumes one response's header, and returns its Connection field.
// net/http deletes that field if it has "close", and with it the names of the
// other headers that must not be passed on.
func (c *http1Conn) nextConnection() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	unread := bytes.NewReader(c.header)
	text := textproto.NewReader(bufio.NewReaderSize(unread, 512))
	_, _ = text.ReadLine() // the Transport has parsed the same bytes without error
	header, _ := text.ReadMIMEHeader()
	c.header = c.header[len(c.header)-unread.Len()-text.R.Buffered():]
	return header["Connection"]
}
