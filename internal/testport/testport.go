// Package testport gives tests and benchmarks a port for a server that cannot
// choose its own, or that must keep it across a restart.
package testport

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// These ports lie below those that Linux, macOS and Windows give to outgoing
// connections and to listeners on port 0, either of which could take a free one.
const first, count = 11_000, 5000

// A claim is a UDP socket with the number of a reserved TCP port. Only one process
// can have it, and it ends with that process. The list keeps it from the garbage collector.
var claims struct {
	sync.Mutex
	all []net.PacketConn
}

// Reserve returns a free TCP address on loopback. No other call, in any
// process, returns the same one until this process ends.
func Reserve(ctx context.Context) (*net.TCPAddr, error) { return reserveFrom(ctx, rand.IntN(count)) }

func reserveFrom(ctx context.Context, offset int) (_ *net.TCPAddr, err error) {
	for i := range count {
		addr := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: first + (offset+i)%count}
		if err = claim(ctx, addr.String()); err == nil {
			return addr, nil
		}
	}
	return nil, fmt.Errorf("no port from %d to %d is free: %w", first, first+count-1, err)
}

func claim(ctx context.Context, addr string) error {
	udp, err := new(net.ListenConfig).ListenPacket(ctx, "udp", addr)
	if err != nil {
		return err
	}
	tcp, err := new(net.ListenConfig).Listen(ctx, "tcp", addr)
	if err != nil {
		return errors.Join(err, udp.Close())
	}
	claims.Lock()
	defer claims.Unlock()
	claims.all = append(claims.all, udp)
	return tcp.Close()
}
