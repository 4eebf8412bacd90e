package proxy

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// firstLookupTimeout is how long a start or a reload waits for names.
	firstLookupTimeout = 5 * time.Second
	// lookupTimeout lets the resolver reach its third server. It gives each 5 s.
	lookupTimeout = 20 * time.Second
)

// discovery is what the user named as upstreams, and the addresses that those have.
type discovery struct {
	mu       sync.Mutex // taken before the pool's
	settings *settings
	sources  []endpoint
	hosts    map[string]*host // replaced whole, so it may be read after the lock is released
	tooMany  bool             // that has been logged
}

type host struct {
	addresses []netip.Addr // from the last lookup that gave any, with IPv4 first
	failing   bool
}

// configure makes the upstreams those of sources. One that stays keeps what was learned of it.
func (p *pool) configure(ctx context.Context, s *settings, sources []endpoint) {
	d := &p.discovery
	d.mu.Lock()
	defer d.mu.Unlock()
	hosts := map[string]*host{}
	for _, e := range sources {
		if name, _ := e.hostPort(); e.needsLookup() {
			hosts[name] = cmp.Or(d.hosts[name], new(host))
		}
	}
	d.settings, d.sources, d.hosts = s, sources, p.lookUp(ctx, s.resolver, hosts, firstLookupTimeout)
	p.replaceAll(s, p.wanted())
}

// followNames looks the names up at each interval, until ctx ends. Go's resolver does not tell a record's TTL.
func (p *pool) followNames(ctx context.Context, interval time.Duration) {
	d := &p.discovery
	for {
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return
		}
		d.mu.Lock()
		s, hosts := d.settings, d.hosts
		d.mu.Unlock() // a slow lookup must not hold up a reload
		hosts = p.lookUp(ctx, s.resolver, hosts, lookupTimeout)
		if d.mu.Lock(); len(hosts) > 0 && d.settings == s {
			d.hosts = hosts
			p.replaceAll(s, p.wanted())
		}
		d.mu.Unlock()
	}
}

// lookUp returns the hosts as they are now.
func (p *pool) lookUp(ctx context.Context, r *net.Resolver, hosts map[string]*host, timeout time.Duration) map[string]*host {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lookups sync.WaitGroup
	now := map[string]*host{}
	for name, last := range hosts {
		h := new(*last)
		now[name] = h
		lookups.Go(func() {
			found, err := resolve(limited, r, name, h.addresses)
			if err == nil {
				h.addresses = found
			} else if !h.failing && ctx.Err() == nil {
				p.log.Warn("cannot look up an upstream, so it keeps the addresses that it had", "error", err)
			}
			h.failing = err != nil
		})
	}
	lookups.Wait()
	return now
}

// resolve returns a name's addresses in order. A resolver reports no error if only the query
// for IPv4 fails, so a name that seems to have lost those addresses is asked for them again.
func resolve(ctx context.Context, r *net.Resolver, name string, last []netip.Addr) ([]netip.Addr, error) {
	found, err := r.LookupNetIP(ctx, "ip", name)
	if err != nil {
		return nil, err
	}
	is4 := func(addr netip.Addr) bool { return addr.Unmap().Is4() }
	if slices.ContainsFunc(last, is4) && !slices.ContainsFunc(found, is4) {
		r = cmp.Or(r, net.DefaultResolver)
		strict := &net.Resolver{PreferGo: r.PreferGo, Dial: r.Dial, StrictErrors: true}
		more, err := strict.LookupNetIP(ctx, "ip4", name)
		if dns, ok := errors.AsType[*net.DNSError](err); ok && !dns.IsNotFound {
			return nil, err
		}
		found = append(found, more...)
	}
	for i := range found {
		found[i] = found[i].Unmap()
	}
	slices.SortFunc(found, netip.Addr.Compare)
	return found, nil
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
