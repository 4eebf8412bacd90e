package wagglenats

import (
	"cmp"
	"context"
	"fmt"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// Shared is [stage.Shared], spread over the nodes that run it. Limit and the
// other settings apply to each node.
func Shared[I, O any](n *Node, name string, h stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	mustBeValid[I, O](n, name, c)
	var own engine.Host[I, O]
	if n.declare(name) {
		own = startHost(n, name, stage.Shared(n.rt, name, h, c), 0, nil)
	}
	return stage.Flow[I, O](own.Behind(engine.Port[I, O, int](n.engine(), portName(name), false, nil, newCaller[I, O](n, name, 0), engine.Config(c))))
}

// Exclusive is [stage.Exclusive], on one node at a time. Each new owner calls
// newHandler to build its state.
func Exclusive[I, O any](n *Node, name string, newHandler func(stage.Partition) stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	if mustBeValid[I, O](n, name, c); newHandler == nil {
		panic(fmt.Sprintf("wagglenats: %q needs newHandler", name))
	}
	var own engine.Host[I, O]
	if n.declare(name) {
		own = startHost(n, name, stage.Exclusive(n.rt, name, failing[I, O](ErrLeaseLost), c), 1, newHandler)
	}
	return stage.Flow[I, O](own.Behind(engine.Port[I, O, int](n.engine(), portName(name), true, nil, newCaller[I, O](n, name, 1), engine.Config(c))))
}

// Partitioned is [stage.Partitioned], with the partitions dealt out over the
// nodes that run it. Each new owner of a partition calls newHandler, which may
// take its time, and runs for several partitions at once. It should first fence
// its store with the partition's Token, and then load its state.
func Partitioned[I, O any, K stage.Key](n *Node, name string, key func(I) K, newHandler func(stage.Partition) stage.Handler[I, O], c stage.Config) stage.Flow[I, O] {
	if mustBeValid[I, O](n, name, c); key == nil || newHandler == nil {
		panic(fmt.Sprintf("wagglenats: %q needs both a key function and newHandler", name))
	}
	c.Partitions = cmp.Or(c.Partitions, defaultPartitions)
	var own engine.Host[I, O]
	if n.declare(name) {
		unowned := func(stage.Partition) stage.Handler[I, O] { return failing[I, O](ErrLeaseLost) }
		own = startHost(n, name, stage.Partitioned(n.rt, name, key, unowned, c), c.Partitions, newHandler)
	}
	return stage.Flow[I, O](own.Behind(engine.Port(n.engine(), portName(name), true, key, newCaller[I, O](n, name, c.Partitions), engine.Config(c))))
}

// Serve lets other nodes use a flow of the node's runtime, by [Remote], if
// Config.Runs allows. Each node that serves the name has its own copy of the
// flow's state, and gets a share of the calls.
func Serve[I, O any](n *Node, name string, f stage.Flow[I, O]) {
	if mustBeValid[I, O](n, name, stage.Config{}); n.declare(name) {
		startHost(n, name, f, 0, nil)
	}
}

// Remote returns the flow that other nodes run under a name, by [Serve] or
// [Shared]. As it may have state, it counts as an exclusive stage in the rules
// on cancellation, and Sends keep their order while one node serves it.
func Remote[I, O any](n *Node, name string) stage.Flow[I, O] {
	checkName(name)
	mustBeValid[I, O](n, name, stage.Config{})
	c := newCaller[I, O](n, name, 0)
	c.inOrder = true
	return stage.Flow[I, O](engine.Port[I, O, int](n.engine(), portName(name), true, nil, c, engine.Config{}))
}

// portName tells the way to a stage from the stage, in a runtime that has both.
func portName(name string) string { return "to " + name }

func failing[I, O any](err error) stage.Handler[I, O] {
	return stage.Each(func(context.Context, I) (out O, _ error) { return out, err })
}

func mustBeValid[I, O any](n *Node, name string, c stage.Config) {
	if err := cmp.Or(c.Validate(), checkType[I](n.config.Codec), checkType[O](n.config.Codec)); err != nil {
		panic(fmt.Errorf("%w (for %q)", err, name))
	}
}
