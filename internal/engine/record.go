package engine

import (
	"context"
	"math/bits"
	"sync"
	"time"

	"github.com/waggle/waggle/internal/work"
)

// An op is the record of one operation, from its submission to its outcome.
type op struct {
	// Fixed at submission.
	ctx      context.Context
	labels   work.View
	receiver receiver // nil for a Send with no callback
	page     *page
	seq      uint64 // how many Sends its flow accepted before it
	index    uint8  // in its page
	traits   traits

	// Guarded by the runtime's lock.
	pos       uint16 // the step that it is at
	partition uint16 // at that step
	place     place

	// Its worker's while it is in a cohort, and otherwise guarded by the lock.
	progress progress
	target   time.Duration
	hash     uint64 // of its key at the step that it is about to enter
	err      *Failure
	join     *join // set between the steps of a Steps handler

	key uint64 // the hash of its key at this step, under the lock; an exclusive stage is all one key

	stopwatch stopwatch // guarded by the lock
}

type traits uint8

const (
	isSend      traits = 1 << iota // and not a Call or a child
	isNested                       // a handler or a parent waits for it
	isOrdered                      // its flow is
	cancellable                    // its context can end
	hasDeadline
	hasCallback
	fromHandler // its context derives from a handler's
	hasTarget   // its target is given, and not the default
)

type progress uint8

const (
	begun     progress = 1 << iota // some handler has been called for it
	committed                      // an exclusive or partitioned stage has run it
	deferred                       // its cohort passed over it, because its key was held
	cancelled                      // its context had ended when it failed
)

// A place is what an operation waits for.
type place uint8

const (
	inLane      place = iota // its turn, if it is not running
	ownsKey                  // the same, and its key is kept for it
	atBarrier                // earlier Sends
	forKey                   // the parent that holds its key
	forChildren              // its children, holding no key
	keepsKey                 // its children, holding its key
)

func (o *op) is(t traits) bool    { return o.traits&t != 0 }
func (o *op) has(p progress) bool { return o.progress&p != 0 }
func (o *op) step() *step         { return &o.page.steps[o.pos] }
func (o *op) flow() *flow         { return o.page.flow }
func (o *op) lane() *lane         { return o.step().stage.lanes[o.partition] }

// A page holds records and, in typed columns beside them, their values. So a
// value is never boxed, and a sender writes memory in order.
type page struct {
	flow    *flow
	steps   []step
	columns []anyColumn // the input of each step

	queued   *column[time.Duration] // when each began to wait for its step: only for the dance or a Tracer
	expiries *column[expiry]        // nil until one of them is cancellable

	// Guarded by the flow's lock.
	free   uint64 // a bit for each record
	listed int    // its index in records.partial, while free is not zero

	_   [32]byte // with the allocator's header, puts each record on just two cache lines
	ops [opsPerPage]op
}

const (
	pageSize   = 64 // a power of two, so that indexing a column needs no check
	opsPerPage = 63 // just fills one of the allocator's size classes
	allFree    = 1<<opsPerPage - 1
)

type column[T any] [pageSize]T

type anyColumn interface{ clear(i uint8) }

func newColumn[T any]() anyColumn { return new(column[T]) }

func (c *column[T]) clear(i uint8) { c[i] = *new(T) }

func columnOf[T any](p *page, pos uint16) *column[T] { return p.columns[pos].(*column[T]) }

// cell returns where an operation keeps its input for the step at pos.
func cell[T any](o *op, pos uint16) *T { return &columnOf[T](o.page, pos)[o.index%pageSize] }

// takeInput moves an operation's input out of its record.
func takeInput[T any](o *op) (in T) {
	c := cell[T](o, o.pos)
	in, *c = *c, in
	return in
}

// records is a flow's store of unused records. Each is free on its own, so one
// slow operation does not keep a page from use.
type records struct {
	current *page
	unused  uint64  // the records of current still to hand out
	partial []*page // other pages with free records
	empty   int     // how many of those are wholly free
	spare   int     // how many wholly free pages to keep
	surplus sync.Pool
}

func (r *records) get(f *flow) *op {
	if r.unused == 0 {
		r.turnPage(f)
	}
	i := bits.TrailingZeros64(r.unused)
	r.unused &= r.unused - 1
	return &r.current.ops[i]
}

func (r *records) turnPage(f *flow) {
	var p *page
	if n := len(r.partial); n > 0 {
		p = r.partial[n-1]
		r.unlist(p)
		if p.free == allFree {
			r.empty--
		}
	} else if p, _ = r.surplus.Get().(*page); p == nil {
		p = newPage(f)
	}
	r.current, r.unused, p.free = p, p.free, 0
}

func newPage(f *flow) *page {
	p := &page{flow: f, steps: f.steps, columns: make([]anyColumn, len(f.steps)), free: allFree}
	p.columns[0] = f.stages[0].newInputs()
	for i, s := range f.stages {
		p.columns[i+1] = s.newOutputs()
	}
	for i := range p.ops {
		p.ops[i].page, p.ops[i].index = p, uint8(i)
	}
	return p
}

// put takes back records that were wiped.
func (r *records) put(ops []*op) {
	for len(ops) > 0 {
		p, freed := ops[0].page, uint64(0)
		for ; len(ops) > 0 && ops[0].page == p; ops = ops[1:] {
			freed |= 1 << (ops[0].index % pageSize)
		}
		if p.free == 0 {
			p.listed = len(r.partial)
			r.partial = append(r.partial, p)
		}
		switch p.free |= freed; {
		case p.free != allFree:
		case r.empty < r.spare:
			r.empty++
		default:
			r.unlist(p)
			r.surplus.Put(p)
		}
	}
}

func (r *records) unlist(p *page) {
	n := len(r.partial) - 1
	last := r.partial[n]
	r.partial[p.listed], last.listed = last, p.listed
	r.partial[n], r.partial = nil, r.partial[:n]
}

// forget lets go of every page, and so of what its records point to.
func (r *records) forget() { r.current, r.unused, r.partial, r.empty = nil, 0, nil, 0 }

// wipe makes a finished record ready for reuse, and lets go of what it points to.
func (o *op) wipe() {
	if o.err != nil {
		for _, c := range o.page.columns {
			c.clear(o.index)
		}
		o.err = nil
	}
	if o.is(cancellable) {
		o.page.expiries.clear(o.index)
	}
	o.ctx, o.labels, o.receiver = nil, work.View{}, nil
	o.pos, o.progress = 0, 0
}
