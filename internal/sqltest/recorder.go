// Package sqltest checks that a sql.DB behaves as a plain one does. It records what
// a driver is asked to do, and has random programs to run against any driver.
package sqltest

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Style is the set of optional interfaces that a Recorder's connections have.
type Style string

// The styles.
const (
	Native     Style = "native"     // the methods with contexts, and IsValid if the driver has it
	Validating Style = "validating" // the same, always with IsValid
	Legacy     Style = "legacy"     // Execer and Queryer, without contexts
	Minimal    Style = "minimal"    // only what every driver must have
)

// A Fault is a way for a connection to go bad.
type Fault int

// The faults.
const (
	FailReset Fault = iota + 1
	FailValidation
	FailCalls // and resets and validation too
)

var errDial = errors.New("sqltest: the dial failed")

// A Recorder is a connector that logs every call to another, and notes any that
// break the driver package's rules. That driver's connections and statements must
// have the methods with contexts. They never see a context end, since drivers
// react to that on goroutines of their own, in no repeatable order.
type Recorder struct {
	driver.Connector
	Style Style

	mu         sync.Mutex
	log        []string
	violations []string
	conns      []*conn
	open, peak int
	oldest     time.Duration
	served     map[int]*conn // by caller
	failDial   bool
}

type callerKey struct{}

// WithCaller labels one use of a connection with a number above zero. A Recorder
// checks that the use stays on one connection, which was dialled or reset for it.
func WithCaller(ctx context.Context, caller int) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

func callerOf(ctx context.Context) int {
	caller, _ := ctx.Value(callerKey{}).(int)
	return caller
}

// Connect implements [driver.Connector].
func (r *Recorder) Connect(ctx context.Context) (driver.Conn, error) {
	r.mu.Lock()
	fail := r.failDial
	r.failDial = false
	r.log = append(r.log, fmt.Sprint("Connect for ", callerOf(ctx)))
	r.mu.Unlock()
	if fail {
		return nil, errDial
	}
	inner, err := r.Connector.Connect(context.WithoutCancel(ctx))
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := &conn{recorder: r, inner: inner, id: len(r.conns), born: time.Now(), caller: callerOf(ctx)}
	r.conns = append(r.conns, c)
	r.open++
	r.peak = max(r.peak, r.open)
	switch _, validates := inner.(driver.Validator); {
	case r.Style == Minimal:
		return c, nil
	case r.Style == Legacy:
		return legacyConn{c}, nil
	case r.Style == Validating || validates:
		return validatingConn{contextConn{c}}, nil
	}
	return contextConn{c}, nil
}

// Break gives a fault to the nth open connection, counting round.
func (r *Recorder) Break(n int, fault Fault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if open := slices.DeleteFunc(slices.Clone(r.conns), func(c *conn) bool { return c.closed }); len(open) > 0 {
		open[n%len(open)].fault = fault
	}
}

// FailNextDial makes one call of Connect fail.
func (r *Recorder) FailNextDial() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failDial = true
}

// Note adds a line to the log.
func (r *Recorder) Note(values ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.log = append(r.log, fmt.Sprintf("%v", values))
}

// Log returns the calls and notes so far. Runs of statements being closed are
// sorted, because database/sql closes them in the order of a map.
func (r *Recorder) Log() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	log, start := slices.Clone(r.log), 0
	for i := range log {
		if !strings.Contains(log[i], "Stmt.Close") {
			slices.Sort(log[start:i])
			start = i + 1
		}
	}
	slices.Sort(log[start:])
	return log
}

// Counts are a Recorder's totals.
type Counts struct {
	Dials, Open, Peak int           // connections
	Stmts             int           // prepared and not closed
	Oldest            time.Duration // the greatest age of a connection at a statement
}

// Counts returns the totals so far.
func (r *Recorder) Counts() Counts {
	r.mu.Lock()
	defer r.mu.Unlock()
	counts := Counts{Dials: len(r.conns), Open: r.open, Peak: r.peak, Oldest: r.oldest}
	for _, c := range r.conns {
		counts.Stmts += c.stmts
	}
	return counts
}

// Served reports whether any statement of that caller's reached the driver.
func (r *Recorder) Served(caller int) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.served[caller] != nil
}

// Violations returns the calls that no driver should have been given.
func (r *Recorder) Violations() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.violations)
}
