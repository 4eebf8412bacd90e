package wagglesql

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/sqlslot"
)

const (
	noLimit = 65_536
	// longestWait bounds a wait for a session by work that already has its slot.
	longestWait = 30 * time.Second
)

var errClosed = errors.New("sql: database is closed")

// A pool keeps the sessions of one sql.DB.
//
// database/sql applies its settings to handles, and does not show them. They
// reach the sessions by two rules: no more sessions are kept than there are
// handles, and, once a handle has expired, none older than a handle may be.
type pool struct {
	gate   *waggle.Gate
	source driver.Connector
	warn   sync.Once

	// mu is never held around a call to the driver or to database/sql.
	mu       sync.Mutex
	idle     []*session // the last one in is the first out
	open     int        // sessions: idle, in use, dialling or closing
	closing  int        // of those
	limit    int        // on open; the gate has been supplied with as many
	handles  int
	closed   bool
	freed    chan struct{} // if not nil, closed when there may be a session to take
	lifetime lifetime
}

func newPool(gate *waggle.Gate, source driver.Connector) *pool {
	gate.Supply(noLimit)
	return &pool{gate: gate, source: source, limit: noLimit}
}

// take returns a session that is ready for use, for the holder of slot.
func (p *pool) take(ctx context.Context, slot *sqlslot.Slot, use checkout) (*session, error) {
	for {
		// A driver may answer a dead context by giving up a sound connection.
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		p.mu.Lock()
		p.lifetime.learn(use)
		switch last := len(p.idle) - 1; {
		case p.closed:
			p.mu.Unlock()
			return nil, errClosed
		case last >= 0:
			s := p.idle[last]
			p.idle[last], p.idle = nil, p.idle[:last]
			expired := p.lifetime.excludes(use.at.Sub(s.born))
			p.mu.Unlock()
			if !expired && s.reset(ctx) {
				return s, nil
			}
			p.discard(s)
		case p.open < p.limit:
			p.open++
			p.mu.Unlock()
			return p.dial(ctx)
		default:
			if p.freed == nil {
				p.freed = make(chan struct{})
			}
			freed, full := p.freed, p.closing == 0
			p.mu.Unlock()
			if err := p.wait(ctx, slot, freed, full); err != nil {
				return nil, err
			}
		}
	}
}

func (p *pool) dial(ctx context.Context) (s *session, _ error) {
	defer func() {
		if s == nil {
			_ = p.change(func() { p.open-- })
		}
	}()
	conn, err := p.source.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &session{conn: conn, born: time.Now()}, nil
}

// wait keeps the limit where the gate cannot: it knows only the sum of its pools' limits.
func (p *pool) wait(ctx context.Context, slot *sqlslot.Slot, freed <-chan struct{}, full bool) error {
	if full {
		p.warn.Do(func() {
			slog.WarnContext(ctx, "wagglesql: work that the gate admitted is waiting at SetMaxOpenConns, in no order; if pools share the gate, give each its own")
		})
		slot.Idle()
		defer slot.Busy()
	}
	select {
	case <-freed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(longestWait):
		return fmt.Errorf("%w (every connection is held: %s)", &waggle.OverloadError{Reason: waggle.ErrStalled}, sqlslot.LikelyCause)
	}
}

// put takes back a sound session.
func (p *pool) put(s *session) { _ = p.change(func() { p.idle = append(p.idle, s) }) }

// discard closes a session that was taken.
func (p *pool) discard(s *session) {
	p.mu.Lock()
	p.closing++
	p.mu.Unlock()
	_ = p.closeSessions([]*session{s}) // it is broken or old, and nobody is left to tell
}

// flush closes the idle sessions.
func (p *pool) flush() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.closing += len(idle)
	p.mu.Unlock()
	_ = p.closeSessions(idle)
}

func (p *pool) addHandle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.handles++
}

func (p *pool) dropHandle(age time.Duration) error {
	return p.change(func() {
		p.handles--
		p.lifetime.handleClosed(age)
	})
}

// setLimit takes the argument of SetMaxOpenConns.
func (p *pool) setLimit(n int) {
	n = min(cmp.Or(n, noLimit), noLimit)
	_ = p.change(func() {
		if !p.closed {
			p.gate.Supply(n - p.limit)
			p.limit = n
		}
	})
}

// close closes the idle sessions now, and the others as they come back.
func (p *pool) close() error {
	return p.change(func() {
		p.gate.Supply(-p.limit)
		p.closed, p.limit = true, 0
	})
}

// change calls f under the lock, and then closes the oldest of any idle sessions too many.
func (p *pool) change(f func()) error {
	p.mu.Lock()
	f()
	var surplus []*session
	for len(p.idle) > 0 && p.open-p.closing > min(p.handles, p.limit) {
		oldest := slices.MinFunc(p.idle, func(a, b *session) int { return a.born.Compare(b.born) })
		p.idle = slices.DeleteFunc(p.idle, func(s *session) bool { return s == oldest })
		surplus = append(surplus, oldest)
		p.closing++
	}
	if p.freed != nil {
		close(p.freed)
		p.freed = nil
	}
	p.mu.Unlock()
	return p.closeSessions(surplus)
}

// closeSessions closes sessions that are counted in closing.
func (p *pool) closeSessions(sessions []*session) (err error) {
	for _, s := range sessions {
		err = errors.Join(err, s.close(), p.change(func() {
			p.open--
			p.closing--
		}))
	}
	return err
}
