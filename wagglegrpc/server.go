// Package wagglegrpc puts a [waggle.Gate] in front of a gRPC server:
//
//	server := grpc.NewServer(wagglegrpc.ServerOptions(gate)...)
//
// A call's class is its full method name. A unary call holds a slot while its
// handler runs. A stream waits its turn to open, and holds no slot while it stays
// open. A call that the gate refuses gets Unavailable, with retry pushback.
// Health checks skip the gate. [DialOptions] carries a call's target on to other
// services, and [OutsideDialOptions] frees its slot while it waits for them.
package wagglegrpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/slot"
	"github.com/waggle/waggle/internal/wire"
	"github.com/waggle/waggle/internal/work"
)

// Config sets up the interceptors. The zero value is what [ServerOptions] uses.
type Config struct {
	// Targets says how soon each method should answer. A key is a method, as in
	// "/shop.Catalog/Search", or a whole service, as in "/shop.Catalog/". Other
	// methods get the gate's default.
	Targets map[string]time.Duration

	// Classify describes a call. Fields left zero keep their defaults, which are
	// the method's class and target.
	Classify func(ctx context.Context, method string) waggle.Work

	// Bypass picks calls that skip the gate, as the standard health service does.
	Bypass func(ctx context.Context, method string) bool

	// TrustedPeers are the callers whose targets are believed. By default none is.
	TrustedPeers []netip.Prefix
}

// ServerOptions returns the options that put gate in front of all of a server's
// calls. Interceptors chained before them, such as authentication, run before the wait.
func ServerOptions(gate *waggle.Gate) []grpc.ServerOption { return Config{}.ServerOptions(gate) }

// ServerOptions is like the function [ServerOptions], with c's settings. It
// panics if c is not valid.
func (c Config) ServerOptions(gate *waggle.Gate) []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ChainUnaryInterceptor(c.UnaryServerInterceptor(gate)),
		grpc.ChainStreamInterceptor(c.StreamServerInterceptor(gate)),
	}
}

// UnaryServerInterceptor returns the unary half of [Config.ServerOptions].
func (c Config) UnaryServerInterceptor(gate *waggle.Gate) grpc.UnaryServerInterceptor {
	return c.interceptor(gate).unary
}

// StreamServerInterceptor returns the streaming half of [Config.ServerOptions].
func (c Config) StreamServerInterceptor(gate *waggle.Gate) grpc.StreamServerInterceptor {
	return c.interceptor(gate).stream
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	var faults []error
	for _, key := range slices.Sorted(maps.Keys(c.Targets)) {
		if err := wire.CheckMethod(key); err != nil {
			faults = append(faults, fmt.Errorf("wagglegrpc: Config.Targets[%q]: %w", key, err))
		}
		if within := c.Targets[key]; within <= 0 {
			faults = append(faults, fmt.Errorf("wagglegrpc: Config.Targets[%q]: %v is not positive", key, within))
		}
	}
	if err := wire.Peers(c.TrustedPeers).Validate(); err != nil {
		faults = append(faults, fmt.Errorf("wagglegrpc: Config.TrustedPeers%w", err))
	}
	return errors.Join(faults...)
}

type interceptor struct {
	config  Config
	gate    *waggle.Gate
	streams slot.Streams
}

func (c Config) interceptor(gate *waggle.Gate) *interceptor {
	if gate == nil {
		panic("wagglegrpc: the gate is nil")
	}
	if err := c.Validate(); err != nil {
		panic(err)
	}
	c.Targets, c.TrustedPeers = maps.Clone(c.Targets), slices.Clone(c.TrustedPeers)
	return &interceptor{config: c, gate: gate}
}

func (i *interceptor) unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	if i.bypasses(ctx, info.FullMethod) {
		return handler(ctx, request)
	}
	var s slot.Slot
	if err := s.Enter(i.describe(ctx, info.FullMethod, request), i.gate); err != nil {
		return nil, refuse(ctx, err)
	}
	defer s.Abort()
	reply, err = handler(s.Context(), request)
	s.Finish(withCause(err))
	return reply, waggle.Interrupted(err)
}

// withCause has a failure counted under its status code, if it has one.
func withCause(err error) error {
	if code := status.Code(err); code != codes.OK && code != codes.Unknown {
		return work.Blame(err, work.Cause("gRPC "+code.String()))
	}
	return err
}

func (i *interceptor) bypasses(ctx context.Context, method string) bool {
	return strings.HasPrefix(method, "/grpc.health.v1.Health/") || i.config.Bypass != nil && i.config.Bypass(ctx, method)
}

// describe returns ctx with the call's work. A stream has no request.
func (i *interceptor) describe(ctx context.Context, method string, request any) context.Context {
	var work waggle.Work
	if i.config.Classify != nil {
		work = i.config.Classify(ctx, method)
	}
	given := waggle.From(ctx)
	if work.Class == "" && given.Class == "" {
		work.Class = method
	}
	work.Features = features(ctx, request, cmp.Or(work.Features, given.Features))
	service := method[:strings.LastIndexByte(method, '/')+1]
	work.Within = cmp.Or(work.Within, i.config.Targets[method], i.config.Targets[service])
	work.Within = wire.Tighter(work.Within, i.asked(ctx))
	return waggle.With(ctx, work)
}

// features returns what can be seen of a call, and then the user's own features.
func features(ctx context.Context, request any, own string) string {
	query := make([]byte, 0, 64)
	if message, ok := request.(proto.Message); ok {
		query = append(strconv.AppendInt(append(query, "(size)="...), int64(proto.Size(message)), 10), '&')
	}
	if len(metadata.ValueFromIncomingContext(ctx, "authorization")) > 0 {
		query = append(query, "(session)=1&"...)
	}
	return string(query) + own
}

// asked returns the target that a trusted caller sent, or zero.
func (i *interceptor) asked(ctx context.Context) time.Duration {
	if len(i.config.TrustedPeers) == 0 {
		return 0
	}
	within := wire.Milliseconds(metadata.ValueFromIncomingContext(ctx, wire.TargetKey))
	if p, ok := peer.FromContext(ctx); within != 0 && ok && wire.Peers(i.config.TrustedPeers).Trust(p.LocalAddr, p.Addr.String()) {
		return within
	}
	return 0
}

// refuse returns the status of a call to which the gate gave err. It sends no
// header, because a client heeds pushback only in a reply that is all trailers.
func refuse(ctx context.Context, err error) error {
	if !errors.Is(err, waggle.ErrOverloaded) {
		return status.FromContextError(err).Err()
	}
	// This fails only once the call has ended.
	_ = grpc.SetTrailer(ctx, metadata.Pairs(wire.PushbackKey, wire.RetryAfter(err, time.Millisecond)))
	return status.Error(codes.Unavailable, err.Error())
}
