package proxy

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http/httputil"
	"net/textproto"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/waggle/waggle/internal/spool"
)

// These tests send the same bytes to an upstream directly and through the proxy,
// and compare what each end reads. They parse messages themselves, because net/http
// would hide the changes that it makes. The differences that docs/proxy.md lists
// are in asForwarded and asRelayed, and no others are allowed.

// A message is a request or a response as its recipient read it. Framing and the
// case of names are not kept.
type message struct {
	start           string // a request's method and target, or a response's status
	header, trailer textproto.MIMEHeader
	body            string
	broken          bool
}

func (m message) String() string {
	return fmt.Sprintf("%q %q, %d bytes %.20q, trailer %q, broken %v", m.start, m.header, len(m.body), m.body, m.trailer, m.broken)
}

func (m message) equal(o message) bool {
	return m.start == o.start && m.body == o.body && m.broken == o.broken &&
		maps.EqualFunc(m.header, o.header, slices.Equal) && maps.EqualFunc(m.trailer, o.trailer, slices.Equal)
}

// readMessage reads a request if method is empty, and otherwise a response to one.
func readMessage(in *bufio.Reader, method string) (m message) {
	text := textproto.NewReader(in)
	fields := func() (textproto.MIMEHeader, error) {
		var block strings.Builder
		for line := ""; line != "\r\n"; block.WriteString(line) {
			var err error
			if line, err = in.ReadString('\n'); err != nil {
				return nil, err
			}
		}
		return textproto.NewReader(bufio.NewReader(strings.NewReader(block.String()))).ReadMIMEHeader()
	}
	line, _ := text.ReadLine()
	header, err := fields()
	if err != nil {
		return message{broken: true}
	}
	words := strings.Fields(line)
	if m.header, m.start = header, words[1]; method == "" {
		m.start = words[0] + " " + words[1]
	}
	var body bytes.Buffer
	switch length, sized := header["Content-Length"]; {
	case method == "HEAD", method != "" && (m.start < "200" || m.start == "204" || m.start == "304"):
	case header.Get("Transfer-Encoding") == "chunked":
		if _, err = body.ReadFrom(httputil.NewChunkedReader(in)); err == nil {
			m.trailer, err = fields()
		}
	case sized:
		_, err = io.CopyN(&body, in, must(strconv.ParseInt(length[0], 10, 64)))
	case method != "":
		_, err = body.ReadFrom(in)
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		panic("a message neither ended nor broke")
	}
	m.body, m.broken = body.String(), err != nil
	if method != "HEAD" { // where it describes the resource, and is no framing
		header.Del("Content-Length")
	}
	header.Del("Transfer-Encoding")
	header.Del("Trailer")
	return m
}

func dropHops(h textproto.MIMEHeader) {
	for name := range strings.SplitSeq(strings.Join(h["Connection"], ",")+",Connection,Keep-Alive,Proxy-Authenticate,Proxy-Authorization,Proxy-Connection,TE,Upgrade", ",") {
		h.Del(strings.TrimSpace(name))
	}
}

var (
	absoluteForm = regexp.MustCompile(`^http://[^/?]*`)
	unescaped    = regexp.MustCompile("[^!-~]|[\"#<>\\\\^`{|}]")
	withheld     = regexp.MustCompile(`[^A-Za-z0-9-]|^(X-Forwarded-.*|X-Real-Ip|Forwarded|Expect|Waggle-Target-Ms)$`)
)

// upstreamTarget returns the target that the upstream should get for a client's.
func upstreamTarget(target string) string {
	path, query, asks := strings.Cut(absoluteForm.ReplaceAllString(target, ""), "?")
	if path == "" {
		path = "/"
	} else if strings.HasPrefix(path, "//") {
		path = unescaped.ReplaceAllStringFunc(path, func(s string) string { return "%" + strings.ReplaceAll(fmt.Sprintf("% X", s), " ", "%") })
	}
	if asks {
		path += "?" + query
	}
	return path
}

