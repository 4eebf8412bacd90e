package waggle

import (
	"errors"
	"fmt"
	"time"

	"github.com/waggle/waggle/internal/admit"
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
	admit.RoomFull:      ErrRoomFull,
	admit.TooLate:       ErrTooLate,
	admit.WaitedTooLong: ErrWaitedTooLong,
	admit.Stalled:       ErrStalled,
}

// An OverloadError is a gate's or a flow's refusal.
type OverloadError struct {
	Reason     error         // ErrRoomFull, ErrTooLate, ErrWaitedTooLong or ErrStalled
	RetryAfter time.Duration // about how long the waiting work will take
}

func (e *OverloadError) Error() string { return e.Reason.Error() }

func (e *OverloadError) Unwrap() error { return e.Reason }

// ErrInterrupted means that overload stopped work that had begun: something
// inside it was refused, or it got no slot back after [Yield] or [Outside]. The
// work may have had effects, so a retry is not always safe.
var ErrInterrupted = errors.New("waggle: work that had begun was interrupted")

// Interrupted returns err as the result of work that has begun. If err matches
// [ErrOverloaded], the result matches [ErrInterrupted] instead, and still matches
// everything else that err does. Any other error is returned as it is.
//
// [Gate.Do] and stages do this to the errors of the functions that they call.
func Interrupted(err error) error {
	if !errors.Is(err, ErrOverloaded) {
		return err
	}
	return &interruptedError{err}
}

// An interruptedError has no Unwrap, which would expose the refusal.
type interruptedError struct{ cause error }

func (e *interruptedError) Error() string { return ErrInterrupted.Error() + ": " + e.cause.Error() }

func (e *interruptedError) Is(target error) bool {
	return target == ErrInterrupted || !errors.Is(target, ErrOverloaded) && errors.Is(e.cause, target)
}

func (e *interruptedError) As(target any) bool {
	_, refusal := target.(**OverloadError)
	return !refusal && errors.As(e.cause, target)
}
