package asets

import (
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// unit is one of the paper's time units.
const unit = time.Millisecond

// A zipf draws lengths, the one of rank i in proportion to 1/i^alpha. The
// standard library's needs an exponent above 1.
type zipf struct {
	shortest int
	summed   []float64 // the weights up to each rank
	mean     float64
}

func newZipf(c Config) zipf {
	z, total := zipf{shortest: c.MinLength}, 0.0
	for length := c.MinLength; length <= c.MaxLength; length++ {
		weight := math.Pow(float64(length-c.MinLength+1), -c.Alpha)
		total += weight
		z.summed = append(z.summed, total)
		z.mean += weight * float64(length)
	}
	z.mean /= total
	return z
}

func (z zipf) draw(random *rand.Rand) time.Duration {
	rank, _ := slices.BinarySearch(z.summed, random.Float64()*z.summed[len(z.summed)-1])
	return time.Duration(z.shortest+rank) * unit
}

// A transaction is drawn once, and scaled to each kmax and utilization.
type transaction struct {
	arrival float64 // at a mean gap of one unit
	slack   float64 // at a kmax of 1
	length  time.Duration
	item    int32
	update  bool
}

func draw(c Config, lengths zipf, random *rand.Rand) []transaction {
	transactions, at := make([]transaction, c.Transactions), 0.0
	for i := range transactions {
		at += random.ExpFloat64() * float64(unit)
		length := lengths.draw(random)
		transactions[i] = transaction{arrival: at, length: length, slack: random.Float64() * float64(length)}
	}
	// These come last, so that updates change nothing else about a run.
	for i := 0; i < len(transactions) && c.Updates > 0; i++ {
		transactions[i].item, transactions[i].update = random.Int32N(int32(c.Items)), random.Float64() < c.Updates
	}
	return transactions
}
