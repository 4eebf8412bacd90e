package dashboard

import (
	"math"
	"strconv"
	"time"
)

// millis is a time by the wall clock, in milliseconds from 1970, or the span between two.
type millis int64

func millisOf(t time.Time) millis { return millis(t.UnixMilli()) }

func (m millis) seconds() number { return number(m) / 1000 }

// A number has five digits in JSON, and is null there if it is undefined.
type number float64

func (n number) MarshalJSON() ([]byte, error) {
	if f := float64(n); !math.IsNaN(f) && !math.IsInf(f, 0) {
		return strconv.AppendFloat(nil, f, 'g', 5, 64), nil
	}
	return []byte("null"), nil
}

func secondsOf(d time.Duration) number { return number(d.Seconds()) }

// less is a minus b, or zero. Timings may come from a sample, and so be under an exact count.
func less(a, b uint64) uint64 { return a - min(a, b) }

// convert never returns nil, which would be null in JSON.
func convert[A, B any](from []A, f func(A) B) []B {
	to := make([]B, len(from))
	for i, a := range from {
		to[i] = f(a)
	}
	return to
}
