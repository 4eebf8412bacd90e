package forecast

import (
	"encoding/binary"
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
func splittingKeys(log *Log, lengthOf func(request int) time.Duration) [][]length.Key {
	keys := make([][]length.Key, len(log.Classes))
	if len(log.Queries.chunks) == 0 {
		return keys
	}
	var table length.Table[struct{}]
	var buffer length.FeatureBuffer
	for i, r := range log.Requests {
		var job length.Job[struct{}]
		part := table.Class(log.Classes[r.Class]).PartWith(&job, log.Queries.features(r.Features, &buffer))
		part.LearnFrom(&job, lengthOf(i), policy.Finished)
		if key, ok := part.Key(); ok && !slices.Contains(keys[r.Class], key) {
			keys[r.Class] = append(keys[r.Class], key)
		}
	}
	return keys
}

func newPartition(log *Log, lengthOf func(request int) time.Duration) partition {
	keys := splittingKeys(log, lengthOf)
	var buffer length.FeatureBuffer
	splitting := func(r Request) []length.Feature {
		if keys[r.Class] == nil {
			return nil
		}
		kept := buffer[:0]
		for _, f := range log.Queries.features(r.Features, &buffer) {
			key := length.Key{Hash: f.Key, Exact: true}
			if key.Exact = slices.Contains(keys[r.Class], key); slices.Contains(keys[r.Class], key) {
				f.Token = key.Of(f.Token)
				kept = append(kept, f)
			}
		}
		return kept
	}
	// Values are counted by hash, since each request may have its own. A collision only keeps a rare one.
	width := bits.Len(uint(len(log.Requests))) + 2
	counts := make([]uint8, 1<<width)
	count := func(r Request, f length.Feature) *uint8 {
		// A plain key's number depends on the order of the rows, so it is left out.
		return &counts[(uint64(r.Class)<<32|uint64(f.Token))*0x9e3779b97f4a7c15>>(64-width)]
	}
	for _, r := range log.Requests {
		for _, f := range splitting(r) {
			*count(r, f) = min(*count(r, f)+1, leastRequests)
		}
	}

	p := partition{of: make([]int32, len(log.Requests))}
	ids := make([]map[string]int32, len(log.Classes)) // by the bytes of each key and token
	for class := range log.Classes {
		p.parts, ids[class] = append(p.parts, part{class: int32(class)}), map[string]int32{"": int32(class)}
	}
	var name []byte
	for i, r := range log.Requests {
		name = name[:0]
		features := splitting(r)
		for k := range features {
			f := &features[k]
			if *count(r, *f) < leastRequests {
				f.Token = f.Token.Rare()
			}
			name = binary.LittleEndian.AppendUint64(name, uint64(f.Key)<<32|uint64(f.Token))
		}
		id, known := ids[r.Class][string(name)]
		if !known && len(p.parts) >= maxParts {
			id = r.Class
		} else if !known {
			id, p.parts = int32(len(p.parts)), append(p.parts, part{r.Class, text(features)})
			ids[r.Class][string(name)] = id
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
