package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/waggle/waggle/cmd/waggle/internal/socket"
	"github.com/waggle/waggle/internal/serving"
)

// Reload reads the file and the certificate again, and reopens the access log. Whichever
// of them fails stays as it was, so a mistake in the file holds up no renewal or rotation.
func (s *Server) Reload(ctx context.Context) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	bad := s.loadSettings(ctx)
	now := s.settings.Load()
	if now == nil {
		return bad
	}
	certificate, err := now.readCertificate()
	if err == nil {
		s.certificate.Store(certificate)
	}
	return errors.Join(bad, err, s.access.open(now.AccessLog))
}

// loadSettings applies all of the file, or none of it.
func (s *Server) loadSettings(ctx context.Context) error {
	next, err := readSettings(s.flags)
	if err != nil {
		return err
	}
	if err := next.Validate(); err != nil {
		return err
	}
	last, certificate := s.settings.Load(), s.certificate.Load()
	if last == nil || last.Cert != next.Cert || last.Key != next.Key {
		if certificate, err = next.readCertificate(); err != nil {
			return err
		}
	}
	here := s.listener.Addr()
	if last != nil && last.Addr != next.Addr || here == nil {
		here = addrOf(next.Addr)
	}
	sources, err := parseSources(next.Upstreams, here)
	if err != nil {
		return err
	}
	// A new address must not take a connection with the old certificate, or none.
	s.accepting.Lock()
	if err = s.listener.Move(ctx, socket.Address{Name: next.Addr, Shared: next.ReusePort}); err == nil {
		s.certificate.Store(certificate)
	}
	s.accepting.Unlock()
	if err != nil {
		return err
	}

	for _, warning := range next.warnings {
		s.log.Warn(warning, "file", next.Rules)
	}
	s.upstreams.configure(ctx, next, sources)
	_ = s.gate.SetLimits(next.gate) // readSettings has validated them
	s.gate.SetShadow(next.gate.Shadow)
	if s.streams.LongestCall.Store(0); next.gate.Limit > 0 || len(next.quotas) > 0 {
		s.streams.LongestCall.Store(int64(next.Timeout - s.bounds.stream)) // so that a stream is not timed out
	}
	s.settings.Store(next)
	return nil
}

func addrOf(name string) net.Addr {
	if path, ok := socket.Path(name); ok {
		return &net.UnixAddr{Name: path, Net: "unix"}
	}
	if addr, err := net.ResolveTCPAddr("tcp", serving.WithHost(name)); err == nil {
		return addr
	}
	return nil
}

// parseSources refuses an upstream at the proxy's own address, which is an easy mistake.
func parseSources(names []string, self net.Addr) (sources []endpoint, _ error) {
	for _, name := range names {
		e, err := parseEndpoint(name)
		if err != nil {
			return nil, fmt.Errorf("upstream %q: %w", name, err)
		}
		if e.isAt(self) {
			return nil, fmt.Errorf("upstream %q is the proxy's own address: choose another with --listen", name)
		}
		sources = append(sources, e)
	}
	return sources, nil
}
