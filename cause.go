package waggle

import (
	"errors"
	"os"
	"reflect"
	"strings"

	"github.com/waggle/waggle/internal/work"
)

// sqlError is an error of pgx or lib/pq.
type sqlError interface {
	error
	SQLState() string
}

// timeoutError is a context's deadline, or an error of the network.
type timeoutError interface {
	error
	Timeout() bool
}

// causeOf names the kind of an error. It never quotes one, as its text may hold a user's data.
func causeOf(err error) string {
	if cause, ok := errors.AsType[work.Cause](err); ok {
		return string(cause)
	}
	if e, ok := errors.AsType[sqlError](err); ok && len(e.SQLState()) == 5 {
		return "SQLSTATE " + e.SQLState()
	}
	call, isCall := errors.AsType[*os.SyscallError](err)
	timeout, mayTimeOut := errors.AsType[timeoutError](err)
	switch {
	case errors.Is(err, ErrInterrupted), errors.Is(err, ErrOverloaded):
		return "overload further on"
	case isCall && strings.HasPrefix(call.Syscall, "connect"):
		return "no connection"
	case mayTimeOut && timeout.Timeout():
		return "timeout"
	}
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		switch kind := reflect.TypeOf(inner).String(); kind {
		case "*errors.errorString", "*errors.joinError", "*fmt.wrapError", "*fmt.wrapErrors":
		default:
			return kind
		}
	}
	return "error"
}
