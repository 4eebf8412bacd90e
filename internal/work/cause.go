package work

// A Cause is an error whose text holds nothing from a request, so that it may be shown as it is.
type Cause string //nolint:errname // it is also the word that is counted

func (c Cause) Error() string { return string(c) }

// Blame returns an error that reads and matches as err does, and is counted under cause.
func Blame(err error, cause Cause) error { return &blamedError{err, cause} }

type blamedError struct {
	error
	cause Cause
}

func (e *blamedError) Unwrap() []error { return []error{e.cause, e.error} }
