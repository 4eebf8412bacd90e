package httpwork

import (
	"net/http"
	"strings"
	"sync/atomic"
)

const (
	maxProbes = 16
	grpcWatch = "/grpc.health.v1.Health/Watch"
)

// Probes bounds the health probes that skip a gate at once. Anybody can send
// them, so those beyond it wait as work does. The zero value is ready to use.
type Probes struct{ running atomic.Int32 }

// Enter reports whether a probe may skip the gate. If so, it must Leave.
func (p *Probes) Enter() bool {
	if p.running.Add(1) <= maxProbes {
		return true
	}
	p.Leave()
	return false
}

// Leave ends a probe.
func (p *Probes) Leave() { p.running.Add(-1) }

// isProbe goes by the path alone. A header would let any request skip the gate.
func isProbe(r *http.Request) bool {
	switch strings.TrimSuffix(r.URL.Path, "/") {
	case "/health", "/healthz", "/healthcheck", "/_health", "/api/health", "/health/live", "/health/ready",
		"/livez", "/readyz", "/ready", "/ping", "/up", "/-/healthy", "/-/ready",
		"/actuator/health", "/actuator/health/liveness", "/actuator/health/readiness":
		return r.Method == http.MethodGet || r.Method == http.MethodHead
	case "/grpc.health.v1.Health/Check", "/grpc.health.v1.Health/List", grpcWatch:
		return IsGRPC(r)
	}
	return false
}
