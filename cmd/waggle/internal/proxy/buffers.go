package proxy

import "sync"

const (
	// chunkSize is the most that one read or write of a body moves, as a rule.
	chunkSize = 32 << 10
	// bulkSize is that for a response known to be longer, to save system calls.
	bulkSize = 128 << 10
)

var (
	chunks = sync.Pool{New: func() any { return new([chunkSize]byte) }}
	bulks  = sync.Pool{New: func() any { return new([bulkSize]byte) }}
)

// getBuffer returns a buffer for a body of this length, which is negative if unknown.
func getBuffer(length int64) []byte {
	if length > chunkSize {
		return bulks.Get().(*[bulkSize]byte)[:]
	}
	return chunks.Get().(*[chunkSize]byte)[:]
}

func putBuffer(buffer []byte) {
	if len(buffer) == bulkSize {
		bulks.Put((*[bulkSize]byte)(buffer))
	} else {
		chunks.Put((*[chunkSize]byte)(buffer))
	}
}
