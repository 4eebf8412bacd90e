package forecast

import (
	"cmp"
	"slices"
	"strconv"
	"time"
)

// MaxRecords is how many requests a Recent keeps.
const MaxRecords = 1 << 15

// A Record is a request that has been through a gate. It holds no text, and so no secret.
type Record struct {
	Start, Duration time.Duration // as in a Request, but by the gate's clock
	Wait, Target    Micros
	Class           uint64 // its ID
	Part            uint64 // alike for the requests of one part of a split class, or zero
}

// Recent keeps the latest requests. The zero value is empty.
type Recent struct {
	ring   []Record
	oldest int
}

// Add takes in a request as it ends.
func (r *Recent) Add(record Record) {
	if len(r.ring) < MaxRecords {
		r.ring = append(r.ring, record)
		return
	}
	r.ring[r.oldest], r.oldest = record, (r.oldest+1)%MaxRecords
}

// Records returns a copy of what is kept, in any order.
func (r *Recent) Records() []Record { return slices.Clone(r.ring) }

// NewLog sorts some records, and returns them as a log that begins at the first one's Start.
// It names the classes by their IDs. One that has no name gets one that no gate shows.
func NewLog(records []Record, names map[uint64]string) *Log {
	slices.SortFunc(records, func(a, b Record) int { return cmp.Compare(a.Start, b.Start) })
	log := &Log{Requests: make([]Request, len(records))}
	classes, parts := map[uint64]int32{}, map[uint64]QueryID{0: 0}
	for i, r := range records {
		if _, known := classes[r.Class]; !known {
			name, named := names[r.Class]
			if !named {
				name = "\x00" + strconv.FormatUint(r.Class, 10)
			}
			classes[r.Class], log.Classes = int32(len(log.Classes)), append(log.Classes, name)
		}
		if _, known := parts[r.Part]; !known {
			parts[r.Part] = log.Queries.Add("part=p" + strconv.Itoa(len(parts)))
		}
		log.Requests[i] = Request{r.Start - records[0].Start, r.Duration, r.Wait, r.Target, classes[r.Class], parts[r.Part]}
	}
	return log
}
