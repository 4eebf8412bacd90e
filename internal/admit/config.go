package admit

import (
	"cmp"
	"time"

	"github.com/waggle/waggle/internal/order"
)

// Config is an Admitter's settings. Zero fields take the defaults of a gate.
type Config struct {
	Order    order.Order
	Limit    int           // jobs that may run, whatever the reason
	Level    int           // jobs that may run without overtaking; zero to find it
	MinLevel int           // the least level that may be found
	Room     int           // new jobs that may wait
	MaxWait  time.Duration // see Kind

	Unguarded bool // lets jobs starve, to measure what the guard costs

	ClassLimits  map[string]int // jobs of one class that may run
	TenantLimits map[string]int // jobs of one tenant that may run
}

// The defaults.
const (
	DefaultLimit   = 65_536
	defaultRoom    = 65_536
	defaultMaxWait = 30 * time.Second
)

// WithDefaults returns c with its Limit, Room and MaxWait filled in.
func (c Config) WithDefaults() Config {
	c.Limit = cmp.Or(c.Limit, max(DefaultLimit, c.Level))
	c.Room = cmp.Or(c.Room, defaultRoom)
	c.MaxWait = cmp.Or(c.MaxWait, defaultMaxWait)
	return c
}

// Settings returns a Config for another Admitter that would act as this one does now.
func (a *Admitter[T]) Settings() Config {
	c := a.config
	if c.Limit = a.Limit(); !a.waitIsGiven {
		c.MaxWait = 0
	}
	return c
}

// SetWorkers is [capacity.Estimator.SetWorkers].
func (a *Admitter[T]) SetWorkers(n int) { a.capacity.SetWorkers(n) }

// SetLimits takes Limit, Level, MaxWait and ClassLimits from c, and undoes SetLimit.
// A level that was found stays, unless c gives one.
func (a *Admitter[T]) SetLimits(c Config) {
	a.waitIsGiven, c = c.MaxWait != 0, c.WithDefaults()
	a.config.Limit, a.config.MaxWait, a.config.ClassLimits = c.Limit, c.MaxWait, c.ClassLimits
	a.queue.SetClassLimits(c.ClassLimits)
	if a.SetLimit(c.Limit); c.Level != a.config.Level {
		a.SetLevel(c.Level)
	}
}
