package proxy

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle"
)

// A Transport has its own rules for sending a request again, and they are too free:
// it repeats any request with an Idempotency-Key, and a GET on every kept connection
// in turn. So its resends are stopped with errResend, and decided here. The exception
// is a request with no body that an HTTP/2 server refused, which it resends safely.

const (
	// resendFor bounds how long an upstream may go on turning a request away.
	resendFor = 10 * time.Second
	// maxResendPause bounds the random pause between those resends.
	maxResendPause = 100 * time.Millisecond
)

var (
	errResend = errors.New("the upstream closed the connection or refused the stream, with no answer")
	errStray  = errors.New("the upstream sent more than its last response")
)

// roundTrip sends the request to an upstream, and to another only if it could
// not connect to that one.
func (x *exchange) roundTrip() (res *http.Response, from *upstream, err error) {
	login := x.findLogin()
	var u *upstream
	if login != nil && login.upstream != nil && !login.upstream.retired.Load() {
		u = login.upstream
	}
	for ; ; u = nil {
		if u = x.server.upstreams.assign(x.work, &x.visit, u); u == nil {
			return nil, nil, cmp.Or(err, x.work.Err(), waggle.ErrWaitedTooLong)
		}
		if x.record.upstream = u; x.visit.standing.Load() {
			x.resetTimeout()
			x.visit.standing.Store(false)
		}
		if res, err = x.send(u, x.transportTo(u, login)); err == nil {
			return res, u, nil
		}
		err = u.explain(x.call, err)
		if _, unsent := errors.AsType[*dialError](err); !x.blame(u, err) || !unsent || !x.body.repeatable() {
			return nil, u, err
		}
		x.visit.tried = append(x.visit.tried, u)
		x.slot.IgnoreLength() // the failed attempt would count as work
	}
}

func (x *exchange) transportTo(u *upstream, login *login) *http.Transport {
	switch {
	case x.grpc, u.usual == u.http2 && len(x.upgrades) == 0: // HTTP/2 has no logins
		return u.http2
	case login != nil:
		return login.transportTo(u)
	case len(x.upgrades) > 0:
		return u.http1
	}
	return u.usual
}

// send tries u until it answers, or the request may not be sent again.
func (x *exchange) send(u *upstream, transport *http.Transport) (*http.Response, error) {
	var giveUp time.Time
	for pause := time.Duration(0); ; pause = min(2*pause+time.Millisecond, maxResendPause) {
		a := &attempt{Context: x.call, x: x}
		res, err := a.run(u, transport)
		if err == nil || x.call.Err() != nil || !x.body.repeatable() || x.body.fault() != nil || !a.mayResend(err) {
			return res, err
		}
		if now := time.Now(); giveUp.IsZero() {
			giveUp = now.Add(resendFor)
		} else if now.After(giveUp) {
			return nil, err
		}
		x.slot.IgnoreLength()
		time.Sleep(rand.N(pause + 1))
	}
}

// An attempt is one sending of a request. It is also that request's context, which
// is how the Transport's Proxy function finds it.
type attempt struct {
	context.Context
	x     *exchange
	url   url.URL
	trace httptrace.ClientTrace

	conn   *http1Conn // nil for HTTP/2
	reused bool
	stray  atomic.Bool // the response had been read before the request was sent

	mu   sync.Mutex
	over bool // a Transport may call the trace after RoundTrip has returned
}

type attemptKey struct{}

func (a *attempt) Value(key any) any {
	if key == (attemptKey{}) {
		return a
	}
	return a.Context.Value(key)
}

// stopResend is a Transport's Proxy function, which it calls before it takes each connection.
func stopResend(r *http.Request) (*url.URL, error) {
	if a, ok := r.Context().Value(attemptKey{}).(*attempt); ok && a.conn != nil { // a health check is none
		return nil, errResend
	}
	return nil, nil
}

// noRewind is a request's GetBody, which a Transport calls only to send it again.
func noRewind() (io.ReadCloser, error) { return nil, errResend }

// request returns what is sent to u.
func (a *attempt) request(u *upstream) *http.Request {
	in := a.x.request
	a.url = a.x.urlAt(u)
	a.trace = httptrace.ClientTrace{GotConn: a.gotConn, GotFirstResponseByte: a.checkStray, Got1xxResponse: a.got1xx}
	out := (&http.Request{
		Method: in.Method, URL: &a.url, Host: in.Host, Header: in.Header,
		ContentLength: in.ContentLength, Trailer: in.Trailer, GetBody: noRewind,
	}).WithContext(httptrace.WithClientTrace(a, &a.trace))
	a.x.body.attach(out)
	return out
}

func (a *attempt) run(u *upstream, transport *http.Transport) (*http.Response, error) {
	res, err := transport.RoundTrip(a.request(u))
	a.mu.Lock()
	a.over = true
	a.mu.Unlock()
	if a.conn != nil {
		defer a.conn.end(a)
	}
	switch {
	case err != nil:
		return nil, err
	case a.stray.Load():
		res.Body.Close()
		return nil, errStray
	case res.StatusCode < http.StatusContinue, res.StatusCode > 999: // the HTTP/2 client takes any number
		res.Body.Close()
		return nil, errors.New("the response's status is not from 100 to 999")
	case a.conn == nil:
		return res, nil
	case res.Close:
		res.Header["Connection"] = a.conn.nextConnection()
	}
	a.x.upstreamConn = a.conn.Conn
	return res, nil
}

func (a *attempt) gotConn(info httptrace.GotConnInfo) {
	if conn, ok := info.Conn.(*http1Conn); ok {
		a.conn, a.reused = conn, info.Reused
		conn.begin(a)
	}
}

// checkStray keeps what an upstream sent after one client's response from passing for another's.
func (a *attempt) checkStray() {
	if a.conn == nil {
		return
	}
	if _, received := a.conn.progress(); !received {
		a.stray.Store(true)
		a.conn.Close()
	}
}

func (a *attempt) got1xx(status int, header textproto.MIMEHeader) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.over || a.stray.Load() {
		return nil
	}
	if a.conn != nil {
		header["Connection"] = a.conn.nextConnection()
	}
	if status >= http.StatusContinue {
		a.x.inform(status, http.Header(header))
	}
	return nil
}

var safeMethods = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace}

// mayResend reports whether the request can have had no effect, and another attempt may do better.
func (a *attempt) mayResend(err error) bool {
	if a.conn == nil {
		return errors.Is(err, errResend) // REFUSED_STREAM or GOAWAY
	}
	sent, received := a.conn.progress()
	switch {
	case !a.reused:
		return false
	case !sent && !errors.Is(err, errStray): // with errStray, the writing may not have ended
		return true
	case a.x.repeated || !slices.Contains(safeMethods, a.x.request.Method):
		return false
	}
	// Once covers the race with a closing connection. More would let a request
	// that crashes a worker go on to every other.
	a.x.repeated = true
	return !received || errors.Is(err, errResend)
}
