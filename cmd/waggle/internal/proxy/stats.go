package proxy

import (
	"net/http"
	"sync/atomic"

	"github.com/waggle/waggle"
)

// statuses counts responses. A status has three digits.
type statuses [1000]atomic.Uint64

func (s *statuses) counts() map[int]uint64 {
	counts := map[int]uint64{}
	for status := range s {
		if n := s[status].Load(); n > 0 {
			counts[status] = n
		}
	}
	return counts
}

// good returns how many were no error.
func (s *statuses) good() (n uint64) {
	for status := http.StatusOK; status < http.StatusBadRequest; status++ {
		n += s[status].Load()
	}
	return n
}

// UpstreamStats is one upstream's state. Its totals count from when it was added.
type UpstreamStats struct {
	Name      string
	Up        bool    // it gets its share of requests
	InFlight  int     // requests that hold a slot there
	Capacity  float64 // how many it serves at full speed; zero until a crowd has shown that
	Failures  uint64  // answers of 5xx, broken ones, and failures to connect
	Responses map[int]uint64
}

// Stats returns a snapshot of the gate.
func (s *Server) Stats() waggle.Stats { return s.gate.Stats() }

// Upstreams returns a snapshot of each upstream, and the statuses of the requests that went to none.
func (s *Server) Upstreams() (all []UpstreamStats, unsent map[int]uint64) {
	p := s.upstreams
	p.mu.Lock()
	members := p.all
	for _, u := range members {
		all = append(all, UpstreamStats{Name: u.name, Up: u.usable(), InFlight: u.busy, Capacity: u.size(), Failures: u.failures})
	}
	p.mu.Unlock()
	for i, u := range members {
		all[i].Responses = u.statuses.counts()
	}
	return all, s.unsent.counts()
}

// count adds an exchange that has ended, under the status that the access log gives it.
func (x *exchange) count() {
	counts := &x.server.unsent
	if u := x.record.upstream; u != nil {
		counts = &u.statuses
	}
	counts[x.status()].Add(1)
}
