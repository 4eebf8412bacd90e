package proxy

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const lookupTimeout = 5 * time.Second

// discovery is what the user named as upstreams, and the addresses that those have.
type discovery struct {
	mu       sync.Mutex // held through each lookup, and taken before the pool's
	settings *settings
	sources  []endpoint
	hosts    map[string]*host
	tooMany  bool // that has been logged
}

type host struct {
	addresses []netip.Addr // from the last lookup that gave any
	failing   bool
}

// configure makes the upstreams those of sources. One that stays keeps what was learned of it.
func (p *pool) configure(ctx context.Context, s *settings, sources []endpoint) {
	d := &p.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	known := d.hosts
	d.settings, d.sources, d.hosts = s, sources, map[string]*host{}
	for _, e := range sources {
		if name, _ := e.hostPort(); e.needsLookup() {
			if d.hosts[name] = known[name]; known[name] == nil {
				d.hosts[name] = new(host)
			}
		}
	}
	p.lookUp(ctx)
}

// followNames looks the names up at each interval, until ctx ends. Go's resolver does not tell a record's TTL.
func (p *pool) followNames(ctx context.Context, interval time.Duration) {
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		if p.discovery.mu.Lock(); len(p.discovery.hosts) > 0 {
			p.lookUp(ctx)
		}
		p.discovery.mu.Unlock()
	}
}

func (p *pool) lookUp(ctx context.Context) {
	d := &p.discovery
	limited, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	var lookups sync.WaitGroup
	for name, h := range d.hosts {
		lookups.Go(func() {
			found, err := d.settings.resolver.LookupNetIP(limited, "ip", name)
			if err == nil {
				for i := range found {
					found[i] = found[i].Unmap()
				}
				slices.SortFunc(found, netip.Addr.Compare)
				h.addresses = found
			} else if !h.failing && ctx.Err() == nil {
				p.log.Warn("cannot look up an upstream, so it keeps the addresses that it had", "error", err)
			}
			h.failing = err != nil
		})
	}
	lookups.Wait()
	p.replaceAll(d.settings, p.wanted())
}

type member struct {
	endpoint
	spare bool
}

// wanted returns each address once. A name that has none yet stands for itself, so that requests say why they fail.
func (p *pool) wanted() (all []member) {
	d, seen := &p.discovery, map[string]bool{}
	add := func(e endpoint, spare bool) {
		if !seen[e.name] {
			seen[e.name], all = true, append(all, member{e, spare})
		}
	}
	for _, e := range d.sources {
		name, _ := e.hostPort()
		h := d.hosts[name]
		if h == nil || h.addresses == nil {
			add(e, false)
			continue
		}
		for _, addr := range h.addresses {
			add(e.at(addr), addr.Is6() && h.addresses[0].Is4())
		}
	}
	if len(all) > maxUpstreams && !d.tooMany {
		p.log.Warn("using only some of the upstreams' addresses", "found", len(all), "used", maxUpstreams)
	}
	d.tooMany = len(all) > maxUpstreams
	return all[:min(len(all), maxUpstreams)]
}

// replaceAll lets requests finish at an upstream that has gone.
func (p *pool) replaceAll(s *settings, wanted []member) {
	p.mu.Lock()
	defer p.mu.Unlock()
	old, checkNow := slices.Clone(p.all), p.settings != s
	p.all = nil
	for _, m := range wanted {
		var u *upstream
		if i := slices.IndexFunc(old, func(u *upstream) bool { return u.endpoint == m.endpoint }); i >= 0 {
			u = old[i]
			old = slices.Delete(old, i, i+1)
		} else {
			u, checkNow = newUpstream(m.endpoint, s.resolver), true
			if u.checked.down = s.HealthPath != ""; p.settings != nil {
				p.log.Info("upstream added", "upstream", u.name)
			}
		}
		if u.spare = m.spare; s.HealthPath == "" {
			u.checked = checked{running: u.checked.running}
		}
		u.trust(s)
		p.all = append(p.all, u)
	}
	for _, u := range old {
		u.retired.Store(true)
		u.closeIdle()
		p.log.Info("upstream removed", "upstream", u.name)
	}
	p.settings = s
	if p.serveStandby(); checkNow {
		select {
		case p.checks <- struct{}{}:
		default:
		}
	}
}
