package wire

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func FuzzMilliseconds(f *testing.F) {
	for _, value := range []string{"12.5", "-3", "0", "1e400", "NaN", "-Inf", "0x1p-2", ""} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		got := Milliseconds([]string{value})
		if got.Abs() > Horizon || got > 0 && strings.HasPrefix(value, "-") {
			t.Errorf("%q is %v", value, got)
		}
		// Package time reads plain decimals by other means.
		if want, err := time.ParseDuration(value + "ms"); err == nil && strings.Trim(value, "-.0123456789") == "" &&
			want.Abs() < Horizon && (got-want).Abs() > time.Microsecond {
			t.Errorf("%q is %v, want %v", value, got, want)
		}
	})
}

func FuzzTrust(f *testing.F) {
	for _, remote := range []string{"10.1.2.3:80", "[::ffff:10.0.0.1%eth0]:1", "10.0.0.1", "110.0.0.1:1", "@"} {
		f.Add(remote)
	}
	peers := Peers{netip.MustParsePrefix("10.0.0.0/8")}
	f.Fuzz(func(t *testing.T, remote string) {
		host, _, _ := net.SplitHostPort(remote)
		if zoned, _, ok := strings.Cut(remote, "%"); ok {
			host = strings.TrimPrefix(zoned, "[")
		}
		if ip := net.ParseIP(host).To4(); peers.Trust(nil, remote) && (ip == nil || ip[0] != 10) {
			t.Errorf("%q is trusted", remote)
		}
	})
}
