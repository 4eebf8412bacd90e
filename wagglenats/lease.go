package wagglenats

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A lease is a node's membership of one stage's table.
//
// Another member removes it only after seeing the same Beat for a whole Lease,
// and by compare and swap, so never past a renewal. The holder counts a little
// less than a Lease, from before it sent that Beat. So it has stopped by then,
// as long as the two clocks run at about the same rate.
type lease struct {
	node       *Node
	view       *view
	holder     holder
	partitions int
	window     int
	due        bell

	// The goroutine's own.
	renewed time.Duration
	beats   map[string]sighting
	warned  bool
	epoch   uint64        // of the last table that it wrote
	barred  time.Duration // until when it takes no partition
}

// A holder is what owns partitions under a lease.
type holder interface {
	// keep is told the tokens that the table has for it, and its share. It ends
	// what is not listed, begins to give up any excess, and returns what it still holds.
	keep(listed map[int]uint64, share int) map[int]uint64
	// granted says that these partitions are its own until a time.
	granted(tokens map[int]uint64, until time.Duration)
}

type sighting struct {
	beat  uint64
	since time.Duration
}

// hold keeps the lease until ctx ends, and then resigns.
func (l *lease) hold(ctx context.Context) {
	ticker := time.NewTicker(l.node.tick())
	defer ticker.Stop()
	for worked, reported := l.node.now(), false; ctx.Err() == nil; {
		if err := l.update(ctx, l.plan); err == nil {
			worked, reported = l.node.now(), false
		} else if ctx.Err() == nil && l.node.now()-worked > l.node.config.Lease {
			if !reported {
				l.node.rt.Logger().Warn("waggle: a stage's lease cannot be written", "stage", l.view.name, "error", err)
			}
			reported = true
			l.node.repair(ctx, func(ctx context.Context) error { _, err := l.node.openTables(ctx); return err })
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-l.due:
		}
	}
	_ = l.update(context.Background(), func(t *table) bool { // or else it lapses
		i := t.index(l.node.id)
		if i >= 0 {
			t.Members = slices.Delete(t.Members, i, i+1)
		}
		return i >= 0
	})
}

// update applies a change to the latest table, unless JetStream does not answer soon.
func (l *lease) update(ctx context.Context, change func(*table) bool) error {
	n := l.node
	ctx, cancel := context.WithTimeout(ctx, 3*n.tick())
	defer cancel()
	for {
		next := *l.view.get()
		next.Members = slices.Clone(next.Members)
		sent := n.now()
		if !change(&next) {
			return nil
		}
		err := l.view.swap(ctx, &next)
		if err == nil {
			if i := next.index(n.id); i >= 0 {
				l.renewed = sent
				l.holder.granted(next.Members[i].Tokens, sent+n.config.Lease*15/16)
			}
			l.epoch = next.Epoch
			l.view.announce(&next)
			return nil
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) || l.view.fetch(ctx) != nil {
			return err
		}
	}
}

// plan makes t the version that this node wants, and reports whether that is worth writing.
func (l *lease) plan(t *table) bool {
	n := l.node
	members := len(t.Members)
	t.Members = slices.DeleteFunc(t.Members, l.hasLapsed)
	maps.DeleteFunc(l.beats, func(node string, _ sighting) bool { return t.index(node) < 0 })
	changed := len(t.Members) < members
	if t.Revision == 0 {
		t.Epoch = uint64(time.Now().UnixMicro())
	}
	if l.epoch != 0 && l.epoch != t.Epoch { // the store was wiped, and the leases in it may still run
		l.barred = n.now() + n.config.Lease
	}
	if len(t.Members) == 0 {
		t.Partitions = l.partitions
	}
	if t.Partitions != l.partitions {
		if !l.warned {
			n.rt.Logger().Warn("waggle: a stage waits for the nodes that run it with other partitions to leave",
				"stage", l.view.name, "partitions", l.partitions, "theirs", t.Partitions)
		}
		l.warned = true
		return changed
	}

	i := t.index(n.id)
	if i < 0 {
		i, changed = len(t.Members), true
		t.Members = append(t.Members, member{Node: n.id, Lease: n.config.Lease, Window: l.window})
	}
	me, before := &t.Members[i], t.Members[i]
	me.Beat, me.Leaving = t.nextToken(), n.leaving.Err() != nil
	share := t.share(n.id)
	me.Tokens = l.holder.keep(before.Tokens, share)
	for p := 0; p < t.Partitions && len(me.Tokens) < share && n.now() >= l.barred; p++ {
		if owner, _ := t.owner(p); owner == "" {
			me.Tokens[p] = t.nextToken()
		}
	}
	return changed || me.Leaving != before.Leaving || !maps.Equal(me.Tokens, before.Tokens) ||
		n.now()-l.renewed > n.tick()*3/2
}

func (l *lease) hasLapsed(m member) bool {
	now := l.node.now()
	seen, ok := l.beats[m.Node]
	if !ok || seen.beat != m.Beat {
		l.beats[m.Node] = sighting{m.Beat, now}
		return false
	}
	return m.Node != l.node.id && now-seen.since >= m.Lease
}
