package wire_test

import (
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/wire"
)

func TestTargetIsWhatRemains(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if value, ok := wire.Target(t.Context()); ok {
			t.Errorf("no target became %q", value)
		}
		ctx := waggle.With(t.Context(), waggle.Work{Within: 2500 * time.Microsecond})
		for _, want := range []string{"2.5", "0", "-2.5"} {
			if got, _ := wire.Target(ctx); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
			time.Sleep(2500 * time.Microsecond)
		}
	})
}

func TestMilliseconds(t *testing.T) {
	for values, want := range map[string]time.Duration{
		"2.5": 2500 * time.Microsecond, "-3": -3 * time.Millisecond, "0": -1,
		"1e300": wire.Horizon, "-Inf": -wire.Horizon,
		"": 0, "NaN": 0, "soon": 0, "5ms": 0, "1 2": 0,
	} {
		if got := wire.Milliseconds(strings.Fields(values)); got != want {
			t.Errorf("%q is %v, want %v", values, got, want)
		}
	}
}

func TestTrust(t *testing.T) {
	peers := wire.Peers{netip.MustParsePrefix("10.0.0.0/8"), netip.MustParsePrefix("fe80::/10")}
	for remote, want := range map[string]bool{
		"10.1.2.3:80": true, "[::ffff:10.1.2.3]:80": true, "[fe80::1%eth0]:80": true,
		"11.1.2.3:80": false, "10.1.2.3": false, "@": false, "": false,
	} {
		if got := peers.Trust(&net.TCPAddr{}, remote); got != want {
			t.Errorf("trust in %q is %v", remote, got)
		}
	}
	loopback := wire.Peers{netip.MustParsePrefix("127.0.0.0/8")}
	if peers.Trust(&net.UnixAddr{}, "@") || !loopback.Trust(&net.UnixAddr{}, "@") {
		t.Error("a Unix socket does not count as loopback")
	}
	if peers.Validate() != nil || (wire.Peers{{}}).Validate() == nil {
		t.Error("Validate is wrong about the zero prefix, or about good ones")
	}
}
