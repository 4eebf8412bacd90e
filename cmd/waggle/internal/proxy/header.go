package proxy

import (
	"bufio"
	"iter"
	"net/http"
	"strings"
	"unsafe"
)

// listItems yields the items of a header whose values are lists with commas.
func listItems(values []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, list := range values {
			for item := range strings.SplitSeq(list, ",") {
				if item = strings.TrimSpace(item); item != "" && !yield(item) {
					return
				}
			}
		}
	}
}

// dropHopHeaders removes the headers that are about one connection.
func dropHopHeaders(h http.Header) {
	for name := range listItems(h["Connection"]) {
		if name != "keep-alive" { // Del would allocate, on most messages
			h.Del(name)
		}
	}
	for name := range h {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Authenticate", "Proxy-Authorization", "Proxy-Connection",
			"Te", "Trailer", "Transfer-Encoding", "Upgrade":
			delete(h, name)
		}
	}
}

// impliedNoCache is the string that net/http gives as Cache-Control to an HTTP/1
// message that has only Pragma: no-cache. It is a constant, and a value that was
// really sent is a copy from the network, so their addresses tell them apart.
var impliedNoCache = func() string {
	r, _ := http.ReadRequest(bufio.NewReader(strings.NewReader("GET / HTTP/1.0\r\nPragma: no-cache\r\n\r\n"))) // it is well formed
	return r.Header.Get("Cache-Control")
}()

// dropImpliedCacheControl removes a Cache-Control that net/http added.
func dropImpliedCacheControl(h http.Header) {
	if v := h["Cache-Control"]; len(v) == 1 && v[0] != "" && unsafe.StringData(v[0]) == unsafe.StringData(impliedNoCache) {
		delete(h, "Cache-Control")
	}
}

// spellWebSocket restores the spelling of RFC 6455, which some peers insist on.
func spellWebSocket(h http.Header) {
	for name, values := range h {
		if rest, ok := strings.CutPrefix(name, "Sec-Websocket-"); ok {
			delete(h, name)
			h["Sec-WebSocket-"+rest] = values
		}
	}
}

func isAlphanumeric(c byte) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// isAmbiguous reports whether a header's name has punctuation other than hyphens.
// CGI, WSGI and PHP read X_Tenant or X.Tenant as they do X-Tenant, and gunicorn
// takes SCRIPT_NAME for a setting.
func isAmbiguous(name string) bool {
	for i := range len(name) {
		if c := name[i]; c != '-' && !isAlphanumeric(c) {
			return true
		}
	}
	return false
}

// withHyphens returns the header that an ambiguous name may be taken for.
func withHyphens(name string) string {
	usual := []byte(name)
	for i, c := range usual {
		if !isAlphanumeric(c) {
			usual[i] = '-'
		}
	}
	return http.CanonicalHeaderKey(string(usual))
}
