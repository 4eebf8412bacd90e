// Package waggleconnect puts a [waggle.Gate] in front of Connect's handlers:
//
//	connect.WithInterceptors(waggleconnect.Interceptor(gate))
//
// A call's class is its procedure, in every protocol. A unary call holds a slot while
// its handler runs. A stream waits its turn to open, and holds no slot while it stays
// open. A refusal is a [*connect.Error] with CodeUnavailable and Retry-After, which
// earlier interceptors see. Health checks skip the gate, and clients' calls are left alone.
package waggleconnect

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/httpwork"
	"github.com/waggle/waggle/internal/router"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/wire"
)

// Config sets up the interceptor. The zero value is what [Interceptor] uses.
type Config struct {
	// Targets says how soon each procedure should answer. A key is a procedure, as in
	// "/shop.Catalog/Search", or a whole service, as in "/shop.Catalog/". Other
	// procedures get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a call. Fields left zero keep the procedure's class and target.
	Classify func(ctx context.Context, procedure string, header http.Header) waggle.Work

	// Bypass picks calls that skip the gate, as the standard health service does.
	Bypass func(ctx context.Context, procedure string, header http.Header) bool

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix
}

// Interceptor returns an interceptor that calls a handler once gate has admitted the
// call. Interceptors that are listed before it, such as authentication, run before the wait.
func Interceptor(gate *waggle.Gate) connect.Interceptor { return Config{}.Interceptor(gate) }

// Interceptor is like the function [Interceptor], with c's settings. It panics if c is not valid.
func (c Config) Interceptor(gate *waggle.Gate) connect.Interceptor {
	return &interceptor{gate: gate, router: router.New(gate, c.shared())}
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error { return c.shared().Validate() }

// A heading is what the Config's functions are told of a call.
type heading struct {
	ctx       context.Context
	procedure string
	header    http.Header
}

func (c Config) shared() router.Config[heading] {
	shared := router.Config[heading]{Package: "waggleconnect", Syntax: syntax, Targets: c.Targets, TrustedPeers: c.TrustedPeers}
	if c.Classify != nil {
		shared.Classify = func(h heading) waggle.Work { return c.Classify(h.ctx, h.procedure, h.header) }
	}
	shared.Bypass = func(h heading) bool {
		return strings.HasPrefix(h.procedure, "/grpc.health.v1.Health/") || c.Bypass != nil && c.Bypass(h.ctx, h.procedure, h.header)
	}
	return shared
}

func syntax(key string) (router.Route, error) {
	route := router.Route{Pattern: key}
	if strings.HasSuffix(key, "/") {
		route.Pattern += "*"
	}
	return route, wire.CheckMethod(key)
}

type interceptor struct {
	gate    *waggle.Gate
	router  *router.Middleware[heading]
	streams slot.Streams
}

// A call is what unary requests and streams have in common.
type call interface {
	Spec() connect.Spec
	Peer() connect.Peer
}

// noQuery is the URL of every call. The query of a GET is its message, and has no features.
var noQuery = new(url.URL)

// enter waits for a slot, unless the call skips the gate. A stream has no message yet.
func (i *interceptor) enter(ctx context.Context, s *slot.Slot, c call, header http.Header, message proto.Message) (gated bool, refusal error) {
	procedure := c.Spec().Procedure
	h := heading{ctx, procedure, header}
	if i.router.Bypass(h) {
		return false, nil
	}
	// An interceptor is not given the HTTP request, but has all that a gate reads of one.
	r := (&http.Request{URL: noQuery, Header: header, RemoteAddr: c.Peer().Addr}).WithContext(ctx)
	d := i.router.Describe(h, r, i.router.Match("", procedure))
	d.Class.Name = cmp.Or(d.Class.Name, procedure)
	d.Work.Features = httpwork.Features(r, d.Work.Features, httpwork.Body{Size: int64(proto.Size(message))})
	err := s.Enter(d.Class.With(d.Context, d.Work), i.gate)
	if errors.Is(err, waggle.ErrOverloaded) {
		unavailable := connect.NewError(connect.CodeUnavailable, err)
		httpwork.SetRetryAfter(unavailable.Meta(), err)
		return true, unavailable
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return true, connect.NewError(connect.CodeDeadlineExceeded, err)
	}
	if err != nil {
		return true, connect.NewError(connect.CodeCanceled, err)
	}
	return true, nil
}

func (i *interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		if request.Spec().IsClient {
			return next(ctx, request)
		}
		var s slot.Slot
		message, _ := request.Any().(proto.Message)
		switch gated, refusal := i.enter(ctx, &s, request, request.Header(), message); {
		case !gated:
			return next(ctx, request)
		case refusal != nil:
			return nil, refusal
		}
		defer s.Abort()
		response, err := next(s.Context(), request)
		if connect.IsNotModifiedError(err) { // that is how a handler answers with 304
			s.Finish(nil)
		} else {
			s.Finish(err)
		}
		return response, waggle.Interrupted(err)
	}
}

func (i *interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (i *interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		s := &stream{StreamingHandlerConn: conn}
		switch gated, refusal := i.enter(ctx, &s.slot, conn, conn.RequestHeader(), nil); {
		case !gated:
			return next(ctx, conn)
		case refusal != nil:
			return refusal
		}
		spec := conn.Spec()
		return s.slot.RunStream(&i.streams, spec.Procedure, spec.StreamType&connect.StreamTypeClient != 0, func() error {
			return next(s.slot.Context(), s)
		})
	}
}

// A stream gives up its slot when it first answers.
type stream struct {
	connect.StreamingHandlerConn
	slot slot.Slot
}

func (s *stream) Send(message any) error {
	s.slot.Answered()
	return s.StreamingHandlerConn.Send(message)
}
