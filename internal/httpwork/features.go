package httpwork

import (
	"net/http"
	"net/url"
	"strconv"

	"github.com/waggle/waggle/internal/length"
)

// A Body is what is known of a request's body before the request runs.
type Body struct {
	Size  int64  // not positive if there is none, or it is unknown
	Start []byte // needed only if the request [MayNameOperation]
}

// Features returns what may explain the length of r: Waggle's own keys, the given
// ones, and then the query. That is last so that a client cannot push the others out.
func Features(r *http.Request, given string, body Body) string {
	own := make([]byte, 0, 128)
	if body.Size > 0 {
		own = strconv.AppendInt(append(own, "&(body)="...), body.Size, 10)
	}
	if hasSession(r.Header) {
		own = append(own, "&(session)=1"...)
	}
	if r.Header["If-None-Match"] != nil || r.Header["If-Modified-Since"] != nil {
		own = append(own, "&(conditional)=1"...)
	}
	if name := operation(r, body.Start); name != "" {
		own = append(append(own, "&(operation)="...), url.QueryEscape(name)...)
	}
	if given != "" {
		own = append(append(own, '&'), given...)
	}
	query := r.URL.RawQuery
	switch {
	case len(own) == 0:
		return query
	case query == "":
		return string(own[1:])
	}
	return string(own[1:]) + "&" + query[:min(len(query), length.MaxQuery)]
}
