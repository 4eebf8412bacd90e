package stage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/waggle/waggle"
)

var (
	// ErrClosed means that the runtime refused the work, or that Close gave up on it.
	ErrClosed = errors.New("stage: the runtime is closed")

	// ErrOutcomeUnknown comes with another error, and means that the operation
	// had begun: some or all of it may have taken effect. Without it, ErrClosed,
	// ErrCycle, ErrStopped and a context's errors mean that no handler was called.
	ErrOutcomeUnknown = errors.New("stage: the outcome is unknown")

	// ErrCycle means that a wait could never end. Its text names the stages.
	ErrCycle = errors.New("stage: a wait can never end")

	// ErrStopped means that an earlier operation of an [Ordered] flow failed.
	ErrStopped = errors.New("stage: the ordered flow stopped at an earlier error")
)

// An Error is how an accepted operation fails: it names the stage.
type Error struct {
	Stage string
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("stage %q: %v", e.Stage, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// orNil returns e as its caller gets it, and keeps a nil *Error from becoming an
// error that is not nil. No lock may be held.
func (e *Error) orNil() error {
	if e == nil {
		return nil
	}
	return e.read()
}

func (e *Error) read() *Error {
	if ended, ok := e.Err.(*contextError); ok { //nolint:errorlint // it is never wrapped
		return &Error{e.Stage, ended.read()}
	}
	return e
}

// A PanicError is a handler's panic, or its call to runtime.Goexit.
type PanicError struct {
	Value any // what was passed to panic; nil for Goexit
	Stack []byte
}

func (e *PanicError) Error() string {
	if e.Value == nil {
		return fmt.Sprintf("runtime.Goexit was called\n\n%s", e.Stack)
	}
	return fmt.Sprintf("panic: %v\n\n%s", e.Value, e.Stack)
}

// Unwrap returns the panic's value, if that is an error, as if the handler had returned it.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return afterStart(err)
}

// notRun are the errors, other than refusals, that tell a caller that nothing ran.
var notRun = []error{ErrClosed, ErrCycle, ErrStopped, context.Canceled, context.DeadlineExceeded}

// afterStart returns the error of an operation that has begun, such that it does
// not say that nothing ran. It calls err's methods, so no lock may be held.
func afterStart(err error) (told error) {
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
