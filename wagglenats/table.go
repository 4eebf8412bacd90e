package wagglenats

import (
	"crypto/rand"
	"slices"
	"time"
)

// A table says which nodes run one stage. It is one value in the key-value
// store, so each version of it is consistent and gives no partition two owners.
// It is a stored format, and is never modified once other goroutines can see it.
type table struct {
	Epoch      uint64   // added to Revision to make the version; see catchUp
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

// version rises with every write, and is at least as high as any token in the table.
func (t *table) version() uint64 { return t.Epoch + t.Revision }

// nextToken is higher than any token in this or an earlier version. Of the
// nodes that use it, only one can write the next version.
func (t *table) nextToken() uint64 { return t.version() + 1 }

// catchUp raises the version to the time in microseconds. Tokens follow the
// clock in this way so that they still rise when the store loses writes and no
// node is left that remembers them.
//
// Revisions count the writes of every stage in the bucket. So Revision must be
// recent, or the next one would put the version far ahead of the clock.
func (t *table) catchUp() {
	t.Epoch = max(t.version(), uint64(time.Now().UnixMicro())) - t.Revision
}

// suspend is for when writes have been lost, so that any node may believe that
// it owns any partition. It gives them all to a member that does not exist.
// Nobody can take one until that member's lease has expired, and by then all
// the earlier leases have too.
func (t *table) suspend(partitions int, lease time.Duration) {
	if len(t.Members) == 0 {
		t.Partitions = partitions
	}
	if t.Partitions == 0 {
		return
	}
	placeholder := member{Node: "recovery-" + rand.Text()[:8], Lease: lease, Leaving: true, Tokens: map[int]uint64{}}
	for p := range t.Partitions {
		placeholder.Tokens[p] = 0
	}
	for i, m := range t.Members {
		placeholder.Lease, t.Members[i].Tokens = max(placeholder.Lease, m.Lease), nil
	}
	t.Members = append(t.Members, placeholder)
}

// clone returns a copy whose members can be modified, apart from their Tokens maps.
func (t *table) clone() *table {
	next := *t
	next.Members = slices.Clone(t.Members)
	return &next
}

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

// share returns how many partitions a member should own. The remainder stays
// with the oldest members, so that a new one moves as few partitions as it can.
// Members that are leaving get none, unless all are leaving.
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
