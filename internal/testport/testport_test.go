package testport

import (
	"net"
	"runtime"
	"testing"
)

func reserve(t *testing.T, offset int) *net.TCPAddr {
	addr, err := reserveFrom(t.Context(), offset)
	if err != nil {
		t.Fatal(err)
	}
	return addr
}

func TestAPortIsReservedOnce(t *testing.T) {
	addr := reserve(t, count-1)
	runtime.GC()
	if again := reserve(t, addr.Port-first); again.Port == addr.Port || again.Port >= first+count {
		t.Errorf("got %v after %v", again, addr)
	}
}

func TestAServerThatOutlivesItsClaimKeepsItsPort(t *testing.T) {
	addr := reserve(t, 0)
	l, err := net.ListenTCP("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	claims.all[len(claims.all)-1].Close()
	if again := reserve(t, addr.Port-first); again.Port == addr.Port {
		t.Errorf("%v is in use", again)
	}
}
