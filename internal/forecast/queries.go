package forecast

import (
	"cmp"
	"strings"

	"github.com/waggle/waggle/internal/length"
)

// A QueryID stands for a request's features in a log's Queries. Zero means none.
type QueryID uint32

// Queries holds the features of a log's requests, in six bytes for each key. Of a
// value it keeps only the learner's token. The zero value is empty.
type Queries struct {
	// A query is its number of keys, and then three words for each. Chunks are
	// never copied as the log grows, and a QueryID is a chunk and a place in it.
	chunks [][]uint16
	names  []string          // of the plain keys
	keys   map[uint32]uint16 // their places in names, by the learner's hash
}

const (
	chunkWords, maxChunks = 1 << 16, 1 << 16

	// hashedKey is set in a key that has no plain name.
	hashedKey = 1 << 15
)

// Add stores features in the form of waggle.Work's. Past 8 GiB in all, it stores none.
func (q *Queries) Add(query string) QueryID {
	var buffer length.FeatureBuffer
	features := length.Features{Query: query}.Parse(&buffer)
	if len(features) == 0 {
		return 0
	}
	if len(q.chunks) == 0 || len(q.chunks[len(q.chunks)-1])+1+3*len(features) > chunkWords {
		if len(q.chunks) == maxChunks {
			return 0
		}
		q.chunks = append(q.chunks, make([]uint16, 1, chunkWords)) // place zero is for no query
	}
	chunk := &q.chunks[len(q.chunks)-1]
	id := QueryID((len(q.chunks)-1)*chunkWords + len(*chunk))
	*chunk = append(*chunk, uint16(len(features)))
	for _, f := range features {
		*chunk = append(*chunk, q.key(f), uint16(f.Token>>16), uint16(f.Token))
	}
	return id
}

func (q *Queries) key(f length.Feature) uint16 {
	if key, known := q.keys[f.Key]; known && f.Name != "" {
		return key
	}
	name := f.PlainName()
	if name == "" || len(q.names) == hashedKey {
		return uint16(f.Key>>16^f.Key) | hashedKey
	}
	if q.keys == nil {
		q.keys = map[uint32]uint16{}
	}
	q.keys[f.Key], q.names = uint16(len(q.names)), append(q.names, strings.Clone(name))
	return q.keys[f.Key]
}

// features returns a query's, in the buffer. Their keys are the log's own numbers.
func (q *Queries) features(id QueryID, buffer *length.FeatureBuffer) []length.Feature {
	if id == 0 {
		return nil
	}
	words := q.chunks[id/chunkWords][id%chunkWords:]
	features := buffer[:words[0]]
	for i := range features {
		key, high, low := words[1+3*i], words[2+3*i], words[3+3*i]
		features[i] = length.Feature{Key: uint32(key), Token: length.Token(high)<<16 | length.Token(low)}
		if key < hashedKey {
			features[i].Name = q.names[key]
		}
	}
	return features
}

// text returns a query that teaches a gate what the features would. Its mask
// is fixed so that runs repeat, and the text never leaves the process.
func text(features []length.Feature) string {
	return string(length.AppendMasked(nil, features, func(hash uint32) uint32 { return hash }))
}

// Text returns a query that teaches a gate what the stored one would.
func (q *Queries) Text(id QueryID) string { return text(q.features(id, new(length.FeatureBuffer))) }

// Compare orders two queries by what they hold, whichever was added first.
func (q *Queries) Compare(a, b QueryID) int {
	if a == b {
		return 0
	}
	var one, other length.FeatureBuffer
	x, y := q.features(a, &one), q.features(b, &other)
	for i := range min(len(x), len(y)) {
		if f, g := x[i], y[i]; f != g {
			return cmp.Or(cmp.Compare(f.Token, g.Token), strings.Compare(f.Name, g.Name), cmp.Compare(f.Key, g.Key))
		}
	}
	return len(x) - len(y)
}
