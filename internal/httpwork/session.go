package httpwork

import (
	"hash/maphash"
	"net"
	"net/http"
	"strings"

	"github.com/waggle/waggle/internal/pathclass"
)

var visitorSeed = maphash.MakeSeed()

// visitorOf tells clients apart by address and program. Cookies would not do, as some
// change with every page. A client that lies can show only words that it knows itself.
func visitorOf(r *http.Request) pathclass.Visitor {
	address := r.RemoteAddr
	if forwarded := r.Header["X-Forwarded-For"]; len(forwarded) > 0 {
		address, _, _ = strings.Cut(forwarded[0], ",")
	}
	if host, _, err := net.SplitHostPort(address); err == nil { // some load balancers forward the port too
		address = host
	}
	return pathclass.Visitor(maphash.Comparable(visitorSeed, [2]string{address, r.UserAgent()}))
}

// A cookie is a login or a session if its name has a word of the first set, and none
// of the second. A word that ends in "=" must end the name.
var (
	sessionWords = newWords("sess", "sid=", "auth", "login", "logged", "remember", "token=", "jwt", "userid=",
		"wordpress_sec", "identity.application", "aspnetcore.cookies")
	// Anonymous visitors get these, from analytics scripts and from forms.
	visitorWords = newWords("csrf", "xsrf", "verification", "author_", "mwuser-", "_hj", "_uet", "_vwo", "_pk_", "__stripe",
		"ai_session", "amp_token", "amplitude", "analytics", "intercom", "optimizely", "rl_session", "sbjs_")
)

func hasSession(h http.Header) bool {
	if h["Authorization"] != nil {
		return true
	}
	for _, line := range h["Cookie"] {
		for cookie := range strings.SplitSeq(line, ";") {
			end := strings.IndexByte(cookie, '=') + 1
			if name := cookie[:end]; end < len(cookie) && sessionWords.in(name) && !visitorWords.in(name) {
				return true
			}
		}
	}
	return false
}

// words are kept by the low bits of their first byte, which a letter has in either case.
type words [32][]string

func newWords(list ...string) *words {
	var ws words
	for _, word := range list {
		ws[word[0]%32] = append(ws[word[0]%32], word)
	}
	return &ws
}

// in reports whether text holds any of the words, in any case.
func (ws *words) in(text string) bool {
	for i := range len(text) {
		for _, word := range ws[text[i]%32] {
			if len(text)-i >= len(word) && strings.EqualFold(text[i:i+len(word)], word) {
				return true
			}
		}
	}
	return false
}
