package wagglecaddy

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/slot"
)

// A faultyWriter stands for earlier middleware. It cannot flush.
type faultyWriter struct {
	http.ResponseWriter
	write func() error
}

func (w faultyWriter) Write(p []byte) (int, error) { return len(p), w.write() }

func TestWhatStopsTheSenderEndsTheRequestsOwnGoroutine(t *testing.T) {
	bug := errors.New("a bug")
	for name, c := range map[string]struct {
		write func() error
		want  error
	}{
		"a panic":         {func() error { panic(bug) }, bug},
		"a timeout":       {func() error { return os.ErrDeadlineExceeded }, http.ErrAbortHandler},
		"a 304 with text": {func() error { return http.ErrBodyNotAllowed }, nil},
		"no way to flush": {func() error { return nil }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			var held slot.Slot
			if err := held.Enter(t.Context(), waggle.NewGate(waggle.Config{})); err != nil {
				t.Fatal(err)
			}
			defer held.Release()
			written := make(chan struct{})
			var d download
			d.open(new(backend), &held, faultyWriter{httptest.NewRecorder(), func() error {
				close(written)
				return c.write()
			}})
			if _, err := d.write([]byte("text")); err != nil || d.flush() != nil {
				t.Fatal("the upstream was stopped")
			}
			<-written
			defer func() {
				if got, _ := recover().(error); !errors.Is(got, c.want) {
					t.Errorf("the panic is %v, want %v", got, c.want)
				}
			}()
			d.close()
		})
	}
}
