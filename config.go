package waggle

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// An Order is a rule for which waiting work goes next.
type Order uint8

// The orders. All but ASETS are the textbook rules, with no overtaking, and are
// there to compare with.
const (
	ASETS      = Order(policy.ASETS)      // by target while that can be met, and by length after
	EDF        = Order(policy.EDF)        // earliest target first
	SRPT       = Order(policy.SRPT)       // shortest first
	LeastSlack = Order(policy.LeastSlack) // least time to spare first
	FCFS       = Order(policy.FCFS)       // first come, first served
)

// Config sets up a [Gate]. The zero value holds nothing back.
type Config struct {
	// Limit is the most work that is ever in progress. The default is 65,536.
	Limit int

	// Level is how much work runs before the rest waits: about as much as the
	// resource can serve at full speed. Too low a level does more harm than too
	// high. Short work may overtake it, up to four times the level in all.
	// The default is Limit.
	Level int

	// Room is how much new work may wait. The default is 65,536.
	Room int

	// MaxWait is the longest that new work with no deadline waits. Work that
	// has begun waits until nothing has moved for this long. The default is 30 s.
	MaxWait time.Duration

	// Order is the rule for who goes next. The default is ASETS.
	Order Order
}

const (
	defaultLimit   = 65_536
	defaultRoom    = 65_536
	defaultMaxWait = 30 * time.Second
)

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	limit := cmp.Or(c.Limit, defaultLimit)
	var faults []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf("waggle: Config."+format, args...))
		}
	}
	check(c.Limit >= 0, "Limit is negative (%d)", c.Limit)
	check(c.Level >= 0, "Level is negative (%d)", c.Level)
	check(c.Level <= limit || limit < 0, "Level (%d) is above Limit (%d)", c.Level, limit)
	check(c.Room >= 0, "Room is negative (%d)", c.Room)
	check(c.MaxWait >= 0, "MaxWait is negative (%v)", c.MaxWait)
	check(c.Order <= FCFS, "Order is unknown (%d)", c.Order)
	return errors.Join(faults...)
}

func (c Config) withDefaults() policy.Config {
	limit := cmp.Or(c.Limit, defaultLimit)
	return policy.Config{
		Order:   policy.Order(c.Order),
		Limit:   limit,
		Level:   cmp.Or(c.Level, limit),
		Room:    cmp.Or(c.Room, defaultRoom),
		MaxWait: cmp.Or(c.MaxWait, defaultMaxWait),
	}
}
