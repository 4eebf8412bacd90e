package engine

import "fmt"

// A Child is what a stage.Child is made of.
type Child[O any] struct {
	caller
	value O
}

// A spawned is a child with its input, which it keeps until its parent's step has ended.
type spawned[I, O any] struct {
	Child[O]
	in I
}

type spawner interface{ start() }

// Spawn implements stage.Spawn, and stage.SpawnAs if a class is given.
func Spawn[P, I, O any](op *Op[P], class string, f Flow[I, O], in I) *Child[O] {
	j, fl := &op.wait, f.must()
	if j.mustRun(); fl.rt != j.step.flow.rt {
		panic(fmt.Sprintf("stage: a child in %q would be in another runtime", fl))
	}
	c := &spawned[I, O]{in: in}
	if k := fl.stages[0].keyer; k != nil {
		c.key.Store(k.(hasher[I])(in))
	}
	if fl.keyer != nil {
		c.seq.Store(fl.keyer.(hasher[I])(in)) // it has no seq until it starts
	}
	c.op.receiver = c
	j.adopt(&c.caller, class, fl)
	return &c.Child
}

// adopt makes c a child in f.
func (j *wait) adopt(c *caller, class string, f *flow) {
	o, parent := &c.op, j.op
	o.ctx, o.done, o.deadline, o.target, o.hops = parent.ctx, parent.done, parent.deadline, parent.target, parent.hops
	o.traits = parent.traits&(cancellable|hasTenant|underStream) | isCall | isNested | noCallback | hasTarget
	if j.step.regardless(parent) {
		o.traits |= committed
	}
	// A successor is not under its predecessor's span: it may have one of its own, and so on for ever.
	if d := j.derived; d != nil && (d.timeout != nil || !j.passed) {
		o.traits &^= committed | cancellable // that context ends with its caller's only if the parent's does
		o.watch(d.ctx, f.rt)
	}
	way := spawns
	if j.passed {
		if way = passes; j.step.stage.serial() && !parent.is(isStreamed) || j.step.regardless(parent) {
			o.traits |= committed
		}
	}
	if class == "" {
		class = parent.class()
		o.traits |= hasParentsClass
	}
	o.labels = parent.labels.As(class)
	j.used |= j.step.stage.observe(f, way)
	j.pending.Add(1)
	c.at.Store(&f.steps[0])
	c.by.Store(j)
	c.sibling, j.callers = j.callers, c
}

func (c *spawned[I, O]) start() {
	in, s := c.in, submission{op: &c.op, key: c.key.Load(), origin: child}
	c.in = *new(I)
	_ = place(c.at.Load().flow, &s, &in, c.seq.Load()) // a child is never refused
}

func (c *Child[O]) receive(r *router, from *chunk, i int) {
	if c.err = from.items[i].err; c.err == nil {
		c.value = valuesOf[O](from)[i]
	}
	c.by.Swap(nil).childFinished(r)
}

// Result implements stage.Child.Result.
func (c *Child[O]) Result(types ErrorTypes) (O, error) {
	if c.by.Load() != nil {
		panic("stage: Child.Result was called before Join")
	}
	if c.err != nil {
		return c.value, types.FromFailure(&c.err.Failure)
	}
	return c.value, nil
}
