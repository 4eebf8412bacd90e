package wagglehttp

import (
	"maps"
	"net/http"

	"github.com/waggle/waggle/internal/wire"
)

// Transport returns a transport that sends the target of each request's context
// along with it. A nil next is [http.DefaultTransport].
// It keeps the context's slot; [OutsideTransport] frees it.
func Transport(next http.RoundTripper) http.RoundTripper { return transport{wrap(next)} }

type transport struct{ wrapped }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	target, ok := wire.Target(r.Context())
	if !ok && r.Header[wire.TargetHeader] == nil {
		return t.next.RoundTrip(r)
	}
	sent := *r // a transport may not change its request
	sent.Header = make(http.Header, len(r.Header)+1)
	maps.Copy(sent.Header, r.Header)
	// A header copied from a client's request must not gain this service's trust.
	delete(sent.Header, wire.TargetHeader)
	if ok {
		sent.Header[wire.TargetHeader] = []string{target}
	}
	return t.next.RoundTrip(&sent)
}

// wrapped is the transport under one of ours.
type wrapped struct{ next http.RoundTripper }

func wrap(next http.RoundTripper) wrapped {
	if next == nil {
		next = http.DefaultTransport
	}
	return wrapped{next}
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] looks for.
func (t wrapped) CloseIdleConnections() { (&http.Client{Transport: t.next}).CloseIdleConnections() }
