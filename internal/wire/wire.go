// Package wire is what travels between services, over HTTP and gRPC alike: how
// a target is written, and whose word is taken for it.
package wire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/waggle/waggle"
)

// The names of a target, as an HTTP header and as gRPC metadata. Its value is
// the milliseconds that remain, because two machines' clocks need not agree.
const (
	TargetHeader = "Waggle-Target-Ms"
	TargetKey    = "waggle-target-ms"
)

// PushbackKey is the gRPC trailer that says when to try again, in milliseconds.
const PushbackKey = "grpc-retry-pushback-ms"

// Horizon caps every time that a peer sends.
const Horizon = 24 * time.Hour

// Target returns the value that carries the target of ctx, if it has one.
func Target(ctx context.Context) (value string, ok bool) {
	target, ok := waggle.Target(ctx)
	if !ok {
		return "", false
	}
	return strconv.FormatFloat(float64(time.Until(target).Microseconds())/1000, 'f', -1, 64), true
}

// Milliseconds reads a header's values as one time, which is negative if it has
// passed. It returns zero only if they hold none: a bad hint is no reason to fail.
func Milliseconds(values []string) time.Duration {
	if len(values) != 1 {
		return 0
	}
	ms, err := strconv.ParseFloat(values[0], 64)
	if err != nil || math.IsNaN(ms) {
		return 0
	}
	limit := float64(Horizon)
	return cmp.Or(time.Duration(max(-limit, min(ms*float64(time.Millisecond), limit))), -1)
}

// Tighter returns the earlier of two values of Work.Within, where zero is none.
func Tighter(a, b time.Duration) time.Duration {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// RetryAfter returns how long a caller should wait after a gate gave it err: a
// whole number of units, and at least one.
func RetryAfter(err error, unit time.Duration) string {
	wait := unit
	if overload, ok := errors.AsType[*waggle.OverloadError](err); ok {
		wait = max(wait, overload.RetryAfter)
	}
	return strconv.FormatInt(int64((wait-1)/unit+1), 10)
}

// Peers are the addresses that the user trusts.
type Peers []netip.Prefix

// Validate returns the first fault in ps, or nil.
func (ps Peers) Validate() error {
	for i, p := range ps {
		if !p.IsValid() || p.Addr().Is4In6() {
			return fmt.Errorf("[%d] is not an IPv4 or IPv6 prefix (%v)", i, p)
		}
	}
	return nil
}

// Trust reports whether the peer at remote, a host and port, is one of ps. The
// peer of a Unix socket counts as 127.0.0.1. An address with no port is never
// trusted: middleware has copied it from a header.
func (ps Peers) Trust(local net.Addr, remote string) bool {
	addr := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if _, unix := local.(*net.UnixAddr); !unix {
		peer, _ := netip.ParseAddrPort(remote) // no prefix contains the zero address
		addr = peer.Addr().Unmap().WithZone("")
	}
	return slices.ContainsFunc(ps, func(p netip.Prefix) bool { return p.Contains(addr) })
}

var methodOrService = regexp.MustCompile(`^/[^/\s*]+/[^/\s*]*$`)

// CheckMethod returns an error unless key names an RPC's method, or a whole service.
func CheckMethod(key string) error {
	if !methodOrService.MatchString(key) {
		return errors.New("want /package.Service/Method or /package.Service/")
	}
	return nil
}
