package engine

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/recruit"
	"github.com/waggle/waggle/internal/work"
)

// RuntimeConfig is stage.RuntimeConfig, which documents its fields.
type RuntimeConfig struct {
	Name       string
	Workers    int
	Room       int
	Processors int
	Pin        bool
	Dance      recruit.DanceConfig
	Logger     *slog.Logger
	Tracer     waggle.Tracer
}

func validateDance(d recruit.DanceConfig) error {
	if err := d.Validate(); err != nil && d != (recruit.DanceConfig{}) {
		return fmt.Errorf("stage: RuntimeConfig.Dance: %w", err)
	}
	return nil
}

// Config is stage.Config, which documents its fields.
type Config struct {
	Partitions   int
	Limit        int
	Level        int
	MinLevel     int
	MinWorkers   int
	Timeout      time.Duration
	Room         int
	Unordered    bool
	MixTenants   bool
	MaxCohort    int
	MinCohort    int
	Linger       time.Duration
	Processors   []int
	NoBalance    bool
	SpareRecords int
}

const (
	defaultWorkers      = 1024
	defaultRoom         = 65_536
	defaultPartitions   = 64
	defaultMaxCohort    = 1024
	defaultLinger       = 10 * time.Millisecond
	defaultSpareRecords = 256
	defaultAttempts     = 4
	defaultBackoff      = 100 * time.Millisecond
	defaultMaxBackoff   = 10 * time.Second

	maxProcessors = 4096
	maxPartitions = 4096
	maxCohort     = 65_536
	maxFlowStages = 4096
	unlimited     = 1<<31 - 1
)

// Validate returns every fault in c, or nil.
func (c RuntimeConfig) Validate() error {
	return errors.Join(
		checkRange("RuntimeConfig.Workers", c.Workers, unlimited),
		checkRange("RuntimeConfig.Room", c.Room, unlimited),
		checkRange("RuntimeConfig.Processors", c.Processors, maxProcessors),
		validateDance(c.Dance),
	)
}

// Validate returns every fault in c, or nil.
func (c Config) Validate() error {
	faults := []error{
		checkRange("Config.Partitions", c.Partitions, maxPartitions),
		checkRange("Config.Limit", c.Limit, unlimited),
		checkRange("Config.MinWorkers", c.MinWorkers, unlimited),
		checkRange("Config.Level", c.Level, cmp.Or(max(c.Limit, 0), unlimited)),
		checkRange("Config.MinLevel", c.MinLevel, cmp.Or(max(c.Limit, 0), unlimited)),
		checkDuration("Config.Timeout", c.Timeout),
		checkRange("Config.Room", c.Room, unlimited),
		checkRange("Config.MaxCohort", c.MaxCohort, maxCohort),
		checkRange("Config.MinCohort", c.MinCohort, maxCohort),
		checkDuration("Config.Linger", c.Linger),
		checkRange("Config.SpareRecords", c.SpareRecords, unlimited),
	}
	if c.Level > 0 && c.MinLevel > 0 {
		faults = append(faults, errors.New("stage: Config.MinLevel and Level are both set"))
	}
	if c.MaxCohort > 0 && c.MinCohort > c.MaxCohort {
		faults = append(faults, fmt.Errorf("stage: Config.MinCohort (%d) is above MaxCohort (%d)", c.MinCohort, c.MaxCohort))
	}
	if c.Limit > 0 && c.MinWorkers > c.Limit {
		faults = append(faults, fmt.Errorf("stage: Config.MinWorkers (%d) is above Limit (%d)", c.MinWorkers, c.Limit))
	}
	for _, p := range c.Processors {
		faults = append(faults, checkRange("Config.Processors", p, maxProcessors-1))
	}
	return errors.Join(faults...)
}

const maxDuration = 365 * 24 * time.Hour

func checkDuration(field string, d time.Duration) error {
	return errors.Join(checkRange(field, d, maxDuration), work.CheckUnit("stage: "+field, d))
}

func checkRange[T int | time.Duration](field string, value, most T) error {
	if value < 0 || value > most {
		return fmt.Errorf("stage: %s is %v, outside 0 to %v", field, value, most)
	}
	return nil
}

func (c Config) linger() time.Duration {
	if c.MinCohort > 0 && c.Linger == 0 {
		return defaultLinger
	}
	return c.Linger
}
