package proxy

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/waggle/waggle/internal/serving"
)

const (
	mostFiles = 3 << 20 // where the system sets no lower limit
	// filesEach is what one client may need: its socket, an upstream's, and a spool.
	filesEach = 3
)

// A client is one connection to the proxy.
type client struct {
	conn     net.Conn
	local    bool        // it is on a Unix socket
	login    login       // used only by HTTP/1, whose requests come one at a time
	unframed atomic.Bool // a response is in progress whose end is the connection's
}

type clientKey struct{}

func clientOf(r *http.Request) *client { return r.Context().Value(clientKey{}).(*client) }

// setUnframed has any close reset the connection, even if the process is killed.
func (c *client) setUnframed(on bool) {
	c.unframed.Store(on)
	resetOnClose(c.conn, on)
}

// socketOf returns the connection beneath a [tls.Conn] or a [serving.Conn].
func socketOf(c net.Conn) net.Conn {
	if wrapper, ok := c.(interface{ NetConn() net.Conn }); ok {
		return wrapper.NetConn()
	}
	return c
}

func resetOnClose(c net.Conn, on bool) {
	linger := -1
	if on {
		linger = 0
	}
	if tcp, ok := socketOf(c).(interface{ SetLinger(int) error }); ok { // a unix socket has no reset
		_ = tcp.SetLinger(linger) // it fails only if c is closed
	}
}

// reset closes c so that its peer gets an error, and not the end of the data.
func reset(c net.Conn) {
	resetOnClose(c, true)
	socketOf(c).Close()
}

// connections keeps track of clients. It turns new ones away before they use up
// the process's files, which would fail the requests in progress and make live
// upstreams look dead.
type connections struct {
	most    int64
	log     *slog.Logger
	open    atomic.Int64
	full    atomic.Bool // that has been logged
	clients sync.Map    // from net.Conn to *client
}

// accept is an http.Server's ConnContext.
func (cs *connections) accept(ctx context.Context, conn net.Conn) context.Context {
	c := &client{conn: conn, local: conn.LocalAddr().Network() == "unix"}
	cs.clients.Store(conn, c)
	return context.WithValue(serving.WithConn(ctx, conn), clientKey{}, c)
}

// changed is an http.Server's ConnState.
func (cs *connections) changed(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if open := cs.open.Add(1); open <= cs.most/2 {
			cs.full.Store(false)
		} else if open > cs.most {
			conn.Close()
			if !cs.full.Swap(true) {
				cs.log.Error("closing new connections: raise the limit on open files", "connections", cs.most)
			}
		}
	case http.StateClosed, http.StateHijacked: // a tunnel's exchange counts it from here
		cs.open.Add(-1)
		if c, ok := cs.clients.LoadAndDelete(conn); ok {
			c.(*client).login.close()
		}
	default:
	}
}

// resetUnframed resets the connections on which a close would pass for the end of a response.
func (cs *connections) resetUnframed() {
	for _, value := range cs.clients.Range {
		if c := value.(*client); c.unframed.Load() {
			reset(c.conn)
		}
	}
}