// asForwarded makes the documented changes to a request.
func asForwarded(m message, scheme string) message {
	method, target, _ := strings.Cut(m.start, " ")
	m.start = method + " " + upstreamTarget(target)
	h, trailers := m.header, strings.Contains(m.header.Get("Te"), "trailers")
	if dropHops(h); trailers {
		h.Set("Te", "trailers")
	}
	for _, fields := range []textproto.MIMEHeader{h, m.trailer} {
		maps.DeleteFunc(fields, func(name string, _ []string) bool { return withheld.MatchString(name) })
	}
	agent := h.Get("User-Agent")
	if h.Del("User-Agent"); agent != "" {
		h.Set("User-Agent", agent)
	}
	h["X-Forwarded-For"], h["X-Forwarded-Host"], h["X-Forwarded-Proto"] = []string{"127.0.0.1"}, h["Host"], []string{scheme}
	return m
}

// asRelayed makes the documented changes to the responses to one request.
func asRelayed(responses []message, http10, http2 bool) []message {
	for i := range responses {
		m := &responses[i]
		upgrade := m.header["Upgrade"]
		if dropHops(m.header); m.start == "426" && upgrade != nil {
			m.header["Upgrade"] = upgrade
		}
		if m.start == "304" && !http2 {
			m.header.Del("Content-Type")
		}
		if (m.start == "304" || m.start == "204") && !http2 {
			m.header.Del("Content-Length")
		}
		if http10 {
			m.trailer = nil
		}
	}
	if http10 {
		return responses[len(responses)-1:]
	}
	return responses
}

// A script is one generated exchange, as bytes.
type script struct {
	method, request string
	http10          bool
	halfClose       bool // the client ends its side after the request
	response        string
	closes          bool // the upstream ends the connection after its response
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) some(most int, choices ...string) (text string) {
	for _, i := range g.Perm(len(choices))[:g.IntN(most+1)] {
		text += choices[i]
	}
	return text
}

func (g generator) fields(most int, more ...string) string {
	choices := append(more, "Pragma: no-cache", "Cache-Control: no-cache", "cache-control: max-age=1", "x-lower: a", "X-UPPER:b", "X-Empty:",
		"X-Twice: 1\r\nX-Twice: 2", "X-Spaces: \t a  b ", "X-Latin: caf\xe9", "X-Long: "+strings.Repeat("x", 5000), "X-Hop: 1", "Keep-Alive: timeout=5",
		"Content-Type: text/plain; charset=x", "Content-Encoding: gzip", "Under_Score: 1", "Dot.Ted: 1", "Via: 1.1 other", "Proxy-Connection: keep-alive")
	for i := range choices {
		choices[i] += "\r\n"
	}
	return g.some(most, choices...)
}

// body returns the end of a header, and what follows it.
func (g generator) body(framing string) string {
	body := make([]byte, []int{0, 1, 100, 5000, 70_000, spool.Memory + 1}[min(g.IntN(6), g.IntN(7))])
	for i := range body {
		body[i] = byte(g.Uint32())
	}
	switch framing {
	case "sized":
		return fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(body), body)
	case "chunked":
		text := bytes.NewBufferString(g.pick("", "Trailer: Digest\r\n") + "Transfer-Encoding: chunked\r\n\r\n")
		for part := range slices.Chunk(body, 1+len(body)/(1+g.IntN(4))) {
			fmt.Fprintf(text, "%x%s\r\n%s\r\n", len(part), g.pick("", ";note=1"), part)
		}
		return text.String() + "0\r\n" + g.some(2, "Digest: sum\r\n", "X-Late: 1\r\nX-Late: 2\r\n", "Late_Name: 1\r\n") + "\r\n"
	case "close":
		return "\r\n" + string(body)
	}
	return "\r\n"
}

