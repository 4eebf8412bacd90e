package wagglenats

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A table says who runs one stage. It is one value in the key-value store, so
// each version of it is consistent, and gives no partition two owners. Once
// shared, a table never changes.
type table struct {
	// Epoch is when the first version was written. Tokens count from it, so that
	// they go on rising if the store is wiped, as a temporary one is.
	Epoch      uint64
	Revision   uint64   // in the store
	Partitions int      // zero for a shared stage
	Members    []member // the oldest first
}

// A member is a node that runs a stage.
type member struct {
	Node    string
	Beat    uint64 // changes whenever it renews its lease
	Lease   time.Duration
	Window  int // how many operations of a shared stage it takes from each caller
	Leaving bool
	Tokens  map[int]uint64 // of the partitions that it owns
}

// nextToken is higher than any token in this or an earlier version. Of the
// nodes that use it, only one can write the next version.
func (t *table) nextToken() uint64 { return t.Epoch + t.Revision + 1 }

func (t *table) index(node string) int {
	return slices.IndexFunc(t.Members, func(m member) bool { return m.Node == node })
}

// owner returns the zero values for a free partition.
func (t *table) owner(partition int) (node string, token uint64) {
	for _, m := range t.Members {
		if token, ok := m.Tokens[partition]; ok {
			return m.Node, token
		}
	}
	return "", 0
}

func (t *table) allLeave() bool {
	return !slices.ContainsFunc(t.Members, func(m member) bool { return !m.Leaving })
}

// share returns how many partitions a member should own. The odd ones stay with
// the oldest, so a newcomer moves as few as it can. Those who leave get none,
// unless all do.
func (t *table) share(node string) int {
	owners := t.Members
	if !t.allLeave() {
		owners = slices.DeleteFunc(slices.Clone(owners), func(m member) bool { return m.Leaving })
	}
	rank := slices.IndexFunc(owners, func(m member) bool { return m.Node == node })
	if rank < 0 {
		return 0
	}
	return (t.Partitions + len(owners) - 1 - rank) / len(owners)
}

// A view is the latest table that a node knows. Each writer announces its
// version, so one that is missed is soon replaced. A watcher of the store would
// do, but takes far longer to recover when its server dies.
type view struct {
	node    *Node
	name    string
	changed func()

	mu     sync.Mutex
	latest *table
}

func newView(n *Node, name string, changed func()) *view {
	return &view{node: n, name: name, changed: changed, latest: new(table)}
}

func (v *view) listen() {
	v.node.subscribe(v.subject(), func(m *nats.Msg) {
		if t := new(table); decode(cborCodec{}, m.Data, t) == nil {
			v.learn(t)
		}
	})
}

func (v *view) subject() string { return v.node.subject("table", v.name) }

func (v *view) get() *table {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.latest
}

func (v *view) learn(t *table) {
	v.mu.Lock()
	newer := t.Epoch != v.latest.Epoch || t.Revision > v.latest.Revision
	if newer {
		v.latest = t
	}
	v.mu.Unlock()
	if newer {
		v.changed()
	}
}

// fetch reads the store, whose answer may be stale.
func (v *view) fetch(ctx context.Context) error {
	t, before := new(table), v.get()
	switch entry, err := v.node.tables.Get(ctx, v.name); {
	case errors.Is(err, jetstream.ErrKeyNotFound):
		if v.get() != before {
			return nil // it was written meanwhile
		}
	case err != nil:
		return err
	default:
		if err := decode(cborCodec{}, entry.Value(), t); err != nil {
			return err
		}
		t.Revision = entry.Revision()
	}
	v.learn(t)
	return nil
}

// swap stores t if the version that it came from is still the latest.
func (v *view) swap(ctx context.Context, t *table) error {
	revision, err := v.node.tables.Update(ctx, v.name, marshal(t), t.Revision)
	if err == nil {
		t.Revision = revision
	}
	return err
}

func (v *view) announce(t *table) {
	v.learn(t)
	_ = v.node.conn.Publish(v.subject(), marshal(t))
}
