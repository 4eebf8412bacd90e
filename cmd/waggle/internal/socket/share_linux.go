package socket

import (
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// handshake is how long a connection that has begun may take to be accepted.
const handshake = 300 * time.Millisecond

func reusePort(c syscall.RawConn, on bool) (err error) {
	value := 0
	if on {
		value = 1
	}
	failed := c.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, value) })
	return errors.Join(failed, err)
}

// dropSYN is a socket filter that drops the first packet of each new connection.
var dropSYN = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: 13},         // TCP's flags
	{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: 2, Jf: 1}, // SYN
	{Code: unix.BPF_RET | unix.BPF_K, K: 0},
	{Code: unix.BPF_RET | unix.BPF_K, K: 1<<32 - 1},
}

// handOver gets a socket on a shared port ready to close. Linux resets the connections that
// wait for it, unless tcp_migrate_req moves them. So it ignores new ones for a moment. Their
// clients try again after a second, and reach the other process.
func handOver(l net.Listener) {
	if migrates, _ := os.ReadFile("/proc/sys/net/ipv4/tcp_migrate_req"); strings.TrimSpace(string(migrates)) == "1" {
		return
	}
	if c, err := l.(syscall.Conn).SyscallConn(); err == nil {
		filter := unix.SockFprog{Len: uint16(len(dropSYN)), Filter: &dropSYN[0]}
		// Where a sandbox forbids filters, a plain close is all that is left.
		_ = c.Control(func(fd uintptr) {
			_ = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &filter)
		})
		time.Sleep(handshake)
	}
}
