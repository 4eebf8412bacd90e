package replay

import (
	"math/bits"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/policy"
)

// A log is played dozens of times, and most of its keys explain nothing. So a gate's
// learner reads it once, and the runs get only the keys that ever split a class.
// Their gates still start cold, and must find each split for themselves.

const (
	// leastRequests is how many a value needs to be told from other rare ones, and a
	// part to have a mean of its own.
	leastRequests = 16
	maxParts      = 100_000
)

// A part is the requests of a class that are alike in the keys that split it.
type part struct {
	class    int32
	features string
}

// A partition divides a log into parts. Each class's index is that of its part with no features.
type partition struct {
	parts []part
	of    []int32 // by request
	// groups has, for each part, the one that it is averaged with: itself, or if it
	// has few requests, the rest of its class.
	groups []int32
}

func (p *partition) group(request int) int32 { return p.groups[p.of[request]] }

// splittingKeys returns, for each class, the keys that split it at some time.
func splittingKeys(log *Log, lengthOf func(request int) time.Duration) [][]string {
	keys := make([][]string, len(log.Classes))
	if len(log.Queries.chunks) == 0 {
		return keys
	}
	var table length.Table[struct{}]
	for i, r := range log.Requests {
		job := length.Job[struct{}]{Features: length.Features{Query: log.Queries.Text(r.Features)}}
		class := table.Class(log.Classes[r.Class])
		class.Part(&job).LearnFrom(&job, lengthOf(i), policy.Finished)
		for _, key := range class.SplitBy() {
			if !slices.Contains(keys[r.Class], key) {
				keys[r.Class] = append(keys[r.Class], key)
			}
		}
	}
	return keys
}

func newPartition(log *Log, lengthOf func(request int) time.Duration) partition {
	keys := splittingKeys(log, lengthOf)
	eachFeature := func(r Request, do func(feature)) {
		for words := log.Queries.words(r.Features); len(words) > 0 && keys[r.Class] != nil; words = words[3:] {
			if f := firstFeature(words); slices.Contains(keys[r.Class], log.Queries.name(f.key)) {
				do(f)
			}
		}
	}
	// Values are counted by hash, since each request may have its own. A collision only keeps a rare one.
	width := bits.Len(uint(len(log.Requests))) + 2
	counts := make([]uint8, 1<<width)
	count := func(r Request, f feature) *uint8 {
		// A plain key's number depends on the order of the rows, so it is left out.
		return &counts[(uint64(r.Class)<<32|uint64(f.value))*0x9e3779b97f4a7c15>>(64-width)]
	}
	for _, r := range log.Requests {
		eachFeature(r, func(f feature) { *count(r, f) = min(*count(r, f)+1, leastRequests) })
	}

	p := partition{of: make([]int32, len(log.Requests))}
	ids := make([]map[string]int32, len(log.Classes))
	for class := range log.Classes {
		p.parts, ids[class] = append(p.parts, part{class: int32(class)}), map[string]int32{"": int32(class)}
	}
	var query []byte
	for i, r := range log.Requests {
		query = query[:0]
		eachFeature(r, func(f feature) {
			if f.value&hashedValue != 0 && *count(r, f) < leastRequests {
				f.value = hashedValue
			}
			query = log.Queries.appendFeature(query, f)
		})
		id, known := ids[r.Class][string(query)]
		if !known && len(p.parts) >= maxParts {
			id = r.Class
		} else if !known {
			id, p.parts = int32(len(p.parts)), append(p.parts, part{r.Class, string(query)})
			ids[r.Class][p.parts[id].features] = id
		}
		p.of[i] = id
	}

	requests := make([]int, len(p.parts))
	for _, id := range p.of {
		requests[id]++
	}
	for id, part := range p.parts {
		if requests[id] < leastRequests {
			id = int(part.class)
		}
		p.groups = append(p.groups, int32(id))
	}
	return p
}
