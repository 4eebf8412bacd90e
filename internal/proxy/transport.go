package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"sync"
	"sync/atomic"
	"time"
)

const (
	dialTimeout       = 10 * time.Second
	idleTimeout       = time.Minute
	maxIdle           = 4096 // connections kept for each upstream
	maxResponseHeader = 1 << 20
)

// A dialError means that an attempt sent nothing.
type dialError struct{ error }

func (e *dialError) Unwrap() error { return e.error }

// A sendCount is a context that knows how often its request has been sent.
type sendCount struct {
	context.Context
	n atomic.Int32
}

type sendCountKey struct{}

func (c *sendCount) add() { c.n.Add(1) }

func (c *sendCount) Value(key any) any {
	if key == (sendCountKey{}) {
		return c
	}
	return c.Context.Value(key)
}

// atMostTwice is a Transport's Proxy function, the one hook that can stop an attempt.
// A Transport sends a GET again when a kept connection closes on it. Once covers
// the race with an idle timeout. More would let a request that crashes a worker
// go on to every other.
func atMostTwice(r *http.Request) (*url.URL, error) {
	if r.Context().Value(sendCountKey{}).(*sendCount).n.Load() >= 2 {
		return nil, errors.New("two connections closed with no answer")
	}
	return nil, nil
}

func (u *upstream) dial(ctx context.Context) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, u.network, u.address)
	if err != nil {
		return nil, &dialError{err}
	}
	return conn, nil
}

func (u *upstream) transport(roots *x509.CertPool, onlyHTTP2 bool) *http.Transport {
	t := &http.Transport{
		DialContext:            func(ctx context.Context, _, _ string) (net.Conn, error) { return u.dial(ctx) },
		Proxy:                  atMostTwice,
		TLSClientConfig:        &tls.Config{RootCAs: roots},
		TLSHandshakeTimeout:    dialTimeout,
		Protocols:              new(http.Protocols),
		DisableCompression:     true,
		MaxIdleConnsPerHost:    maxIdle,
		IdleConnTimeout:        idleTimeout,
		MaxResponseHeaderBytes: maxResponseHeader,
	}
	t.Protocols.SetHTTP1(!onlyHTTP2)
	t.Protocols.SetHTTP2(u.scheme == "https")
	t.Protocols.SetUnencryptedHTTP2(onlyHTTP2 && u.scheme == "http")
	return t
}

// send makes one attempt, which lasts until x.call ends.
func (x *exchange) send(u *upstream, out *http.Request) (*http.Response, error) {
	out.URL.Scheme, out.URL.Host = u.scheme, u.address
	if u.network == "unix" {
		out.URL.Host = "localhost"
	}
	switch {
	case x.grpc:
		return x.sendThrough(u.grpc, out)
	case u.pool == nil:
		return x.sendThrough(u.plain, out)
	}
	return x.trip.make(x.call, u.pool, out, x)
}

func (x *exchange) sendThrough(transport *http.Transport, out *http.Request) (*http.Response, error) {
	// A Transport calls its trace from other goroutines, even after it has given up.
	var mu sync.Mutex
	over := false
	defer func() {
		mu.Lock()
		defer mu.Unlock()
		over = true
	}()
	sends := &sendCount{Context: x.call}
	res, err := transport.RoundTrip(out.WithContext(httptrace.WithClientTrace(sends, &httptrace.ClientTrace{
		WroteHeaders: sends.add,
		Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
			mu.Lock()
			defer mu.Unlock()
			if !over {
				x.inform(status, header)
			}
			return nil
		},
	})))
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		err = &dialError{err}
	}
	return res, err
}
