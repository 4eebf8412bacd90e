package wagglegrpc

import (
	"cmp"
	"context"
	"errors"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/waggle/waggle/internal/slot"
)

// OutsideDialOptions returns the options that make a client free the slot of each
// call's context while it waits for the other service, as [waggle.Outside] does.
// A stream frees it whenever opening, sending or receiving blocks.
//
// Use them for services that the gate is not there to protect.
func OutsideDialOptions() []grpc.DialOption {
	return []grpc.DialOption{grpc.WithChainUnaryInterceptor(invokeOutside), grpc.WithChainStreamInterceptor(openOutside)}
}

func invokeOutside(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, next grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	return slot.HolderOf(ctx).Outside(func() error { return next(ctx, method, request, reply, conn, opts...) })
}

func openOutside(ctx context.Context, desc *grpc.StreamDesc, conn *grpc.ClientConn, method string, next grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	holder := slot.HolderOf(ctx)
	if !holder.Admitted() {
		return next(ctx, desc, conn, method, opts...)
	}
	s := &outsideStream{calls: slot.Calls{Holder: holder}, oneReply: !desc.ServerStreams}
	ctx, s.cancel = context.WithCancel(ctx)
	err := s.watch(func() (err error) {
		s.ClientStream, err = next(ctx, desc, conn, method, opts...)
		return err
	})
	if err != nil {
		s.cancel()
		return nil, err
	}
	return s, nil
}

type outsideStream struct {
	grpc.ClientStream
	calls    slot.Calls
	oneReply bool
	cancel   context.CancelFunc // called wherever gRPC says that a stream ends, or its context would stay in its parent
}

func (s *outsideStream) watch(call func() error) error {
	s.calls.Begin(slot.Grace)
	err := call()
	lost := s.calls.End()
	// After io.EOF from a send, the stream's status has yet to be received.
	if err = cmp.Or(lost, err); err != nil && !errors.Is(err, io.EOF) {
		s.cancel()
	}
	return err
}

func (s *outsideStream) Header() (header metadata.MD, err error) {
	err = s.watch(func() (err error) {
		header, err = s.ClientStream.Header()
		return err
	})
	return header, err
}

func (s *outsideStream) SendMsg(m any) error {
	return s.watch(func() error { return s.ClientStream.SendMsg(m) })
}

func (s *outsideStream) RecvMsg(m any) error {
	err := s.watch(func() error { return s.ClientStream.RecvMsg(m) })
	if err != nil || s.oneReply {
		s.cancel()
	}
	return err
}
