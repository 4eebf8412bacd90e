package proxy

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/textproto"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A peer is one end of an HTTP/2 connection, with one stream in use at a time.
type peer struct {
	*http2.Framer
	stream uint32
}

func newPeer(c net.Conn) *peer {
	p := &peer{Framer: http2.NewFramer(c, c), stream: 1}
	p.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = p.WriteSettings() // the next read reports any error, here and below
	_ = p.WriteWindowUpdate(0, 1<<30)
	return p
}

func (p *peer) writeFields(pseudo []hpack.HeaderField, h textproto.MIMEHeader, end bool) {
	var block bytes.Buffer
	encoder := hpack.NewEncoder(&block)
	encoder.SetMaxDynamicTableSize(0)
	for _, name := range slices.Sorted(maps.Keys(h)) {
		for _, value := range h[name] {
			pseudo = append(pseudo, hpack.HeaderField{Name: strings.ToLower(name), Value: value})
		}
	}
	for _, field := range pseudo {
		_ = encoder.WriteField(field)
	}
	_ = p.WriteHeaders(http2.HeadersFrameParam{StreamID: p.stream, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: end})
}

// write sends as much of m as HTTP/2 can carry in one window, and resets the stream if m is broken.
func (p *peer) write(m message) {
	if m.start != "" {
		pseudo := []hpack.HeaderField{{Name: ":status", Value: m.start}}
		method, target, isRequest := strings.Cut(m.start, " ")
		if isRequest {
			pseudo = []hpack.HeaderField{
				{Name: ":method", Value: method}, {Name: ":scheme", Value: "http"},
				{Name: ":authority", Value: m.header.Get("Host")}, {Name: ":path", Value: absoluteForm.ReplaceAllString(target, "")},
			}
			m.header.Del("Host")
			if len(m.trailer) > 0 { // or it would be dropped, as documented
				m.header.Set("Trailer", strings.Join(slices.Collect(maps.Keys(m.trailer)), ","))
			}
		}
		dropHops(m.header)
		last := !m.broken && len(m.trailer) == 0 && (isRequest || m.start >= "200")
		if p.writeFields(pseudo, m.header, last && m.body == ""); m.body != "" {
			_ = p.WriteData(p.stream, last, []byte(m.body[:min(len(m.body), 16<<10)]))
		}
	}
	if m.broken {
		_ = p.WriteRSTStream(p.stream, http2.ErrCodeInternal)
	} else if len(m.trailer) > 0 {
		p.writeFields(nil, m.trailer, true)
	}
}

func (p *peer) read() (m message) {
	for {
		frame, err := p.ReadFrame()
		if err != nil {
			return message{broken: true}
		}
		switch f := frame.(type) {
		case *http2.SettingsFrame:
			if !f.IsAck() {
				_ = p.WriteSettingsAck()
			}
		case *http2.RSTStreamFrame:
			if p.stream == f.StreamID && (m.start != "" || f.ErrCode == http2.ErrCodeInternal) {
				m.broken = true
				return m
			}
		case *http2.DataFrame:
			if m.body += string(f.Data()); f.StreamEnded() {
				return m
			}
		case *http2.MetaHeadersFrame:
			h := textproto.MIMEHeader{}
			for _, field := range f.RegularFields() {
				h.Add(field.Name, field.Value)
			}
			h.Del("Content-Length")
			h.Del("Trailer")
			switch status := f.PseudoValue("status"); {
			case m.start != "":
				m.trailer = h
			case status != "":
				if m.start, m.header = status, h; status < "200" {
					return m
				}
			default:
				h.Set("Host", f.PseudoValue("authority"))
				p.stream, m.start, m.header = f.StreamID, f.PseudoValue("method")+" "+f.PseudoValue("path"), h
			}
			if f.StreamEnded() {
				return m
			}
		}
	}
}

func (r *rig) serveHTTP2(c net.Conn) {
	_, _ = io.CopyN(io.Discard, c, int64(len(http2.ClientPreface)))
	for p := newPeer(c); ; {
		request := p.read()
		if request.broken {
			return
		}
		r.mu.Lock()
		s := r.script
		r.seen = append(r.seen, request)
		r.mu.Unlock()
		for in, last := bufio.NewReader(strings.NewReader(s.response)), false; !last; {
			m := readMessage(in, s.method)
			last = m.broken || m.start >= "200"
			p.write(m)
		}
	}
}

func (r *rig) playHTTP2(s script, to net.Addr) (requests, responses []message) {
	r.mu.Lock()
	r.script, r.seen = s, nil
	r.mu.Unlock()
	conn := must(new(net.Dialer).DialContext(r.t.Context(), "tcp", to.String()))
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	fmt.Fprint(conn, http2.ClientPreface)
	p := newPeer(conn)
	p.write(readMessage(bufio.NewReader(strings.NewReader(s.request)), ""))
	for last := false; !last; {
		m := p.read()
		responses, last = append(responses, m), m.broken || m.start >= "200"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen, responses
}

func TestGeneratedHTTP2MessagesArriveAsTheyDoDirect(t *testing.T) {
	r := &rig{t: t, http2: true}
	r.upstream = listen(t, "tcp", r.serveHTTP2)
	r.front = start(t, Config{}, "h2c://"+r.upstream.String())
	for seed := range uint64(200) {
		g := generator{rand.New(rand.NewPCG(seed, 2))}
		s := g.script()
		if s.http10 = false; g.IntN(4) == 0 {
			s.response = s.response[:g.IntN(len(s.response))]
		}
		r.compare(fmt.Sprint("seed ", seed), s)
	}
}
