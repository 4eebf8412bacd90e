package wagglegrpc

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle/internal/slot"
)

func (i *interceptor) stream(server any, ss grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	ctx, method := ss.Context(), info.FullMethod
	if i.bypasses(ctx, method) {
		return handler(server, ss)
	}
	s := &stream{ServerStream: ss}
	if err := s.slot.Enter(i.describe(ctx, method, nil), i.gate); err != nil {
		return refuse(ctx, err)
	}
	return s.slot.RunStream(&i.streams, method, info.IsClientStream, func() error { return handler(server, s) })
}

// A stream gives up its slot when it first answers.
type stream struct {
	grpc.ServerStream
	slot slot.Slot
}

func (s *stream) Context() context.Context { return s.slot.Context() }

func (s *stream) SendHeader(md metadata.MD) error {
	s.slot.Answered()
	return s.ServerStream.SendHeader(md)
}

func (s *stream) SendMsg(m any) error {
	s.slot.Answered()
	return s.ServerStream.SendMsg(m)
}
