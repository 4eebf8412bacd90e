package wagglenats

import (
	"errors"
	"fmt"
	"slices"

	"github.com/waggle/waggle/stage"
)

var (
	// ErrNoNode means that no node could run the operation for Config.MaxWait. It did not run.
	ErrNoNode = errors.New("wagglenats: no node runs the stage")

	// ErrNodeLost means that the node which had the operation fell silent, or
	// left. It comes with [stage.ErrOutcomeUnknown].
	ErrNodeLost = errors.New("wagglenats: the node was lost")

	// ErrLeaseLost means that a node lost a partition, and ended its handler's
	// context. It comes with [stage.ErrOutcomeUnknown].
	ErrLeaseLost = errors.New("wagglenats: the partition's lease was lost")
)

func unknown(err error) error { return fmt.Errorf("%w (%w)", err, stage.ErrOutcomeUnknown) }

// A remoteError is an error from another process. It matches the errors that
// the original wrapped, by their types and texts, so sentinels need no registry.
type remoteError struct {
	Stage string
	Text  string
	Marks []mark
	Panic *remotePanic
}

type mark struct{ Type, Text string }

type remotePanic struct {
	Value *string // nil for Goexit
	Stack []byte
}

const (
	maxMarks     = 64
	maxErrorText = 64 << 10
)

func markOf(err error) mark { return mark{fmt.Sprintf("%T", err), textOf(err)} }

func textOf(err error) string {
	text := fmt.Sprint(err) // which survives an Error method that panics
	return text[:min(len(text), maxErrorText)]
}

func (e *remoteError) Error() string { return e.Text }

func (e *remoteError) Is(target error) bool { return slices.Contains(e.Marks, markOf(target)) }

func (e *remoteError) Unwrap() error {
	switch p := e.Panic; {
	case p == nil:
		return nil
	case p.Value == nil:
		return &stage.PanicError{Stack: p.Stack}
	default:
		return &stage.PanicError{Value: *p.Value, Stack: p.Stack}
	}
}

func encodeError(err *stage.Error) []byte {
	e := remoteError{Stage: err.Stage, Text: textOf(err.Err)}
	if errors.Is(err, stage.ErrOutcomeUnknown) { // the one that must never be cut off
		e.Marks = []mark{markOf(stage.ErrOutcomeUnknown)}
	}
	for tree := []error{err.Err}; len(tree) > 0 && len(e.Marks) < maxMarks; tree = tree[1:] {
		switch err := tree[0].(type) { //nolint:errorlint // this is the walk itself
		case nil:
			continue
		case *remoteError:
			e.Marks = append(e.Marks, err.Marks...)
		case interface{ Unwrap() error }:
			tree = append(tree, err.Unwrap())
		case interface{ Unwrap() []error }:
			tree = append(tree, err.Unwrap()...)
		}
		e.Marks = append(e.Marks, markOf(tree[0]))
	}
	if p, ok := errors.AsType[*stage.PanicError](err); ok {
		if e.Panic = (&remotePanic{Stack: p.Stack}); p.Value != nil {
			e.Panic.Value = new(fmt.Sprint(p.Value))
		}
	}
	return marshal(&e)
}

func decodeError(data []byte) error {
	e := new(remoteError)
	if err := decode(cborCodec{}, data, e); err != nil {
		return unknown(err)
	}
	return &stage.Error{Stage: e.Stage, Err: e}
}

// marshal encodes one of this package's own types, which cannot fail.
func marshal[T any](v *T) []byte {
	data, _ := cborEncoder.Marshal(v)
	return data
}