func (g generator) script() script {
	s := script{method: g.pick("GET", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "PROPFIND", "get"), http10: g.IntN(3) == 0}
	target := g.pick("", "", "http://shop.example:81") + g.pick("/", "/", "//") +
		g.some(5, "a", "/", "//", "/../", "/./", "%2F", "%2e%2e", "%25", "%00", "%C3%A9", "é", "\xff", "|", "{b}", "[c]", ";d=1", "+", "\"", "\\", "#", "*", ":", "@", "~") +
		g.pick("", "", "?", "?"+g.some(4, "a=1", "&", "&&", ";", "%zz", "é", "?", "=", "+", "%20", "#"))
	if s.method == "OPTIONS" && g.IntN(2) == 0 {
		target = "*"
	}
	version, framing := "1.1", g.pick("none", "sized", "chunked")
	if s.http10 {
		version, framing = "1.0", g.pick("none", "sized")
	}
	s.request = fmt.Sprintf("%s %s HTTP/%s\r\nHost: shop.example:81\r\n", s.method, target, version) + g.fields(7,
		"Connection: X-Hop", "Connection: close", "Connection: keep-alive", "TE: trailers, deflate", "User-Agent: one", "User-Agent: two", "User-Agent:",
		"Cookie: a=1\r\nCookie: b=2", "Accept-Encoding: br", "Range: bytes=0-1", "Idempotency-Key: 1", "Authorization: Basic YQ==", "Proxy-Authorization: Basic YQ==",
		"X-Forwarded-For: 192.0.2.1", "Forwarded: for=x", "X-Real-IP: 192.0.2.1", "Waggle-Target-Ms: 1", "Upgrade: unasked", "Priority: u=1") + g.body(framing)

	s.response = g.some(2, "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 102 Processing\r\n\r\n", "HTTP/1.1 103 Early Hints\r\nLink: </a>\r\nLink: </b>\r\n\r\n")
	status := g.pick("200 OK", "200 Fine", "200", "201 Created", "204 No Content", "206 Partial", "301 Moved", "304 Not Modified", "404 No", "426 Upgrade", "500 Oops", "599 Odd")
	version, framing = g.pick("1.1", "1.1", "1.0"), g.pick("sized", "chunked", "close")
	if version == "1.0" && framing == "chunked" {
		framing = "close"
	}
	body := g.body(framing)
	if s.method == "HEAD" || status[1:3] == "04" && status[0] != '4' {
		body = body[:strings.Index("\r\n"+body, "\r\n\r\n")+2]
	}
	header := g.fields(6, "Connection: X-Hop", "Connection: close, X-Hop", "Set-Cookie: a=1\r\nSet-Cookie: b=2", "Location: //x/%2f", "ETag: \"a\"",
		"Upgrade: websocket", "Server: app", "Date: Sat, 01 Jan 2000 00:00:00 GMT", "WWW-Authenticate: Basic", "Proxy-Authenticate: Basic")
	s.response += fmt.Sprintf("HTTP/%s %s\r\n%s%s", version, status, header, body)
	s.closes = framing == "close"
	return s
}

// A rig is a scripted upstream with a proxy before it.
type rig struct {
	front
	t        *testing.T
	upstream net.Addr
	tls      *tls.Config // nil for none, on both sides
	http2    bool        // on both sides

	mu     sync.Mutex
	script script
	seen   []message
}

func eachRig(t *testing.T, test func(*rig)) {
	for _, kind := range []string{"tcp", "unix", "tls"} {
		t.Run(kind, func(t *testing.T) {
			r, c, network, scheme := &rig{t: t}, Config{}, "tcp", "http://"
			switch kind {
			case "unix":
				network, scheme = "unix", "unix:"
			case "tls":
				c.Cert, c.Key, r.tls = testTLS(t)
				c.UpstreamCA, scheme = c.Cert, "https://"
			}
			r.upstream = listen(t, network, r.serve)
			r.front = start(t, c, scheme+r.upstream.String())
			test(r)
		})
	}
}

func (r *rig) serve(c net.Conn) {
	if r.tls != nil {
		c = tls.Server(c, r.tls)
		defer c.Close()
	}
	for in := bufio.NewReader(c); ; {
		request := readMessage(in, "")
		if request.start == "" {
			return
		}
		r.mu.Lock()
		s := r.script
		r.seen = append(r.seen, request)
		r.mu.Unlock()
		if request.broken {
			return
		}
		if _, err := io.WriteString(c, s.response); err != nil || s.closes {
			return
		}
	}
}

