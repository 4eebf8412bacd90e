package wagglenats

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A view is the latest table that a node knows. Each writer announces its
// version, so one that is missed is soon replaced. A key-value watcher would do
// the same, but takes far longer to recover when its server dies.
type view struct {
	node    *Node
	name    string
	changed func()

	// followsBack lets a lower version replace one that nobody has renewed for a
	// lease. Callers need that if the store and all hosts start afresh. A host
	// must instead remember the highest version, to keep its tokens above it.
	followsBack bool

	mu        sync.Mutex
	latest    *table
	learnedAt time.Duration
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
	now := v.node.now()
	adopt := t.version() > v.latest.version() || v.followsBack && now-v.learnedAt > v.node.config.Lease
	if adopt {
		v.latest, v.learnedAt = t, now
	}
	v.mu.Unlock()
	if adopt {
		v.changed()
	}
}

// fetch reads the store, whose answer may come from a replica that is behind.
// If the key holds no table, it returns nil and the key's revision, if any.
func (v *view) fetch(ctx context.Context) (_ *table, revision uint64, _ error) {
	entry, err := v.node.bucket().Get(ctx, v.name)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	t := new(table)
	if decode(cborCodec{}, entry.Value(), t) != nil {
		return nil, entry.Revision(), nil //nolint:nilerr // it is replaced, as a missing one is
	}
	t.Revision = entry.Revision()
	v.learn(t)
	return t, t.Revision, nil
}

func (v *view) announce(t *table) {
	v.learn(t)
	_ = v.node.conn.Publish(v.subject(), marshal(t)) // the next write announces again
}
