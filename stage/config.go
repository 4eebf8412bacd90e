package stage

import (
	"log/slog"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/internal/recruit"
)

// RuntimeConfig sets up a [Runtime]. The zero value is right for most programs.
type RuntimeConfig struct {
	// Name tells the runtime from others in metrics, spans and logs. The default is "runtime".
	Name string

	// Workers is the most handlers that run at once, not counting those that
	// wait in Call or Send. They start as needed. The default is 1,024.
	Workers int

	// Room is how many operations a flow holds before Call and Send wait.
	// The default is 65,536.
	Room int

	// Processors is how many cohorts of fast operations run at once.
	// The default is [waggle.Cores], a bound that Go's scheduler keeps by itself.
	Processors int

	// Pin ties each processor to one CPU. It does nothing except on Linux.
	Pin bool

	// Dance, if set, divides the Workers by the published honeybee dance. It is
	// for comparison: the default is faster, and does not collapse under load.
	Dance Dance

	// Logger, if set, gets each decision at level Info. It also takes the place
	// of the default logger for panics that no caller hears of.
	Logger *slog.Logger

	// Tracer, if set, is told of each operation at each stage. Package waggleotel has one.
	Tracer waggle.Tracer
}

// Validate returns every fault in c, or nil.
func (c RuntimeConfig) Validate() error { return c.forEngine().Validate() }

func (c RuntimeConfig) forEngine() engine.RuntimeConfig {
	return engine.RuntimeConfig{
		Name: c.Name, Workers: c.Workers, Room: c.Room, Processors: c.Processors, Pin: c.Pin,
		Dance: recruit.DanceConfig(c.Dance), Logger: c.Logger, Tracer: c.Tracer,
	}
}

// A Dance gives each stage a quota of workers, even at first, and moves them
// one at a time by how long operations wait: from the stage upstream if they
// wait long, and to it if not. Begin with [PublishedDance].
type Dance struct {
	M     float64       // the highest probability of moving no worker, from 0.5 to 1
	Tm    time.Duration // the mean wait at which it is reached
	W     time.Duration // no mean wait counts as shorter than this
	Group int           // how many waits are averaged for each decision
}

// PublishedDance returns the parameters of Randić, Jednaković and Blašković's experiment.
func PublishedDance() Dance { return Dance(recruit.PublishedDance()) }

// Config sets up a stage. The zero value is right for most stages.
type Config struct {
	// Partitions is the number of partitions of a partitioned stage: at most
	// 4,096. The default is 64.
	Partitions int

	// Limit is the most handlers of a shared stage that run at once. The
	// default leaves that to the runtime's Workers.
	Limit int

	// Level and MinLevel are as in waggle.Config, for a shared stage. By default
	// one with a slow [Each] handler finds how many calls its back end can take.
	Level    int
	MinLevel int

	// MinWorkers is how many of the runtime's Workers no other stage may take,
	// even while this one is idle. The stages together must leave at least one.
	MinWorkers int

	// Timeout ends a handler's context after this long. It is also the deadline
	// of work that the handler calls or sends with it. The default is none.
	Timeout time.Duration

	// Room replaces the runtime's Room for the flows that have this stage. If
	// several of a flow's stages set it, the smallest applies.
	Room int

	// Unordered lets operations pass earlier Sends at an exclusive or
	// partitioned stage, so that one Send stalled upstream holds up no others.
	// [Keyed] does that and still keeps each key's order.
	Unordered bool

	// MixTenants lets a batch hold operations of several tenants.
	MixTenants bool

	// MaxCohort is the largest cohort or batch: at most 65,536. The default is 1,024.
	MaxCohort int

	// MinCohort and Linger make the stage wait until MinCohort operations have
	// gathered, for at most Linger, and never so long that one would miss its
	// target or deadline. Both are off by default. If only one is set, the
	// other is MaxCohort or 10 ms.
	MinCohort int
	Linger    time.Duration

	// Processors lists the processors, counted from 0, that may run the stage.
	// Partitions are dealt out over them. The default is all.
	Processors []int

	// NoBalance keeps each partition on the processor that it was dealt to.
	// By default an idle processor takes whole partitions from a busy one.
	NoBalance bool

	// SpareRecords is how many operations a flow that starts here keeps space
	// for when idle. It reuses any other space until the garbage collector wants
	// it. The default is 256.
	SpareRecords int
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error { return engine.Config(c).Validate() }
