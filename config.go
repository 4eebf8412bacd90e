package waggle

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/order"
	"github.com/waggle/waggle/internal/work"
)

// An Order is a rule for which waiting work goes next.
type Order uint8

// The orders. All but ASETS are the textbook rules, with no overtaking, no weights
// and no found level, and are there to compare with.
const (
	ASETS      = Order(order.ASETS)      // by target while that can be met, and by length after
	EDF        = Order(order.EDF)        // earliest target first
	SRPT       = Order(order.SRPT)       // shortest first
	LeastSlack = Order(order.LeastSlack) // least time to spare first
	FCFS       = Order(order.FCFS)       // first come, first served
)

// Config sets up a [Gate]. The zero value finds its own level: it holds nothing
// back until a crowd is shown to slow the work, and lets go if that does not help.
type Config struct {
	// Name tells the gate from others in metrics, spans and logs. The default is "gate".
	Name string

	// Limit is the most work that is ever in progress. The default is 65,536.
	Limit int

	// Level sets by hand how much work runs before the rest waits. Too low a
	// level does more harm than too high. Short work may overtake it, up to
	// four times the level in all. By default the gate finds the level.
	Level int

	// MinLevel is the least level that the gate may find.
	MinLevel int

	// ClassLimits and TenantLimits give some classes and tenants a limit of
	// their own, such as two exports at a time.
	ClassLimits  map[string]int
	TenantLimits map[string]int

	// Room is how much new work may wait. The default is 65,536. While one
	// tenant fills it, the others have as much again between them.
	Room int

	// MaxWait is the longest that new work with no deadline waits. Work that
	// has begun waits until nothing has moved for this long. The default is 30 s.
	// Unless it is set, work that only a found level holds is then let in, not refused.
	MaxWait time.Duration

	// Order is the rule for who goes next. The default is ASETS. The others
	// find no level, so they need a Level or a Limit to make anything wait.
	Order Order

	// Shadow makes the gate learn, and show the level that it would use, but
	// hold nothing back except for Limit, ClassLimits and TenantLimits.
	// [Gate.Forecast] then says what it would change.
	Shadow bool

	// Logger, if set, gets each decision at level Info. It also takes the place
	// of the default logger for the one warning: see [SpareProcs].
	Logger *slog.Logger

	// Tracer, if set, is told of each piece of work. Package waggleotel has one.
	Tracer Tracer
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	limit := cmp.Or(c.Limit, admit.DefaultLimit)
	var faults []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			faults = append(faults, fmt.Errorf("waggle: Config."+format, args...))
		}
	}
	check(c.Limit >= 0, "Limit is negative (%d)", c.Limit)
	check(c.Level >= 0, "Level is negative (%d)", c.Level)
	check(c.Level <= limit || limit < 0, "Level (%d) is above Limit (%d)", c.Level, limit)
	check(c.MinLevel >= 0, "MinLevel is negative (%d)", c.MinLevel)
	check(c.MinLevel <= limit || limit < 0, "MinLevel (%d) is above Limit (%d)", c.MinLevel, limit)
	check(c.MinLevel <= 0 || c.Level <= 0, "MinLevel and Level are both set")
	for _, class := range slices.Sorted(maps.Keys(c.ClassLimits)) {
		check(c.ClassLimits[class] > 0, "ClassLimits[%q] is not positive (%d)", class, c.ClassLimits[class])
	}
	for _, tenant := range slices.Sorted(maps.Keys(c.TenantLimits)) {
		check(c.TenantLimits[tenant] > 0, "TenantLimits[%q] is not positive (%d)", tenant, c.TenantLimits[tenant])
	}
	check(c.Room >= 0, "Room is negative (%d)", c.Room)
	check(c.MaxWait >= 0, "MaxWait is negative (%v)", c.MaxWait)
	faults = append(faults, work.CheckUnit("waggle: Config.MaxWait", c.MaxWait))
	check(c.Order <= FCFS, "Order is unknown (%d)", c.Order)
	return errors.Join(faults...)
}

func (c Config) settings() admit.Config {
	return admit.Config{
		Order:        order.Order(c.Order),
		Limit:        c.Limit,
		Level:        c.Level,
		MinLevel:     c.MinLevel,
		Room:         c.Room,
		MaxWait:      c.MaxWait,
		ClassLimits:  c.ClassLimits,
		TenantLimits: c.TenantLimits,
	}
}
