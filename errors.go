package waggle

import (
	"errors"
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/policy"
)

// ErrOverloaded matches every refusal for lack of capacity. The work did not run.
var ErrOverloaded = errors.New("waggle: overloaded")

// The reasons for a refusal. Each also matches [ErrOverloaded].
var (
	// ErrRoomFull means that the waiting room had no place.
	ErrRoomFull = fmt.Errorf("%w: the waiting room is full", ErrOverloaded)
	// ErrTooLate means that the work could not have finished before its deadline.
	ErrTooLate = fmt.Errorf("%w: the deadline cannot be met", ErrOverloaded)
	// ErrWaitedTooLong means that work with no deadline waited for Config.MaxWait.
	ErrWaitedTooLong = fmt.Errorf("%w: no slot came free in time", ErrOverloaded)
	// ErrStalled means that nothing at the gate moved for Config.MaxWait.
	ErrStalled = fmt.Errorf("%w: nothing at the gate is moving; is a permit never left?", ErrOverloaded)
)

var reasons = [...]error{
	policy.RoomFull:      ErrRoomFull,
	policy.TooLate:       ErrTooLate,
	policy.WaitedTooLong: ErrWaitedTooLong,
	policy.Stalled:       ErrStalled,
}

// An OverloadError is a gate's or a flow's refusal.
type OverloadError struct {
	Reason     error         // ErrRoomFull, ErrTooLate, ErrWaitedTooLong or ErrStalled
	RetryAfter time.Duration // about how long the waiting work will take
}

func (e *OverloadError) Error() string { return e.Reason.Error() }

func (e *OverloadError) Unwrap() error { return e.Reason }
