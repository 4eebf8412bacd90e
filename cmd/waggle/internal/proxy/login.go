package proxy

import (
	"net/http"
	"strings"
)

// A login is a private connection to an upstream. NTLM and Negotiate authenticate
// a connection and not a request, so one that has carried them serves no other client.
type login struct {
	upstream  *upstream // nil if there is no login
	transport *http.Transport
}

// authenticatesConnection reports whether h has credentials of such a scheme.
func authenticatesConnection(h http.Header) bool {
	for _, credentials := range h["Authorization"] {
		for _, scheme := range [...]string{"NTLM", "Negotiate", "Kerberos"} {
			if strings.EqualFold(credentials[:min(len(scheme), len(credentials))], scheme) {
				return true
			}
		}
	}
	return false
}

// transportTo returns the private transport to u, and ends any login elsewhere.
func (l *login) transportTo(u *upstream) *http.Transport {
	if l.upstream != u {
		l.close()
		l.upstream, l.transport = u, u.newTransport(onlyHTTP1)
		// A login must outlast a wait in the queue. The client chooses when to
		// reuse this connection, as it would with no proxy.
		l.transport.IdleConnTimeout = longIdle
	}
	return l.transport
}

func (l *login) close() {
	if l.upstream != nil {
		l.transport.CloseIdleConnections()
	}
}

// findLogin returns the login that the request must use, or nil.
func (x *exchange) findLogin() *login {
	switch credentials := authenticatesConnection(x.request.Header); {
	case x.request.ProtoMajor == 1 && (credentials || x.client.login.upstream != nil):
		return &x.client.login
	case credentials: // an HTTP/2 connection may carry the requests of many users
		x.ownLogin = new(login)
	}
	return x.ownLogin
}
