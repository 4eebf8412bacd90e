package wagglenats

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/engine"
	"github.com/waggle/waggle/stage"
)

var (
	// ErrNoNode means that no node could run the operation for Config.MaxWait. It did
	// not run there. If earlier work did, it comes with [stage.ErrOutcomeUnknown].
	ErrNoNode = fmt.Errorf("wagglenats: %w", engine.ErrNoHost)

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
	Stage   string
	Text    string
	Marks   []mark
	Panic   *remotePanic
	Refusal *remoteRefusal
	Skip    bool
}

// A mark identifies an error across processes.
type mark struct{ Type, Text string }

type remotePanic struct {
	Value *string // nil for Goexit
	Stack []byte
}

type remoteRefusal struct {
	Reason     mark
	RetryAfter time.Duration
}

// Errors match these through Is methods, as a system call's error matches
// fs.ErrNotExist. A method cannot be sent, so they are checked beforehand. They
// come first among the marks, so that maxMarks never cuts them off.
var checkedBeforeSending = []error{
	stage.ErrOutcomeUnknown, waggle.ErrInterrupted, waggle.ErrOverloaded,
	context.Canceled, context.DeadlineExceeded, errors.ErrUnsupported, fs.ErrExist, fs.ErrNotExist, fs.ErrPermission,
}

var refusals = []error{waggle.ErrRoomFull, waggle.ErrTooLate, waggle.ErrWaitedTooLong, waggle.ErrStalled}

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

// Is matches a kind of refusal only if the original matched [waggle.ErrOverloaded].
func (e *remoteError) Is(target error) bool {
	return slices.Contains(e.Marks, markOf(target)) &&
		(!errors.Is(target, waggle.ErrOverloaded) || slices.Contains(e.Marks, markOf(waggle.ErrOverloaded)))
}

func (e *remoteError) Unwrap() (wrapped []error) {
	if p := e.Panic; p != nil && p.Value == nil {
		wrapped = append(wrapped, &stage.PanicError{Stack: p.Stack})
	} else if p != nil {
		wrapped = append(wrapped, &stage.PanicError{Value: *p.Value, Stack: p.Stack})
	}
	for _, reason := range refusals {
		if r := e.Refusal; r != nil && r.Reason == markOf(reason) {
			wrapped = append(wrapped, &waggle.OverloadError{Reason: reason, RetryAfter: r.RetryAfter})
		}
	}
	return wrapped
}

// inStage names a stage in an error that names none.
func inStage(name string, err error) *stage.Error {
	if named, ok := err.(*stage.Error); ok { //nolint:errorlint // only the outermost names this stage
		return named
	}
	return &stage.Error{Stage: name, Err: err}
}

func encodeError(err *stage.Error) []byte {
	e := remoteError{Stage: err.Stage, Text: textOf(err.Err), Skip: engine.IsSkip(err)}
	for _, target := range checkedBeforeSending {
		if errors.Is(err, target) {
			e.Marks = append(e.Marks, markOf(target))
		}
	}
	for tree := []error{err.Err}; len(tree) > 0 && len(e.Marks) < maxMarks; tree = tree[1:] {
		tree = append(tree, causes(tree[0])...)
		if tree[0] == nil {
			continue
		}
		if remote, ok := tree[0].(*remoteError); ok { //nolint:errorlint // this is the walk itself
			e.Marks = append(e.Marks, remote.Marks...)
		}
		e.Marks = append(e.Marks, markOf(tree[0]))
	}
	if !errors.Is(err, waggle.ErrOverloaded) { // a refusal that waggle.Interrupted hides must stay hidden
		e.Marks = slices.DeleteFunc(e.Marks, func(m mark) bool { return m == markOf(waggle.ErrOverloaded) })
	}
	if p, ok := errors.AsType[*stage.PanicError](err); ok {
		if e.Panic = (&remotePanic{Stack: p.Stack}); p.Value != nil {
			e.Panic.Value = new(fmt.Sprint(p.Value))
		}
	}
	if r, ok := errors.AsType[*waggle.OverloadError](err); ok {
		e.Refusal = &remoteRefusal{markOf(r.Reason), r.RetryAfter}
	}
	return marshal(&e)
}

// causes returns the errors that err wraps.
func causes(err error) []error {
	switch err := err.(type) { //nolint:errorlint // it looks at err alone
	case interface{ Unwrap() error }:
		return []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		return err.Unwrap()
	case interface{ As(any) bool }: // the result of waggle.Interrupted gives its cause only in this way
		var cause error
		if err.As(&cause) {
			return []error{cause}
		}
	}
	return nil
}

func decodeError(data []byte) error {
	e := new(remoteError)
	if err := decode(cborCodec{}, data, e); err != nil {
		return unknown(err)
	}
	if e.Skip {
		return &stage.Error{Stage: e.Stage, Err: stage.ErrSkip}
	}
	return &stage.Error{Stage: e.Stage, Err: e}
}

// marshal encodes one of this package's own types, which cannot fail.
func marshal[T any](v *T) []byte {
	data, _ := cborEncoder.Marshal(v)
	return data
}
