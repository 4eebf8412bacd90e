package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	checkTimeout = 5 * time.Second
	// checksToFail is how many checks in a row must fail, once one has passed.
	checksToFail = 2
	// readyTimeout leaves time to answer a probe that waits for one second, as those of Kubernetes do.
	readyTimeout = 500 * time.Millisecond
)

// checked is what active checks say of an upstream.
type checked struct {
	down, passing bool // neither is set where there are no checks
	failures      int  // in a row
	running       bool
}

// runChecks checks every upstream at each interval, while there is a path to check, until ctx ends.
func (p *pool) runChecks(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	for {
		var next <-chan time.Time
		p.mu.Lock()
		if path := p.settings.HealthPath; path != "" {
			next = time.After(p.settings.HealthInterval)
			for _, u := range p.all {
				if !u.checked.running {
					u.checked.running = true
					running.Go(func() { p.check(ctx, u, path) })
				}
			}
		}
		p.mu.Unlock()
		select {
		case <-next:
		case <-p.checks:
		case <-ctx.Done():
			return
		}
	}
}

func (p *pool) check(ctx context.Context, u *upstream, path string) {
	served := u.statuses.good()
	err := u.get(ctx, path)
	p.mu.Lock()
	defer p.mu.Unlock()
	c := &u.checked
	switch c.running = false; {
	case ctx.Err() != nil, p.settings.HealthPath != path:
	case errors.Is(err, context.DeadlineExceeded) && u.statuses.good() > served: // it is only busy
	case err == nil:
		if c.down && c.failures > 0 {
			p.log.Info("upstream passes its check again", "upstream", u.name)
		}
		if c.down {
			u.out = false
		}
		*c = checked{passing: true}
	default:
		wasDown := c.down && c.failures > 0
		if c.failures++; c.failures >= checksToFail || !c.passing {
			if c.down, c.passing = true, false; !wasDown {
				p.log.Warn("upstream fails its check", "upstream", u.name, "error", err)
			}
		}
	}
}

// get returns an error unless u answers with a status below 400. The path may follow a host.
func (u *upstream) get(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	slash := strings.IndexByte(path, '/')
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, u.scheme+"://"+u.authority+path[slash:], nil)
	if err != nil {
		return err
	}
	r.Host = path[:slash]
	r.Header.Set("User-Agent", "waggle-health-check")
	res, err := u.usual.RoundTrip(r)
	if err != nil {
		return u.explain(ctx, err)
	}
	defer res.Body.Close()
	_, _ = io.CopyN(io.Discard, res.Body, chunkSize) // so that the server's write does not fail
	if res.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("GET %s gave %d", path, res.StatusCode)
	}
	return nil
}

// ready returns nil if some upstream passes its check or, with no checks, takes a
// connection. Failed answers do not count: with no traffic they would never be cleared.
func (p *pool) ready(ctx context.Context) error {
	p.mu.Lock()
	all, checks, ok := p.all, p.settings.HealthPath != "", false
	for _, u := range all {
		ok = ok || u.checked.passing || !checks && u.busy > 0 && u.inARow == 0
	}
	p.mu.Unlock()
	switch {
	case ok:
		return nil
	case checks:
		return errors.New("no upstream passes its check")
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	results := make(chan error, len(all))
	for _, u := range all {
		go func() {
			if u.stillFastCGI(ctx) {
				results <- errFastCGI
				return
			}
			conn, err := u.dial(ctx, negotiated)
			if err == nil {
				conn.Close()
			}
			results <- err
		}()
	}
	var err error
	for range all {
		if err = <-results; err == nil {
			return nil
		}
	}
	if errors.Is(err, errFastCGI) {
		return err
	}
	return fmt.Errorf("no upstream takes a connection: %w", err)
}