// play returns the requests that the upstream read, and the responses that the client did.
func (r *rig) play(s script, to net.Addr) (requests, responses []message) {
	r.mu.Lock()
	r.script, r.seen = s, nil
	r.mu.Unlock()
	conn := must(new(net.Dialer).DialContext(r.t.Context(), to.Network(), to.String()))
	if r.tls != nil {
		conn = tls.Client(conn, r.tls)
	}
	defer conn.Close()
	must(0, conn.SetDeadline(time.Now().Add(patience)))
	must(io.WriteString(conn, s.request))
	if s.halfClose {
		_ = conn.(halfCloser).CloseWrite() // the other end may have closed already
	}
	for in := bufio.NewReader(conn); ; {
		m := readMessage(in, s.method)
		if responses = append(responses, m); m.broken || m.start >= "200" {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen, responses
}

// compare plays s both ways, and reports any difference that is not documented.
func (r *rig) compare(name string, s script) {
	play := r.play
	if r.http2 {
		play = r.playHTTP2
	}
	sent, want := play(s, r.upstream)
	seen, got := play(s, r.listener.Addr())
	scheme, _, _ := strings.Cut(r.URL(), ":")
	request := asForwarded(sent[0], scheme)
	for _, name := range []string{requestIDHeader, requestStartHeader} { // the proxy chooses their values
		if len(seen) == 1 {
			request.header[name] = []string{seen[0].header.Get(name)}
		}
	}
	if len(seen) != 1 || !seen[0].equal(request) {
		r.t.Errorf("%s: the upstream read\n%.900v, want\n%.900v", name, seen, request)
	}

	want = asRelayed(want, s.http10, r.http2)
	for _, m := range got {
		m.header.Del("Connection") // the proxy's own
	}
	wantLast, gotLast := &want[len(want)-1], &got[len(got)-1]
	if wantLast.header["Date"] == nil {
		gotLast.header.Del("Date")
	}
	switch {
	case wantLast.start == "" && gotLast.start == "502": // it broke in the header
		*gotLast = *wantLast
	case wantLast.broken && gotLast.broken && strings.HasPrefix(wantLast.body, gotLast.body): // the client may get less before the break
		if gotLast.body = wantLast.body; gotLast.start == "" {
			*gotLast = *wantLast
		}
	}
	if !slices.EqualFunc(got, want, message.equal) {
		r.t.Errorf("%s: for %.60q the client read\n%.900v, want\n%.900v", name, s.request, got, want)
	}
}

func TestGeneratedMessagesArriveAsTheyDoDirect(t *testing.T) {
	seed := uint64(0)
	eachRig(t, func(r *rig) {
		for range 150 {
			seed++
			g := generator{rand.New(rand.NewPCG(seed, 0))}
			s := g.script()
			if g.IntN(4) == 0 {
				s.response, s.closes = s.response[:1+g.IntN(len(s.response))], true
			}
			r.compare(fmt.Sprint("seed ", seed), s)
			if s.closes { // unannounced, so the next request could cross the closing
				r.upstreams.close()
			}
		}
	})
}

func TestBreakAtEveryPointOfAResponse(t *testing.T) {
	eachRig(t, func(r *rig) {
		// An upstream that has never answered would also be asked whether it speaks FastCGI.
		r.compare("whole", script{method: "POST", request: "POST / HTTP/1.1\r\nHost: h\r\n\r\n", response: okResponse})
		for _, response := range []string{
			"HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nbody",
			"HTTP/1.1 103 E\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nbo\r\n2\r\ndy\r\n0\r\nSum: 1\r\n\r\n",
		} {
			for at := range len(response) {
				for _, version := range []string{"1.0", "1.1"} {
					r.compare(fmt.Sprintf("%q", response[:at]), script{
						method: "POST", request: "POST / HTTP/" + version + "\r\nHost: h\r\n\r\n", http10: version == "1.0", response: response[:at], closes: true,
					})
				}
			}
		}
	})
}

func TestBrokenRequestNeverReachesTheUpstream(t *testing.T) {
	eachRig(t, func(r *rig) {
		for _, request := range []string{
			"POST / HTTP/1.0\r\nContent-Length: 4\r\n\r\nbody",
			"POST / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nbody\r\n0\r\nSum: 1\r\n\r\n",
		} {
			for at := 1; at < len(request); at++ {
				seen, got := r.play(script{method: "POST", request: request[:at], halfClose: true, response: okResponse}, r.listener.Addr())
				if len(seen) > 0 || !got[0].broken && got[0].start != "400" {
					r.t.Errorf("after %q the upstream read %v, and the client %v", request[:at], seen, got)
				}
			}
		}
	})
}
