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
// and by compare and swap, so never after a renewal. The holder counts a little
// less than a Lease, from before it sent that Beat. So it has stopped by then,
// as long as the two clocks run at about the same rate.
type lease struct {
	node       *Node
	view       *view
	holder     holder
	partitions int
	window     int
	due        signal // the table may need a change

	// Used only by the goroutine that renews it.
	renewed time.Duration // when the last successful write was sent
	expires time.Duration
	beats   map[string]observation
	warned  bool
}

// A holder owns partitions under a lease.
type holder interface {
	// keep is given the tokens that the table lists for this node, and its share.
	// It ends the ownerships that are not listed, starts to give up any above its
	// share, and returns those that it still holds.
	keep(listed map[int]uint64, share int) map[int]uint64
	// granted says that the node owns these partitions until the given time.
	granted(tokens map[int]uint64, until time.Duration)
}

// An observation is a member's latest Beat, and when this node first saw it.
type observation struct {
	beat  uint64
	since time.Duration
}

// hold renews the lease until ctx ends, and then leaves the table.
func (l *lease) hold(ctx context.Context) {
	n := l.node
	ticker := time.NewTicker(n.tick())
	defer ticker.Stop()
	for worked, reported := n.now(), false; ctx.Err() == nil; {
		due := l.due
		if err := l.update(ctx, l.plan); err == nil {
			worked, reported = n.now(), false
		} else if due = nil; ctx.Err() == nil && n.now()-worked > n.config.Lease { // after a failure, only the ticker wakes it
			if !reported {
				n.engine().Logger().Warn("waggle: a stage's lease cannot be written", "stage", l.view.name, "error", err)
			}
			reported = true
			n.repair(ctx, n.openBucket)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-due:
		}
	}
	_ = l.update(context.Background(), func(t *table) bool { // if this fails, the lease expires
		i := t.index(n.id)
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
	for pause := (backoff{next: time.Millisecond, most: n.tick()}); ; {
		known := l.view.get()
		next, sent := known.clone(), n.now()
		if !change(next) {
			return nil
		}
		revision, err := n.bucket().Update(ctx, l.view.name, marshal(next), next.Revision)
		if err == nil {
			next.Revision, l.expires = revision, 0
			if i := next.index(n.id); i >= 0 {
				l.renewed, l.expires = sent, sent+n.config.Lease*15/16
				l.holder.granted(next.Members[i].Tokens, l.expires)
			}
			l.view.announce(next)
			return nil
		}
		if !errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
			return err
		}
		if err := l.resync(ctx, known); err != nil {
			return err
		}
		// A newer table means that another member's write won, which is progress.
		if l.view.get() == known && !pause.wait(ctx) {
			return err
		}
	}
}

// resync reads the store after a write that was based on known has been rejected.
//
// If the store has less than known, either it has lost writes or the read was
// stale. A compare and swap tells which: it succeeds only in the first case, and
// then replaces the table with one that is suspended, at a higher version.
func (l *lease) resync(ctx context.Context, known *table) error {
	n, bucket := l.node, l.node.bucket()
	stored, revision, err := l.view.fetch(ctx)
	if err != nil || l.view.get() != known || stored != nil && revision == known.Revision {
		return err
	}
	stream, err := n.js.Stream(ctx, "KV_"+bucket.Bucket())
	if err != nil {
		return err
	}
	next := known.clone()
	next.Revision = stream.CachedInfo().State.LastSeq
	next.Epoch = max(known.version(), next.Revision) - next.Revision
	next.catchUp()
	if stored != nil { // nodes that joined since the loss may have leases too
		next.Members = append(next.Members, slices.DeleteFunc(stored.clone().Members, func(m member) bool { return known.index(m.Node) >= 0 })...)
	}
	next.suspend(l.partitions, n.config.Lease)
	if revision == 0 {
		next.Revision, err = bucket.Create(ctx, l.view.name, marshal(next))
	} else {
		next.Revision, err = bucket.Update(ctx, l.view.name, marshal(next), revision)
	}
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return nil
	} else if err != nil {
		return err
	}
	n.engine().Logger().Warn("waggle: a stage's lease table was missing or out of date in JetStream, and has been written again", "stage", l.view.name)
	l.view.announce(next)
	return nil
}

// plan makes t the version that this node wants, and reports whether that is worth writing.
func (l *lease) plan(t *table) bool {
	n := l.node
	members := len(t.Members)
	t.Members = slices.DeleteFunc(t.Members, l.hasExpired)
	maps.DeleteFunc(l.beats, func(node string, _ observation) bool { return t.index(node) < 0 })
	changed := len(t.Members) < members
	if len(t.Members) == 0 {
		t.Partitions = l.partitions
	}
	if t.Partitions != l.partitions {
		if !l.warned {
			n.engine().Logger().Warn("waggle: a stage waits for the nodes that run it with other partitions to leave",
				"stage", l.view.name, "partitions", l.partitions, "theirs", t.Partitions)
		}
		l.warned = true
		return changed
	}

	i := t.index(n.id)
	joining := i < 0
	if joining {
		if n.now() < l.expires { // nobody can have removed it, so a new node has written to a store that lost it
			t.suspend(l.partitions, n.config.Lease)
		}
		i = len(t.Members)
		t.Members = append(t.Members, member{Node: n.id, Lease: n.config.Lease, Window: l.window})
	}
	me, before := &t.Members[i], t.Members[i]
	me.Beat, me.Leaving = t.nextToken(), n.leaving.Err() != nil
	share := t.share(n.id)
	me.Tokens = l.holder.keep(before.Tokens, share)
	// A node takes partitions only in a later write than the one that adds it, as catchUp needs.
	var taken []int
	for p := 0; p < t.Partitions && len(me.Tokens)+len(taken) < share && !joining; p++ {
		if owner, _ := t.owner(p); owner == "" {
			taken = append(taken, p)
		}
	}
	if len(taken) > 0 {
		t.catchUp()
	}
	for _, p := range taken {
		me.Tokens[p] = t.nextToken()
	}
	return changed || joining || me.Leaving != before.Leaving || !maps.Equal(me.Tokens, before.Tokens) ||
		n.now()-l.renewed > n.tick()*3/2
}

func (l *lease) hasExpired(m member) bool {
	now := l.node.now()
	seen, ok := l.beats[m.Node]
	if !ok || seen.beat != m.Beat {
		l.beats[m.Node] = observation{m.Beat, now}
		return false
	}
	return m.Node != l.node.id && now-seen.since >= m.Lease
}
