package stage

import (
	"errors"
	"fmt"

	"github.com/waggle/waggle/internal/engine"
)

var (
	// ErrClosed means that the runtime refused the work, or that Close gave up on it.
	ErrClosed = engine.ErrClosed

	// ErrOutcomeUnknown comes with another error, and means that the operation
	// had begun: some or all of it may have taken effect. Without it, ErrClosed,
	// ErrCycle, ErrStopped and a context's errors mean that no handler was called.
	ErrOutcomeUnknown = engine.ErrOutcomeUnknown

	// ErrCycle means that a wait could never end. Its text names the stages.
	ErrCycle = engine.ErrCycle

	// ErrStopped means that an earlier operation of an [Ordered] flow failed.
	ErrStopped = engine.ErrStopped

	// ErrSkip is what a handler returns to drop an operation. That is no failure: a stream leaves
	// the operation out, and an [Ordered] flow goes on. A Call or a callback gets an error that matches it.
	ErrSkip = engine.ErrSkip
)

// An Error is how an accepted operation fails: it names the stage.
type Error struct {
	Stage string
	Err   error
}

func (e *Error) Error() string { return fmt.Sprintf("stage %q: %v", e.Stage, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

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
	return engine.AfterStart(err)
}

// errorTypes implements engine.ErrorTypes.
type errorTypes struct{}

func (errorTypes) FromFailure(f *engine.Failure) error { return (*Error)(f) }

func (errorTypes) ToFailure(err error) *engine.Failure {
	e, _ := err.(*Error) //nolint:errorlint // only the outermost names this stage
	return (*engine.Failure)(e)
}

func (errorTypes) FromPanic(value any, stack []byte) error { return &PanicError{value, stack} }

func (errorTypes) IsPanic(err error) bool {
	_, ok := err.(*PanicError) //nolint:errorlint // err's methods must not run
	return ok
}

func (errorTypes) WrapsPanic(err error) bool {
	_, ok := errors.AsType[*PanicError](err)
	return ok
}
