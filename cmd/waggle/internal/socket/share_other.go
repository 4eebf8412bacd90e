//go:build !linux

package socket

import (
	"errors"
	"net"
	"syscall"
)

func reusePort(syscall.RawConn, bool) error { return errors.New("sharing a port needs Linux") }

func handOver(net.Listener) {}
