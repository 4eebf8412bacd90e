package socket

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/waggle/waggle/internal/serving"
)

// Path returns the path in an address of the form unix:PATH.
func Path(name string) (path string, ok bool) {
	path, ok = strings.CutPrefix(name, "unix:")
	path = strings.TrimPrefix(path, "//")
	return path, ok && path != ""
}

func listen(ctx context.Context, a Address) (l net.Listener, err error) {
	var config net.ListenConfig
	config.SetMultipathTCP(false) // such a socket takes no filter, which handOver needs if a reload shares it
	if a.Shared {
		config.Control = func(_, _ string, c syscall.RawConn) error { return reusePort(c, true) }
	}
	name := serving.WithHost(a.Name)
	if path, ok := Path(a.Name); ok {
		l, err = listenUnix(ctx, path)
	} else {
		l, err = config.Listen(ctx, "tcp", name)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", name, serving.Cause(err))
	}
	return l, nil
}

// isAt reports whether name is a way to write the address of l, which may be nil.
// Listening there again would find it in use.
func isAt(l net.Listener, name string) bool {
	if l == nil {
		return false
	}
	here, tcp := l.Addr().(*net.TCPAddr)
	if path, ok := Path(name); ok {
		a, errA := os.Stat(path)
		b, errB := os.Stat(l.Addr().String())
		return !tcp && errA == nil && errB == nil && os.SameFile(a, b)
	}
	to, err := net.ResolveTCPAddr("tcp", serving.WithHost(name))
	return tcp && err == nil && to.Port == here.Port && to.Zone == here.Zone &&
		(to.IP.Equal(here.IP) || to.IP.IsUnspecified() && here.IP.IsUnspecified())
}

func listenUnix(ctx context.Context, path string) (net.Listener, error) {
	if file, err := os.Lstat(path); err == nil && file.Mode().Type() == fs.ModeSocket {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", path); err == nil {
			conn.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) { // a process that was killed left it
			_ = os.Remove(path) // if it stays, Listen says so
		}
	}
	l, err := new(net.ListenConfig).Listen(ctx, "unix", path)
	if err != nil || strings.HasPrefix(path, "@") { // an abstract socket has no file
		return l, err
	}
	// The server in front runs as another user. The directory decides who may connect.
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

func setShared(l net.Listener, on bool) error {
	c, err := l.(syscall.Conn).SyscallConn()
	if err != nil {
		return err
	}
	return reusePort(c, on)
}
