package capacity

import "math"

// A shape is a way in which a back end slows down as its crowd grows.
type shape uint8

const (
	// free is no contention: a job runs as fast in any crowd.
	free shape = iota
	// shared runs all jobs at once on some cores, as a Go server or PostgreSQL does.
	shared
	// firstCome serves only the oldest few jobs, which share some cores, as gunicorn,
	// Puma and PHP-FPM do. The number of workers is not part of the model: see crowd.
	firstCome
)

// A model is one account of the back end.
type model struct {
	shape shape
	cores float64
}

// noContention is the place in models of the one that the others must beat.
const noContention = 0

// onlyWorkers is the place of the one whose workers never wait for a core.
const onlyWorkers = len(models) - 1

// models are the rivals.
// Less than one core is a share of a back end that has other clients.
var models = [...]model{
	{free, math.Inf(1)},
	{shared, 0.5}, {shared, 1}, {shared, 1.5}, {shared, 2}, {shared, 2.5}, {shared, 3}, {shared, 4}, {shared, 5}, {shared, 6},
	{shared, 8}, {shared, 10}, {shared, 12}, {shared, 16}, {shared, 20}, {shared, 24}, {shared, 32}, {shared, 40}, {shared, 48},
	{shared, 64}, {shared, 80}, {shared, 96}, {shared, 128}, {shared, 192}, {shared, 256}, {shared, 384}, {shared, 512},
	{firstCome, 1}, {firstCome, 1.5}, {firstCome, 2}, {firstCome, 3}, {firstCome, 4}, {firstCome, 6}, {firstCome, 8},
	{firstCome, 12}, {firstCome, 16}, {firstCome, 24}, {firstCome, 32}, {firstCome, 48}, {firstCome, 64}, {firstCome, math.Inf(1)},
}

// speed returns how fast a job that is being served runs in a crowd, where 1 is as fast as alone.
func (m model) speed(crowd float64, workers int) float64 {
	if m.shape == firstCome {
		crowd = min(crowd, float64(workers))
	}
	if crowd <= m.cores {
		return 1
	}
	return m.cores / crowd
}

// size returns the least crowd that gets all that the back end can give.
func (m model) size(workers int) float64 {
	if m.shape == firstCome {
		return min(m.cores, float64(workers))
	}
	return m.cores
}

// backend names workers only if a crowd has been seen to queue for them.
func (m model) backend(c *crowd) Backend {
	switch {
	case m.shape != firstCome:
		return Backend{Cores: m.cores}
	case 2*c.workers > c.peak && !c.told:
		return Backend{Cores: m.size(c.workers)}
	case m.cores >= float64(c.workers):
		return Backend{Workers: c.workers}
	}
	return Backend{Cores: m.cores, Workers: c.workers}
}

// CoreSizes returns the numbers of shared cores that there are models of, from the least.
func CoreSizes() (sizes []float64) {
	for _, m := range models {
		if m.shape == shared {
			sizes = append(sizes, m.cores)
		}
	}
	return sizes
}
