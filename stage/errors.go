package stage

import (
	"errors"
	"fmt"
)

var (
	// ErrClosed means that the runtime refused the work, or that Close gave up on it.
	ErrClosed = errors.New("stage: the runtime is closed")

	// ErrOutcomeUnknown comes with another error, and means that the operation
	// had begun: some or all of it may have taken effect.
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

// orNil keeps a nil *Error from becoming an error that is not nil.
func (e *Error) orNil() error {
	if e == nil {
		return nil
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

// Unwrap returns the panic's value, if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// unknownIf adds ErrOutcomeUnknown to the error of an operation that had begun.
func unknownIf(begun bool, err error) error {
	if begun {
		return fmt.Errorf("%w (%w)", err, ErrOutcomeUnknown)
	}
	return err
}
