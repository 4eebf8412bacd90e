package wagglegrpc

import (
	"context"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/slot"
)

// A server stream's work up to its first message is like a unary call's, unless
// it is waiting for something to say. After that message, or where the client
// sets the pace, work cannot be told from waiting.
func (i *interceptor) stream(server any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx, method := ss.Context(), info.FullMethod
	if i.bypasses(ctx, method) {
		return handler(server, ss)
	}
	s := &stream{ServerStream: ss}
	if err := s.slot.Enter(i.describe(ctx, method, nil), i.gate); err != nil {
		return refuse(ctx, err)
	}
	defer s.slot.Abort()
	if info.IsClientStream {
		s.slot.Detach()
	}
	s.slot.WatchForStream(&i.streams, method, nil)
	err := handler(server, s)
	if err != nil {
		s.slot.SetError(err)
		s.slot.Detach()
		return waggle.Interrupted(err)
	}
	s.answer()
	return nil
}

// A stream gives up its slot when it first answers.
type stream struct {
	grpc.ServerStream
	slot     slot.Slot
	answered atomic.Bool
}

func (s *stream) Context() context.Context { return s.slot.Context() }

func (s *stream) SendHeader(md metadata.MD) error {
	s.answer()
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.answer()
	return s.ServerStream.SendMsg(m)
}

func (s *stream) answer() {
	if !s.answered.Swap(true) {
		s.slot.Answered()
	}
}
