package proxy

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/google/uuid"
)

const (
	requestIDHeader    = "X-Request-Id"
	requestStartHeader = "X-Request-Start"
	maxRequestID       = 200
)

// requestID returns the request's own id if that is one short word, and otherwise a new one.
func requestID(h http.Header) string {
	unprintable := func(r rune) bool { return r <= ' ' || r > '~' }
	if ids := h[requestIDHeader]; len(ids) == 1 && ids[0] != "" && len(ids[0]) <= maxRequestID && !strings.ContainsFunc(ids[0], unprintable) {
		return ids[0]
	}
	return uuid.NewString()
}

// setTracing passes on the id, and says when the request was ready to run, unless a trusted
// peer has. That has the form of nginx's t=${msec}, from which monitoring takes the queue time.
func (x *exchange) setTracing(h http.Header) {
	values := []string{x.record.id, ""}
	if h[requestIDHeader] = values[:1:1]; h[requestStartHeader] == nil {
		ms := strconv.FormatInt(x.record.start.Add(x.record.queued).UnixMilli(), 10)
		point := max(len(ms)-3, 0)
		values[1] = "t=" + ms[:point] + "." + ms[point:]
		h[requestStartHeader] = values[1:]
	}
}
