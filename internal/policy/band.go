package policy

import (
	"math/bits"
	"time"
)

// A Band holds the lengths within one power of two microseconds. Policies compare
// and count bands, so that a decision costs the same however many jobs there are.
type Band uint8

const (
	// Unmeasured is the band of jobs whose length is still a guess. It is above every length.
	Unmeasured Band = 27
	// Unheld is the band of waiting jobs that only a limit holds back, and not the level.
	Unheld = Unmeasured + 1
	// Bands is the number of bands.
	Bands = Unheld + 1

	// Gap is how many bands apart short and long work are: four to sixteen times.
	Gap = 3
)

// BandOf returns a length's band.
func BandOf(length time.Duration) Band {
	return min(Band(bits.Len64(uint64(length/time.Microsecond))), Unmeasured-1)
}

// Longest returns the upper bound of the band's lengths.
func (b Band) Longest() time.Duration { return time.Microsecond << b }

// Counts has a number of jobs for each band.
type Counts [Bands]int32

// Sum adds up the measured bands from one up to, but not including, another.
func (c *Counts) Sum(from, to int) (total int) {
	end := min(max(to, 0), int(Unmeasured))
	for _, n := range c[min(max(from, 0), end):end] {
		total += int(n)
	}
	return total
}
