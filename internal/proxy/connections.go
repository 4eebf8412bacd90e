package proxy

import (
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
)

const (
	mostFiles = 3 << 20 // where the system sets no lower limit
	// filesEach is what one client may need: its socket, an upstream's, and a spool.
	filesEach = 3
)

// connections turns new clients away before they use up the process's files,
// which would fail the requests in progress and make live upstreams look dead.
type connections struct {
	most int64
	log  *slog.Logger
	open atomic.Int64
	full atomic.Bool // the log knows
}

// changed is an http.Server's ConnState.
func (cs *connections) changed(c net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		if open := cs.open.Add(1); open <= cs.most/2 {
			cs.full.Store(false)
		} else if open > cs.most {
			c.Close()
			if !cs.full.Swap(true) {
				cs.log.Error("closing new connections: raise the limit on open files", "connections", cs.most)
			}
		}
	case http.StateClosed, http.StateHijacked: // a tunnel's exchange counts it from here
		cs.open.Add(-1)
	default:
	}
}
