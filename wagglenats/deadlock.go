package wagglenats

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

// Each nested operation carries the chain of operations that wait for it, and
// what those hold. A caller can so see at once that a call needs a partition
// which its own chain holds. Other deadlocks involve several chains or a Limit.
// To find them, hosts announce the nested operations that have long been waiting
// to start. Every node builds the same graph from those, and the host of one
// operation in each cycle fails it.

// A waiter is an operation that waits for another, through some calls or children.
type waiter struct {
	Stage     string
	Partition int // negative if the stage is shared
	Key       uint64
	Holds     engine.Holds
	Node      string
	ID        uint64 // unique within its node
}

// findCycle returns an error if an operation needs a partition or key that one of its waiters holds.
func findCycle(name string, partition int, key uint64, waiters []waiter) error {
	i := slices.IndexFunc(waiters, func(w waiter) bool {
		return w.Stage == name && w.Partition == partition && (w.Holds == engine.HoldsPartition || w.Holds == engine.HoldsKey && w.Key == key)
	})
	if i < 0 {
		return nil
	}
	var names []string
	for _, w := range waiters[i:] {
		names = append(names, w.Stage)
	}
	return cycleError(names)
}

func cycleError(stages []string) error {
	return fmt.Errorf("%w: %s -> %s", stage.ErrCycle, strings.Join(stages, " -> "), stages[0])
}

// A resource is what operations wait for: a lane of a stage on one node, or one key in that lane.
type resource struct {
	node, stage string
	partition   int
	key         uint64
	isKey       bool
}

func (w *waiter) lane() resource { return resource{w.Node, w.Stage, w.Partition, 0, false} }
func (w *waiter) key() resource  { return resource{w.Node, w.Stage, w.Partition, w.Key, true} }

// A wait is a nested operation that has not started, as its host announces it.
type wait struct {
	Op      waiter
	Limit   int // how many handlers may run in its lane
	Waiters []waiter

	firstSeen, lastSeen time.Duration
}

type waitID struct {
	node string
	id   uint64
}

func (w *wait) id() waitID { return waitID{w.Op.Node, w.Op.ID} }

func compareWaits(a, b *wait) int {
	return cmp.Or(cmp.Compare(a.Op.ID, b.Op.ID), cmp.Compare(a.Op.Node, b.Op.Node))
}

// A nestedWait is what a host keeps about a request whose waiters hold something.
type nestedWait struct {
	id    uint64
	since time.Duration
}

// maxAnnouncedWaits bounds what one host announces. The oldest waits come first.
const maxAnnouncedWaits = 4096

func (h *host[I, O]) watchForDeadlocks() {
	n := h.node
	for sleep(n.running, n.tick()) {
		var waits []*wait
		contexts := map[waitID]*requestContext{}
		h.mu.Lock()
		for r, nested := range h.nested {
			if n.now()-nested.since >= n.tick() && !r.inbound.Started() {
				op := waiter{Stage: h.name, Partition: r.inbound.Partition, Key: r.key, Node: n.id, ID: nested.id}
				waits = append(waits, &wait{Op: op, Limit: h.stage.Limit(), Waiters: r.waiters})
				contexts[waitID{n.id, nested.id}] = r.own
			}
		}
		h.unlock()
		if len(waits) == 0 {
			continue
		}
		n.waits.announce(waits)
		for id, err := range victims(n.waits.simultaneous()) {
			if ctx := contexts[id]; ctx != nil {
				ctx.cancel(err)
			}
		}
	}
}

// A waitGraph holds the waits that the cluster's hosts have lately announced.
type waitGraph struct {
	node *Node

	mu    sync.Mutex
	waits map[waitID]*wait
}

func newWaitGraph(n *Node) *waitGraph {
	g := &waitGraph{node: n, waits: map[waitID]*wait{}}
	n.subscribe(n.subject("waits"), g.learn)
	return g
}

func (g *waitGraph) announce(waits []*wait) {
	slices.SortFunc(waits, compareWaits)
	for waits = waits[:min(len(waits), maxAnnouncedWaits)]; len(waits) > 0; waits = waits[:len(waits)/2] {
		if data := marshal(&waits); len(data) <= int(g.node.conn.MaxPayload()) {
			_ = g.node.conn.Publish(g.node.subject("waits"), data) // the next tick announces them again
			return
		}
	}
}

func (g *waitGraph) learn(m *nats.Msg) {
	var waits []wait
	if decode(cborCodec{}, m.Data, &waits) != nil {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	now := g.node.now()
	maps.DeleteFunc(g.waits, func(_ waitID, w *wait) bool { return now-w.lastSeen > g.node.config.Lease })
	for _, w := range waits {
		w.firstSeen, w.lastSeen = now, now
		if old := g.waits[w.id()]; old != nil {
			w.firstSeen = old.firstSeen
		}
		g.waits[w.id()] = &w
	}
}

// simultaneous returns the waits that were announced both before and after one
// whole tick. Waits that never overlapped could form a cycle that never existed.
func (g *waitGraph) simultaneous() []*wait {
	g.mu.Lock()
	defer g.mu.Unlock()
	now, tick := g.node.now(), g.node.tick()
	return slices.DeleteFunc(slices.Collect(maps.Values(g.waits)), func(w *wait) bool {
		return now-w.firstSeen < 3*tick || now-w.lastSeen > 2*tick
	})
}

// blockers maps each wait that can never end to one that it waits for. It
// supposes that all are stuck, and drops those that have a way on, until none has.
func blockers(stuck []*wait) map[*wait]*wait {
	slices.SortFunc(stuck, compareWaits) // so that every node picks the same ones
	for {
		holders, holdersWait := map[resource]map[uint64]bool{}, map[resource]*wait{}
		for _, w := range stuck {
			for _, holder := range w.Waiters {
				held := holder.lane()
				if holder.Holds == engine.HoldsKey {
					held = holder.key()
				} else if holder.Holds != engine.HoldsPartition {
					continue
				}
				if holders[held] == nil {
					holders[held] = map[uint64]bool{}
				}
				holders[held][holder.ID], holdersWait[held] = true, w
			}
		}
		blocker := map[*wait]*wait{}
		for _, w := range stuck {
			if b := holdersWait[w.Op.lane()]; b != nil && len(holders[w.Op.lane()]) >= w.Limit {
				blocker[w] = b
			} else if b := holdersWait[w.Op.key()]; b != nil {
				blocker[w] = b
			}
		}
		if len(blocker) == len(stuck) {
			return blocker
		}
		stuck = slices.DeleteFunc(stuck, func(w *wait) bool { return blocker[w] == nil })
	}
}

// victims returns one wait from each cycle, with its error.
func victims(waits []*wait) map[waitID]error {
	blocker, seen, found := blockers(waits), map[*wait]bool{}, map[waitID]error{}
	for w := range blocker {
		var path []*wait
		for ; !seen[w]; w = blocker[w] {
			seen[w], path = true, append(path, w)
		}
		if i := slices.Index(path, w); i >= 0 {
			var names []string
			for _, w := range path[i:] {
				names = append(names, w.Op.Stage)
			}
			found[slices.MaxFunc(path[i:], compareWaits).id()] = cycleError(names)
		}
	}
	return found
}
