package engine

import "fmt"

// Spawn implements stage.Spawn.
func Spawn[P, I, O any](op *Op[P], f Flow[I, O], in I) *Child[O] {
	j := &op.join
	parent, fl := j.running(), f.must()
	if fl.rt != parent.flow().rt {
		panic(fmt.Sprintf("stage: a child in %q would be in another runtime", fl))
	}
	var hash uint64
	if k := fl.stages[0].keyer; k != nil {
		hash = k.(inputKeyer[I])(in)
	}
	child := newChild[O](j)
	o := j.adopt(fl, &child.reply)
	o.hash, *cell[I](o, 0) = hash, in
	return child
}

// A Child is what a stage.Child is made of.
type Child[O any] struct{ reply reply[O] }

// Result implements stage.Child.Result.
func (c *Child[O]) Result() (O, *Failure) {
	if c.reply.parent != nil {
		panic("stage: Child.Result was called before Join")
	}
	return c.reply.value, c.reply.err.read()
}

// anyChildren is the rest of a slab of children, as a *childSlab[O].
type anyChildren interface{ drop() }

type childSlab[O any] struct {
	rest []Child[O]
	size int // how many children the last parent had
	used int
}

// drop ends a step's use of the slab, so that one parent's children never keep another's results.
func (s *childSlab[O]) drop() {
	if s.used > 0 {
		s.rest, s.size, s.used = nil, s.used, 0
	}
}

// newChild allocates a step's children together, on the guess that it has as many as the last.
func newChild[O any](j *join) *Child[O] {
	c := &j.ctx.worker.cohort
	slab, ok := c.children.(*childSlab[O])
	if !ok && j.children != nil {
		return new(Child[O])
	}
	if !ok {
		slab = new(childSlab[O])
		c.children = slab
	}
	if len(slab.rest) == 0 {
		slab.rest = make([]Child[O], min(max(slab.size-slab.used, 1), 16))
	}
	child := &slab.rest[0]
	slab.rest, slab.used = slab.rest[1:], slab.used+1
	return child
}
