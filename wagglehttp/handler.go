// Package wagglehttp puts a [waggle.Gate] in front of an HTTP handler:
//
//	handler = wagglehttp.Handler(gate, mux)
//
// A request's class is its method and route pattern. It holds a slot while its
// handler works, and not while it waits on its client: streams, upgraded
// connections, slow uploads and slow readers hold none. A request that the gate
// refuses gets 503 Service Unavailable, with Retry-After.
package wagglehttp

import (
	"cmp"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/waggle/waggle"
)

// Config sets up a handler. The zero value is what [Handler] uses.
type Config struct {
	// Targets says how soon each route should answer, counting from the request's
	// arrival. Keys are [http.ServeMux] patterns, and match as they do there,
	// whichever router serves the request. Other routes get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a request. Fields left zero keep their defaults, which
	// are the route's class and target.
	Classify func(*http.Request) waggle.Work

	// Bypass picks requests that skip the gate, such as health probes.
	Bypass func(*http.Request) bool
}

// Handler returns a handler that calls next once gate has admitted the request.
// It may wrap an [http.ServeMux], or be registered in one.
func Handler(gate *waggle.Gate, next http.Handler) http.Handler {
	return Config{}.Handler(gate, next)
}

// Handler is like the function [Handler], with c's settings. It panics if c is
// not valid.
func (c Config) Handler(gate *waggle.Gate, next http.Handler) http.Handler {
	if gate == nil {
		panic("wagglehttp: the gate is nil")
	}
	if next == nil {
		panic("wagglehttp: the handler is nil")
	}
	targets, err := newTargets(c.Targets)
	if err != nil {
		panic(err)
	}
	return &handler{gate: gate, next: next, classify: c.Classify, bypass: c.Bypass, routes: routes{targets: targets}}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	_, err := newTargets(c.Targets)
	return err
}

type handler struct {
	gate     *waggle.Gate
	next     http.Handler
	classify func(*http.Request) waggle.Work
	bypass   func(*http.Request) bool
	routes   routes
}

// An exchange is all that one request needs, in one allocation.
type exchange struct {
	slot     slot
	body     body
	response response
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	work, gated := h.describe(r)
	if !gated {
		h.next.ServeHTTP(w, r)
		return
	}

	x := new(exchange)
	x.body = body{source: r.Body, slot: &x.slot}
	x.body.startReadAhead(r)
	permit, err := h.gate.Enter(waggle.With(r.Context(), work))
	x.body.stopReadAhead()
	if err != nil {
		refuse(w, err)
		return
	}
	x.slot.permit = permit
	x.response = response{ResponseWriter: w, slot: &x.slot}
	admitted := r.WithContext(permit.Context())
	if r.Body != nil && r.Body != http.NoBody {
		admitted.Body = &x.body
	}

	teaches := false // and stays so through a panic
	defer func() {
		x.slot.leave(teaches)
		// The server removes an upload's temporary files through its own request,
		// and outer middleware reads the pattern there.
		r.MultipartForm, r.Pattern = admitted.MultipartForm, admitted.Pattern
	}()
	h.next.ServeHTTP(&x.response, admitted)
	// A request that was cut off says how long it takes at least, whatever its status.
	teaches = !x.response.failed() || r.Context().Err() != nil
}

// describe returns a request's work, and whether it needs a slot at all.
func (h *handler) describe(r *http.Request) (work waggle.Work, gated bool) {
	if h.bypass != nil && h.bypass(r) {
		return work, false
	}
	pattern, routed := patternOf(h.next, r)
	if !routed {
		return work, false // the mux's own answer costs less than a wait
	}
	if h.classify != nil {
		work = h.classify(r)
	}
	target := h.routes.target(r)
	work.Within = cmp.Or(work.Within, target.within)
	if work.Class == "" && waggle.From(r.Context()).Class == "" {
		work.Class = h.routes.class(r, pattern, target.pattern)
	}
	return work, true
}

// refuse answers a request that got no slot. Its context may have ended instead,
// but a client can still be listening, and silence would be sent as 200.
func refuse(w http.ResponseWriter, err error) {
	wait := time.Second
	if overload, ok := errors.AsType[*waggle.OverloadError](err); ok {
		wait = max(wait, overload.RetryAfter)
	}
	w.Header().Set("Retry-After", strconv.FormatInt(int64((wait-1)/time.Second+1), 10))
	http.Error(w, "The server is overloaded. Try again later.", http.StatusServiceUnavailable)
}
