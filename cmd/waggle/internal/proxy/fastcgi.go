package proxy

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"
)

var errFastCGI = errors.New(`the upstream speaks FastCGI and not HTTP: put nginx or Caddy before it, as "PHP-FPM" in docs/deployment.md shows`)

// These are from the FastCGI specification.
const (
	fcgiVersion         = 1
	fcgiGetValues       = 9
	fcgiGetValuesResult = 10
	fcgiQuestion        = "FCGI_MPXS_CONNS"
)

// protocol is what is known of what an upstream speaks.
type protocol struct {
	http    atomic.Bool // it has answered
	once    sync.Once
	fastCGI atomic.Bool
}

// explain returns err, or errFastCGI if that is the cause. Given HTTP, a FastCGI server
// only closes the connection. So an upstream that has never answered is asked, once.
func (u *upstream) explain(ctx context.Context, err error) error {
	if _, unreachable := errors.AsType[*dialError](err); unreachable || ctx.Err() != nil || u.scheme != "http" || u.protocol.http.Load() {
		return err
	}
	u.protocol.once.Do(func() { u.protocol.fastCGI.Store(u.answersFastCGI(context.WithoutCancel(ctx))) })
	if u.protocol.fastCGI.Load() {
		return errFastCGI
	}
	return err
}

// stillFastCGI asks again, since an unready proxy gets no request that would show a change.
func (u *upstream) stillFastCGI(ctx context.Context) bool {
	return u.protocol.fastCGI.Load() && !u.protocol.http.Load() && u.answersFastCGI(ctx)
}

// answersFastCGI sends a management record, which runs no script.
func (u *upstream) answersFastCGI(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	conn, err := u.dialer.DialContext(ctx, u.network, u.address)
	if err != nil {
		return false
	}
	context.AfterFunc(ctx, func() { conn.Close() })
	// The padding is line ends, so that an HTTP server refuses it at once.
	const size, padding = byte(len(fcgiQuestion)), "\r\n\r\n"
	header := []byte{fcgiVersion, fcgiGetValues, 0, 0, 0, 2 + size, byte(len(padding)), 0, size, 0}
	var answer [2]byte
	if _, err = conn.Write(append(header, fcgiQuestion+padding...)); err == nil {
		_, err = io.ReadFull(conn, answer[:])
	}
	return err == nil && answer == [2]byte{fcgiVersion, fcgiGetValuesResult}
}
