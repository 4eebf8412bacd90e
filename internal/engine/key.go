package engine

import (
	"hash/fnv"
	"math/bits"
	"reflect"
)

// A Key is a stage.Key.
type Key interface {
	~string | ~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// A hasher gives the hash of a value's key.
type hasher[I any] func(I) uint64

// A keyer is a hasher without its type.
type keyer interface{ isKeyer() }

func (hasher[I]) isKeyer() {}

// nextKey returns the hasher for a step's results, or nil if the next stage has no key.
func nextKey[O any](st *step) hasher[O] {
	k, _ := st.next.stage.keyer.(hasher[O])
	return k
}

func newKeyer[I any, K Key](key func(I) K) hasher[I] {
	switch zero := reflect.ValueOf(*new(K)); {
	case zero.CanInt():
		return func(in I) uint64 { return scatter(uint64(reflect.ValueOf(key(in)).Int())) }
	case zero.CanUint():
		return func(in I) uint64 { return scatter(reflect.ValueOf(key(in)).Uint()) }
	}
	return func(in I) uint64 { return hashString(reflect.ValueOf(key(in)).String()) }
}

func hashString(s string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(s)) // never fails
	return scatter(h.Sum64())
}

// scatter spreads neighbouring numbers over the high bits, and maps no two to one.
func scatter(x uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15
	x *= golden
	return (x ^ x>>32) * golden
}

func partitionOf(hash uint64, partitions int) int {
	p, _ := bits.Mul64(hash, uint64(partitions))
	return int(p)
}
