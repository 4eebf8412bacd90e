package load

import (
	"fmt"
	"slices"
)

// A Spread is the median and the range of a figure over several runs.
type Spread struct {
	Median float64 `json:"median"`
	Least  float64 `json:"least"`
	Most   float64 `json:"most"`
}

// SpreadOf returns the spread of a figure over one run or more.
func SpreadOf[Run any](runs []Run, figure func(Run) float64) Spread {
	values := make([]float64, len(runs))
	for i, run := range runs {
		values[i] = figure(run)
	}
	slices.Sort(values)
	last := len(values) - 1
	return Spread{(values[last/2] + values[(last+1)/2]) / 2, values[0], values[last]}
}

// Text returns text such as "7.8 (5.2 to 16.0)", given the format of one figure.
func (s Spread) Text(format string) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", s.Median, s.Least, s.Most)
}

// Noise is a mean tardiness, in milliseconds, that cannot be told from none.
const Noise = 0.05

// TimesLower returns how many times lower the mean tardiness is than a peer's.
// Less than Noise counts as Noise.
func (s Summary) TimesLower(peer Summary) float64 {
	return max(peer.MeanTardiness, Noise) / max(s.MeanTardiness, Noise)
}
