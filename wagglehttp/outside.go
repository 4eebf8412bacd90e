package wagglehttp

import (
	"io"
	"net/http"

	"github.com/waggle/waggle/internal/slot"
)

// OutsideTransport returns a transport that frees the slot of each request's context
// while it waits for the other service, as [waggle.Outside] does. It also does so
// while a read of the response's body blocks. A nil next is [http.DefaultTransport].
//
// Use it for services that the gate is not there to protect.
func OutsideTransport(next http.RoundTripper) http.RoundTripper {
	return outsideTransport{wrap(next)}
}

type outsideTransport struct{ wrapped }

func (t outsideTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	holder := slot.HolderOf(r.Context())
	if !holder.Admitted() {
		return t.next.RoundTrip(r)
	}
	var response *http.Response
	err := holder.Outside(func() (err error) {
		response, err = t.next.RoundTrip(r) //nolint:bodyclose // the caller does
		return err
	})
	hasBody := response != nil && response.Body != nil && response.Body != http.NoBody
	if err != nil {
		if hasBody {
			response.Body.Close()
		}
		return nil, err
	}
	// The body of a 101 is the connection, and its user needs its other methods.
	if hasBody && response.StatusCode != http.StatusSwitchingProtocols {
		response.Body = &outsideBody{response.Body, slot.Calls{Holder: holder}}
	}
	return response, nil
}

// An outsideBody is the body of another service's response.
type outsideBody struct {
	io.ReadCloser
	calls slot.Calls
}

func (b *outsideBody) Read(p []byte) (int, error) {
	b.calls.Begin(slot.Grace)
	n, err := b.ReadCloser.Read(p)
	if lost := b.calls.End(); lost != nil {
		return 0, lost // a decoder that got its last bytes would not look at the error
	}
	return n, err
}
