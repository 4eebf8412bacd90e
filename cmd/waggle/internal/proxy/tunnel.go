package proxy

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// upgradesOf returns the protocols that h asks for or agrees to.
func upgradesOf(h http.Header) (protocols []string) {
	if h["Upgrade"] == nil || !httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") {
		return nil
	}
	return slices.Collect(listItems(h["Upgrade"]))
}

// carriesHTTP reports whether a client could send requests through a tunnel of
// this protocol. Those would skip the gate and the filtering of headers.
func carriesHTTP(protocol string) bool {
	name, _, _ := strings.Cut(strings.ToLower(protocol), "/")
	return name == "h2c" || name == "h2" || name == "http" || name == "tls"
}

// offered reports whether the upstream was asked to switch to each of protocols.
func (x *exchange) offered(protocols []string) bool {
	for _, got := range protocols {
		if !slices.ContainsFunc(x.upgrades, func(asked string) bool { return strings.EqualFold(asked, got) }) {
			return false
		}
	}
	return len(protocols) > 0
}

// switchProtocols joins the client to the upstream, until both have finished.
// It returns an error only while the client can still be told.
func (x *exchange) switchProtocols(res *http.Response) error {
	defer res.Body.Close()
	upstream, ok := res.Body.(io.ReadWriteCloser)
	if got := upgradesOf(res.Header); !ok || !x.offered(got) {
		return fmt.Errorf("the upstream switched to the protocol %q, and the client asked for %q", got, x.upgrades)
	}
	spellWebSocket(res.Header)
	// net/http forgets a connection that it hands over.
	x.server.tunnels.Add(1)
	x.record.tunnel = true
	x.server.connections.open.Add(1)
	client, buffers, err := x.response.control().Hijack()
	if err != nil {
		return err
	}
	defer client.Close()
	x.response.hijacked()
	fmt.Fprint(buffers, "HTTP/1.1 101 Switching Protocols\r\n")
	_ = res.Header.Write(buffers) // Flush reports for all three
	fmt.Fprint(buffers, "\r\n")
	if x.record.fault = buffers.Flush(); x.record.fault == nil {
		// Reading the end through buffers would cancel the request, and so both directions.
		early := io.LimitReader(buffers, int64(buffers.Reader.Buffered()))
		join(x.call, tunnelEnd{io.MultiReader(early, client), client}, tunnelEnd{upstream, x.upstreamConn})
	}
	return nil
}

type halfCloser interface{ CloseWrite() error }

// A tunnelEnd is a connection, and a reader that starts with what was buffered from it.
type tunnelEnd struct {
	in   io.Reader
	conn net.Conn
}

// join copies both ways until both have ended, either breaks, or ctx ends. A break
// is passed on as a reset, so that it does not look like the end of the data.
func join(ctx context.Context, client, upstream tunnelEnd) {
	defer context.AfterFunc(ctx, func() {
		reset(client.conn)
		reset(upstream.conn)
	})()
	pass := func(to, from tunnelEnd) {
		if _, err := io.Copy(to.conn, from.in); err != nil || to.conn.(halfCloser).CloseWrite() != nil {
			reset(to.conn)
			from.conn.Close()
		}
	}
	var up sync.WaitGroup
	up.Go(func() { pass(upstream, client) })
	pass(client, upstream)
	up.Wait()
}
