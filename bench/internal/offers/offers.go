// Package offers drives an admitter in benchmarks where nothing is refused and no timer runs.
package offers

import (
	"time"

	"github.com/waggle/waggle/internal/admit"
	"github.com/waggle/waggle/internal/capacity"
)

// To returns a driver that passes each offer to start.
func To[T any](start func(*admit.Job[T])) admit.Driver[T] { return driver[T](start) }

type driver[T any] func(*admit.Job[T])

func (d driver[T]) Offer(j *admit.Job[T])              { d(j) }
func (driver[T]) Refused(*admit.Job[T], admit.Refusal) { panic("a job was refused") }
func (driver[T]) SetAlarm(time.Duration)               {}
func (driver[T]) Decided(capacity.Decision)            {}
