package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/waggle/waggle"
)

// Package stage exports these errors, and documents them.
var (
	ErrClosed         = errors.New("stage: the runtime is closed")
	ErrOutcomeUnknown = errors.New("stage: the outcome is unknown")
	ErrCycle          = errors.New("stage: a wait can never end")
	ErrSkip           = errors.New("stage: the operation was skipped")
	ErrStopped        = errors.New("stage: the ordered flow stopped at an earlier error")
)

// ErrNoHost is a transport's error for an operation that it could not deliver. Like
// [ErrClosed], it comes with [ErrOutcomeUnknown] if earlier work has run.
var ErrNoHost = errors.New("no node runs the stage")

// ErrorTypes makes and recognizes stage.Error and stage.PanicError. Users match
// those by type, so package stage declares them, and the engine cannot name them.
type ErrorTypes interface {
	FromFailure(*Failure) error
	// ToFailure returns nil unless the error itself is a stage.Error.
	ToFailure(error) *Failure
	FromPanic(value any, stack []byte) error
	// IsPanic calls none of the error's methods, so a lock may be held.
	IsPanic(error) bool
	// WrapsPanic is IsPanic for the error or any that it wraps.
	WrapsPanic(error) bool
}

// A Failure is a stage.Error without its methods, so that it cannot reach a user unconverted.
type Failure struct {
	Stage string
	Err   error
}

// errorOf returns a failure, which may be nil, as its caller gets it.
func (rt *Runtime) errorOf(f *failure) error {
	if f == nil {
		return nil
	}
	return rt.errorTypes.FromFailure(&f.Failure)
}

// IsSkip does not look inside joined errors, where ErrSkip would hide a real one. No lock may be held.
func IsSkip(err error) bool {
	defer func() { _ = recover() }()   // as in AfterStart
	for err != nil && err != ErrSkip { //nolint:errorlint // it unwraps by itself
		err = errors.Unwrap(err)
	}
	return err != nil
}

// panicError returns the error for a panic that the calling goroutine has just recovered.
func (rt *Runtime) panicError(value any) error { return rt.errorTypes.FromPanic(value, debug.Stack()) }

// catch returns the panic of a user's function as an error.
func (rt *Runtime) catch(fn func()) (err error) {
	defer func() {
		if v := recover(); v != nil {
			err = rt.panicError(v)
		}
	}()
	fn()
	return nil
}

// logPanics logs the panics among the outcomes of items that nobody will hear of. No lock may be held.
func (rt *Runtime) logPanics(items []item) {
	var last error // a batch's members share theirs
	for _, it := range items {
		if it.err != nil && !it.err.skipped {
			_ = rt.catch(func() { // as in AfterStart
				if err := it.err.Err; rt.errorTypes.WrapsPanic(err) && !errors.Is(err, last) {
					last = err
					rt.Logger().Error("waggle: a handler panicked, and no caller or callback is left to tell", "stage", it.err.Stage, "error", err)
				}
			})
		}
	}
}

// notRun are the errors, other than refusals, that tell a caller that nothing ran.
var notRun = []error{ErrClosed, ErrCycle, ErrStopped, ErrNoHost, context.Canceled, context.DeadlineExceeded}

// AfterStart returns the error of an operation that has begun, such that it does
// not say that nothing ran. It calls err's methods, so no lock may be held.
func AfterStart(err error) (told error) {
	told = err
	defer func() { _ = recover() }() // an error whose methods panic, as a typed nil's may, stays as it is
	told = waggle.Interrupted(err)
	matches := func(target error) bool { return errors.Is(told, target) }
	return unknownIf(slices.ContainsFunc(notRun, matches) && !matches(ErrOutcomeUnknown), told)
}

// unknownIf adds ErrOutcomeUnknown to the error of an operation that had begun.
func unknownIf(begun bool, err error) error {
	if begun {
		return fmt.Errorf("%w (%w)", err, ErrOutcomeUnknown)
	}
	return err
}
