package wagglegrpc

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle"
)

// opening is the longest that a stream keeps its slot.
//
// A server stream's work up to its first message is like a unary call's, unless
// it is waiting for something to say, and only time tells those apart. After
// that message, or where the client sets the pace, nothing does.
const opening = 100 * time.Millisecond

var errPanicked = errors.New("the handler panicked")

func (i *interceptor) stream(server any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx, method := ss.Context(), info.FullMethod
	if i.bypasses(ctx, method) {
		return handler(server, ss)
	}
	permit, err := i.gate.Enter(i.describe(ctx, method))
	if err != nil {
		return refuse(ctx, err)
	}
	s := &stream{ServerStream: ss, interceptor: i, method: method, permit: permit}
	if info.IsClientStream {
		s.opened.Store(true)
		s.leave(false)
		return handler(server, s)
	}

	// Or each of a thousand subscribers would keep a slot for a whole opening.
	if _, silent := i.silent.Load(method); silent {
		s.leave(false)
	}
	defer time.AfterFunc(opening, s.fallSilent).Stop()
	err = errPanicked // until the handler returns
	defer func() {
		permit.SetError(err)
		s.leave(false)
	}()
	if err = handler(server, s); err == nil {
		s.answer()
	}
	return err
}

// A stream gives up its slot when it first answers.
type stream struct {
	grpc.ServerStream
	interceptor *interceptor
	method      string
	permit      *waggle.Permit
	opened      atomic.Bool // it has answered, or its opening is over
}

func (s *stream) Context() context.Context { return s.permit.Context() }

func (s *stream) SendHeader(md metadata.MD) error {
	s.answer()
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.answer()
	return s.ServerStream.SendMsg(m)
}

func (s *stream) answer() {
	if !s.opened.Swap(true) {
		s.interceptor.silent.Delete(s.method)
		s.leave(true)
	}
}

func (s *stream) fallSilent() {
	if !s.opened.Swap(true) {
		s.interceptor.silent.Store(s.method, struct{}{})
		s.leave(false)
	}
}

// leave gives up the slot. Only the first call counts.
func (s *stream) leave(teaches bool) {
	if !teaches {
		s.permit.Fail()
	}
	s.permit.Leave()
}
