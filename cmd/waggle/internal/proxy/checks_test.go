package proxy

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/testport"
)

func TestActiveChecksTakeOutAndBringBack(t *testing.T) {
	var sick [2]atomic.Bool
	checked := func(i int) string {
		return app(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/up" && (sick[i].Load() || r.Host != "shop.example") {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			fmt.Fprint(w, i)
		})
	}
	sick[0].Store(true)
	f := start(t, Config{HealthPath: "shop.example/up", HealthInterval: time.Millisecond}, checked(0), checked(1))
	f.await("ready", func(waggle.Stats) bool { return f.Ready(t.Context()) == nil })
	for range 10 {
		f.get("/").want(t, 200, "1")
	}
	sick[1].Store(true)
	f.await("unready", func(waggle.Stats) bool { return f.Ready(t.Context()) != nil })
	if a := f.get("/"); a.status != http.StatusOK {
		t.Errorf("where all fail their checks, a request got %+v", a)
	}
	sick[0].Store(false)
	f.await("back", func(waggle.Stats) bool { return f.upstream(0).Up })
	for range 10 {
		f.get("/").want(t, 200, "0")
	}
}

func TestReadyOnceAnUpstreamTakesConnections(t *testing.T) {
	a, b := filepath.Join(t.TempDir(), "a"), filepath.Join(t.TempDir(), "b")
	f := start(t, Config{}, "unix:"+a, "unix:"+b)
	wantIn(t, fmt.Sprint(f.Ready(t.Context())), "no upstream takes a connection", "no such file")
	f.get("/").want(t, 502, "Bad Gateway\n")
	unixApp(t, b, "b")
	f.await("ready, with no request to show it", func(waggle.Stats) bool { return f.Ready(t.Context()) == nil })
}

// nameServer answers for every name with the addresses given, or fails if there are none.
// Each answer goes through deliver, which may change it or lose it.
func nameServer(t *testing.T, addresses *atomic.Value, deliver func(*dnsmessage.Message) bool) *net.Resolver {
	server := must(new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0"))
	t.Cleanup(func() { server.Close() })
	go func() {
		for packet := make([]byte, 1500); ; {
			var m dnsmessage.Message
			n, from, err := server.ReadFrom(packet)
			if err != nil || m.Unpack(packet[:n]) != nil {
				return
			}
			known, q := strings.Fields(addresses.Load().(string)), m.Questions[0]
			if m.Response, m.Authoritative = true, true; len(known) == 0 {
				m.RCode = dnsmessage.RCodeServerFailure
			}
			for _, text := range known {
				header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
				if addr := netip.MustParseAddr(text); addr.Is4() && q.Type == dnsmessage.TypeA {
					m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AResource{A: addr.As4()}})
				} else if addr.Is6() && q.Type == dnsmessage.TypeAAAA {
					m.Answers = append(m.Answers, dnsmessage.Resource{Header: header, Body: &dnsmessage.AAAAResource{AAAA: addr.As16()}})
				}
			}
			if deliver(&m) {
				_, _ = server.WriteTo(must(m.Pack()), from) // the resolver asks again
			}
		}
	}()
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", server.LocalAddr().String())
	}}
}

func TestEachAddressOfANameIsAnUpstream(t *testing.T) {
	port := must(testport.Reserve(t.Context())).Port
	for _, ip := range []string{"127.0.0.1", "127.0.0.2"} {
		l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", fmt.Sprint(ip, ":", port))
		if err != nil {
			t.Skip("this system has one loopback address: ", err)
		}
		s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, ip[8:]) })}
		go func() { _ = s.Serve(l) }()
		t.Cleanup(func() { s.Close() })
	}
	var addresses atomic.Value
	addresses.Store("")
	c := Config{bounds: defaultBounds, resolver: nameServer(t, &addresses, func(*dnsmessage.Message) bool { return true })}
	c.bounds.lookup = 5 * time.Millisecond
	f := start(t, c, fmt.Sprint("app.test.:", port))
	f.get("/").want(t, 502, "Bad Gateway\n")
	become := func(known string) {
		addresses.Store(known)
		f.await(known, func(waggle.Stats) bool {
			all, _ := f.Upstreams()
			return len(all) == len(strings.Fields(known)) && all[0].Name == fmt.Sprint("http://", strings.Fields(known)[0], ":", port)
		})
	}
	become("127.0.0.1 127.0.0.2 ::1")
	turns := map[string]int{}
	for range 12 {
		turns[f.get("/").body]++
	}
	if turns["1"] < 4 || turns["2"] < 4 || f.upstream(2).Failures > 0 {
		t.Errorf("the addresses answered %v, and the one in IPv6 is %+v", turns, f.upstream(2))
	}
	become("127.0.0.2")
	addresses.Store("")
	must(0, f.Reload(t.Context())) // which looks the name up
	f.get("/").want(t, 200, "2")
}

// names returns those of the upstreams.
func (f front) names() string {
	var names []string
	all, _ := f.Upstreams()
	for _, u := range all {
		names = append(names, u.Name)
	}
	return strings.Join(names, " ")
}

func TestNameKeepsItsIPv4WhenOnlyThatQueryFails(t *testing.T) {
	var (
		addresses atomic.Value
		failing   atomic.Bool
	)
	addresses.Store("127.0.0.1 ::1")
	f := start(t, Config{resolver: nameServer(t, &addresses, func(m *dnsmessage.Message) bool {
		if failing.Load() && m.Questions[0].Type == dnsmessage.TypeA {
			m.RCode, m.Answers = dnsmessage.RCodeServerFailure, nil
		}
		return true
	})}, "app.test.:8000")
	failing.Store(true)
	if must(0, f.Reload(t.Context())); f.names() != "http://127.0.0.1:8000 http://[::1]:8000" {
		t.Errorf("after a failed query the upstreams are %s", f.names())
	}
	failing.Store(false)
	addresses.Store("::1")
	if must(0, f.Reload(t.Context())); f.names() != "http://[::1]:8000" {
		t.Errorf("once the name has only IPv6 the upstreams are %s", f.names())
	}
}

func TestLookupOutlastsASilentNameServer(t *testing.T) {
	t.Parallel()
	var (
		addresses atomic.Value
		silent    atomic.Bool
		events    bytes.Buffer
	)
	addresses.Store("127.0.0.1")
	c := Config{bounds: defaultBounds, Log: slog.New(slog.NewTextHandler(&events, nil))}
	c.bounds.lookup = 5 * time.Millisecond
	c.resolver = nameServer(t, &addresses, func(m *dnsmessage.Message) bool {
		if m.Questions[0].Type != dnsmessage.TypeA || !silent.Swap(false) {
			return true
		}
		addresses.Store("127.0.0.2")
		return false
	})
	f := start(t, c, "app.test.:8000")
	silent.Store(true)
	f.await("moved", func(waggle.Stats) bool { return f.names() == "http://127.0.0.2:8000" })
	if must(0, f.stop()); strings.Contains(events.String(), "cannot look up") {
		t.Errorf("the lookup ended before the resolver asked again:\n%s", &events)
	}
}
