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
func (s *statuses) good() uint64 { return s.below(http.StatusBadRequest) }

func (s *statuses) below(limit int) (n uint64) {
	for status := http.StatusOK; status < limit; status++ {
		n += s[status].Load()
	}
	return n
}

// UpstreamStats is one upstream's state, and its responses by status.
type UpstreamStats struct {
	waggle.Upstream
	Responses map[int]uint64
}

// Stats returns a snapshot of the gate and the upstreams.
func (s *Server) Stats() waggle.Stats {
	stats := s.gate.Stats()
	all, members := s.upstreams.stats()
	for i, u := range members {
		if all[i].Up || !u.spare { // many servers do not listen on their IPv6 address, which is no fault
			stats.Upstreams = append(stats.Upstreams, all[i])
		}
	}
	return stats
}

func (p *pool) stats() (all []waggle.Upstream, members []*upstream) {
	p.mu.Lock()
	members = p.all
	for _, u := range members {
		all = append(all, waggle.Upstream{Name: u.name, Up: u.usable(), InFlight: u.busy, Capacity: u.size(), Failures: u.failures})
	}
	p.mu.Unlock()
	for i, u := range members {
		all[i].Answered = u.statuses.below(statusClientLeft)
	}
	return all, members
}

// Upstreams returns a snapshot of each upstream, and the statuses of the requests that went to none.
func (s *Server) Upstreams() (all []UpstreamStats, unsent map[int]uint64) {
	stats, members := s.upstreams.stats()
	for i, u := range members {
		all = append(all, UpstreamStats{stats[i], u.statuses.counts()})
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
