package fileserver

import (
	"container/list"
	"context"
	"strings"
	"time"

	"github.com/waggle/waggle/stage"
)

const (
	// freshFor is how long an entry is trusted, from just before the disk was
	// asked. So a change shows within a second.
	freshFor = 900 * time.Millisecond

	// entryOverhead covers an entry's structs, header values and map slot.
	entryOverhead = 512

	// Each partition has room for 16 of the largest files, so that one file cannot evict most of it.
	minPartitionSize = 16 * maxCachedFile
	maxPartitions    = 64
)

// A cache keeps what the disk stage found, up to a size in bytes.
type cache struct {
	flow  stage.Flow[lookup, *file]
	start time.Time // times are offsets from it
}

// A lookup accepts an entry that was checked against the disk at oldest or later.
// That time is fixed when the request arrives, so that even a slow read is
// fresh enough for the requests that waited for it.
type lookup struct {
	name   string
	oldest time.Duration
}

func newCache(rt *stage.Runtime, size int64, read func(context.Context, readRequest) (*file, error)) *cache {
	c := &cache{start: time.Now()}
	disk := stage.Shared(rt, "disk", stage.Each(read), stage.Config{})
	newPartition := func(p stage.Partition) stage.Handler[lookup, *file] {
		files := newLRU(size / int64(p.Count))
		return stage.Steps(func(_ context.Context, op *stage.Op[*file], in lookup) stage.Next {
			cached := files.get(in.name)
			if cached.file != nil && cached.checked >= in.oldest {
				return op.Done(cached.file, nil)
			}
			checked := time.Since(c.start)
			child := stage.Spawn(op, disk, readRequest{in.name, cached.file})
			return op.Join(func() stage.Next {
				f, err := child.Result()
				if err == nil {
					files.put(entry{in.name, f, checked})
				}
				return op.Done(f, err)
			})
		})
	}
	partitions := int(min(max(size/minPartitionSize, 1), maxPartitions))
	c.flow = stage.Partitioned(rt, "cache", func(in lookup) string { return in.name }, newPartition, stage.Config{Partitions: partitions})
	stage.WaitsFor(c.flow, disk)
	return c
}

// get ignores the request's context for two reasons. One read serves every client
// that waits for it, and net/http also cancels the request of a client that has
// closed only its sending half and still expects an answer.
func (c *cache) get(name string) (*file, error) {
	return c.flow.TryCall(context.Background(), lookup{name, time.Since(c.start) - freshFor})
}

type entry struct {
	name    string
	file    *file
	checked time.Duration
}

// size allows a quarter more for the name, which the allocator rounds up.
func (e *entry) size() int64 { return int64(entryOverhead + len(e.name)*5/4 + cap(e.file.body)) }

// An lru is one partition's entries. Their sizes add up to used, and used <= limit.
type lru struct {
	byName      map[string]*list.Element
	byUse       list.List // of *entry, the latest first
	used, limit int64
}

func newLRU(limit int64) *lru { return &lru{byName: map[string]*list.Element{}, limit: limit} }

// get returns the zero entry for a name that is not there.
func (c *lru) get(name string) entry {
	at := c.byName[name]
	if at == nil {
		return entry{}
	}
	c.byUse.MoveToFront(at)
	return *at.Value.(*entry)
}

func (c *lru) put(e entry) {
	if at := c.byName[e.name]; at != nil {
		if old := at.Value.(*entry); old.file == e.file {
			old.checked = e.checked
			return
		}
		c.remove(at)
	}
	if e.size() > c.limit {
		return
	}
	for c.used+e.size() > c.limit {
		c.remove(c.byUse.Back())
	}
	// The name is a substring of the request line, and would keep all of it in memory.
	kept := &entry{strings.Clone(e.name), e.file, e.checked}
	c.byName[kept.name] = c.byUse.PushFront(kept)
	c.used += kept.size()
}

func (c *lru) remove(at *list.Element) {
	e := c.byUse.Remove(at).(*entry)
	delete(c.byName, e.name)
	c.used -= e.size()
}
