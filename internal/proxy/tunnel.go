package proxy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"golang.org/x/net/http/httpguts"
)

// upgradeOf returns the protocol that h asks for or agrees to, if any.
func upgradeOf(h http.Header) string {
	if protocols := h["Upgrade"]; len(protocols) > 0 && httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") {
		return protocols[0]
	}
	return ""
}

// switchProtocols joins the client to the upstream, until both have finished.
// It returns an error only while the client can still be told.
func (x *exchange) switchProtocols(res *http.Response) error {
	defer res.Body.Close()
	upstream, ok := res.Body.(io.ReadWriteCloser)
	asked, got := upgradeOf(x.out.Header), upgradeOf(res.Header)
	if !ok || asked == "" || !strings.EqualFold(asked, got) {
		return fmt.Errorf("the upstream switched to the protocol %q, and the client asked for %q", got, asked)
	}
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
		join(x.call, client, io.MultiReader(early, client), upstream)
	}
	return nil
}

type halfCloser interface{ CloseWrite() error }

// join copies both ways until both have ended, either breaks, or ctx ends.
func join(ctx context.Context, client io.WriteCloser, fromClient io.Reader, upstream io.ReadWriteCloser) {
	cut := func() {
		client.Close()
		upstream.Close()
	}
	defer context.AfterFunc(ctx, cut)()
	pass := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		if half, ok := to.(halfCloser); err != nil || !ok || half.CloseWrite() != nil {
			cut()
		}
	}
	var up sync.WaitGroup
	up.Go(func() { pass(upstream, fromClient) })
	pass(client, upstream)
	up.Wait()
}
