package replay

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/waggle/waggle/internal/length"
)

// A QueryID stands for a request's features in a log's Queries. Zero means none.
type QueryID uint32

// Queries holds the features of a log's requests, in six bytes for each key. Of a
// value it keeps only a hash, or the rough size of a number. The zero value is empty.
type Queries struct {
	// A query is its number of keys, and then three words for each. Chunks are
	// never copied as the log grows, and a QueryID is a chunk and a place in it.
	chunks [][]uint16
	names  []string // of the plain keys
	keys   map[string]uint16
	masked []byte
}

const (
	chunkWords, maxChunks = 1 << 16, 1 << 16

	// hashedKey is set in a key that has no plain name, and hashedValue in a value that is no number.
	hashedKey, hashedValue = 1 << 15, 1 << 31
)

// A feature is one key of a query, and its value.
type feature struct {
	key   uint16
	value uint32
}

// Add stores features in the form of waggle.Work's. Past 8 GiB in all, it stores none.
func (q *Queries) Add(query string) QueryID {
	// The mask is fixed so that runs repeat. No hash leaves the process.
	q.masked = length.AppendMasked(q.masked[:0], query, func(hash uint32) uint32 { return hash })
	if len(q.masked) == 0 {
		return 0
	}
	n := bytes.Count(q.masked, []byte("&")) + 1
	if len(q.chunks) == 0 || len(q.chunks[len(q.chunks)-1])+1+3*n > chunkWords {
		if len(q.chunks) == maxChunks {
			return 0
		}
		q.chunks = append(q.chunks, make([]uint16, 1, chunkWords)) // place zero is for no query
	}
	chunk := &q.chunks[len(q.chunks)-1]
	id := QueryID((len(q.chunks)-1)*chunkWords + len(*chunk))
	*chunk = append(*chunk, uint16(n))
	for pair := range bytes.SplitSeq(q.masked, []byte("&")) {
		name, text, _ := bytes.Cut(pair, []byte("="))
		var value uint32
		if text[0] == '~' {
			hash, _ := strconv.ParseUint(string(text[1:]), 36, 32)
			value = uint32(hash) | hashedValue
		} else {
			size, _ := strconv.ParseUint(string(text), 10, 64)
			value = uint32(min(size, hashedValue/2))
		}
		*chunk = append(*chunk, q.key(name), uint16(value>>16), uint16(value))
	}
	return id
}

func (q *Queries) key(name []byte) uint16 {
	key, known := q.keys[string(name)]
	switch {
	case known:
		return key
	case name[0] == '~' || len(q.names) == hashedKey:
		return uint16(crc32.ChecksumIEEE(name)) | hashedKey
	case q.keys == nil:
		q.keys = map[string]uint16{}
	}
	key, q.names = uint16(len(q.names)), append(q.names, string(name))
	q.keys[q.names[key]] = key
	return key
}

// words returns three for each feature of a query.
func (q *Queries) words(id QueryID) []uint16 {
	if id == 0 {
		return nil
	}
	words := q.chunks[id/chunkWords][id%chunkWords:]
	return words[1 : 1+3*words[0]]
}

func firstFeature(words []uint16) feature {
	return feature{words[0], uint32(words[1])<<16 | uint32(words[2])}
}

// name returns what a gate calls a key when it splits a class by it.
func (q *Queries) name(key uint16) string {
	if key&hashedKey != 0 {
		return "…"
	}
	return q.names[key]
}

func (q *Queries) appendFeature(query []byte, f feature) []byte {
	if len(query) > 0 {
		query = append(query, '&')
	}
	if f.key&hashedKey != 0 {
		query = strconv.AppendUint(append(query, '~'), uint64(f.key), 32)
	} else {
		query = append(query, q.names[f.key]...)
	}
	if f.value&hashedValue != 0 {
		return strconv.AppendUint(append(query, "=~"...), uint64(f.value), 32)
	}
	return strconv.AppendUint(append(query, '='), uint64(f.value), 10)
}

// Text returns a query that teaches a gate what the stored one would.
func (q *Queries) Text(id QueryID) string {
	query := make([]byte, 0, 512)
	for words := q.words(id); len(words) > 0; words = words[3:] {
		query = q.appendFeature(query, firstFeature(words))
	}
	return string(query)
}

// Compare orders two queries by what they hold, whichever was added first.
func (q *Queries) Compare(a, b QueryID) int {
	x, y := q.words(a), q.words(b)
	for ; len(x) > 0 && len(y) > 0; x, y = x[3:], y[3:] {
		if f, g := firstFeature(x), firstFeature(y); f != g {
			return cmp.Or(cmp.Compare(f.value, g.value), strings.Compare(q.name(f.key), q.name(g.key)), cmp.Compare(f.key, g.key))
		}
	}
	return len(x) - len(y)
}
