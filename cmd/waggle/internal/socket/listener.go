// Package socket is a listener that lasts through reloads and restarts. It can move
// to another address, come from systemd, or share its port with the next process.
package socket

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/coreos/go-systemd/v22/activation"
)

// An Address says where to listen. The zero Address is nowhere.
type Address struct {
	Name   string // PORT, HOST:PORT or unix:PATH
	Shared bool   // other processes of this user may listen on the port too
}

// A Listener takes connections at its present address. While it has none, Accept waits.
type Listener struct {
	mu      sync.Mutex
	changed sync.Cond
	socket  net.Listener // nil for none
	address Address
	fixed   bool // it was inherited, or has stopped
	closed  bool
}

// New returns a Listener with no address.
func New() *Listener {
	l := new(Listener)
	l.changed.L = &l.mu
	return l
}

// Inherit returns the socket that systemd passed, which never moves. If there is none, it is [New].
func Inherit() (*Listener, error) {
	sockets, err := activation.Listeners()
	switch l := New(); {
	case err != nil:
		return nil, err
	case len(sockets) == 0:
		return l, nil
	case len(sockets) > 1:
		return nil, fmt.Errorf("systemd passed %d sockets: want one ListenStream", len(sockets))
	case sockets[0] == nil:
		return nil, errors.New("systemd passed a socket that takes no connections: want one ListenStream")
	default:
		l.socket, l.fixed = sockets[0], true
		return l, nil
	}
}

// Move takes a new address, and then gives up the old. Connections that were accepted
// stay open. After an error the Listener is where it was.
func (l *Listener) Move(ctx context.Context, to Address) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var next net.Listener
	switch {
	case l.fixed, to == l.address:
		return nil
	case to.Name == "":
	case to.Name == l.address.Name, isAt(l.socket, to.Name):
		if to.Shared != l.address.Shared {
			err = setShared(l.socket, to.Shared)
		}
		if err == nil {
			l.address = to
		}
		return err
	default:
		if next, err = listen(ctx, to); err != nil {
			return err
		}
	}
	l.address = to
	return l.replace(next)
}

func (l *Listener) replace(next net.Listener) error {
	old := l.socket
	l.socket = next
	l.changed.Broadcast()
	if old == nil {
		return nil
	}
	return old.Close()
}

// Stop gives up the address for good. On a shared port it first takes the
// connections that the kernel has already given to this process.
func (l *Listener) Stop() {
	l.mu.Lock()
	socket, shared := l.socket, l.address.Shared
	l.fixed = true
	l.mu.Unlock()
	if shared && socket != nil {
		handOver(socket)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	_ = l.replace(nil) // nothing more is wanted of the socket
}

// Close gives up the address, and ends Accept.
func (l *Listener) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fixed, l.closed = true, true
	return l.replace(nil)
}

// Accept returns the next connection, from whichever address the Listener has by then.
func (l *Listener) Accept() (net.Conn, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.closed {
		socket := l.socket
		if socket == nil {
			l.changed.Wait()
			continue
		}
		l.mu.Unlock()
		conn, err := socket.Accept()
		if l.mu.Lock(); err == nil || socket == l.socket {
			return conn, err
		}
	}
	return nil, net.ErrClosed
}

// Addr returns the present address, or nil.
func (l *Listener) Addr() net.Addr {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket == nil {
		return nil
	}
	return l.socket.Addr()
}
