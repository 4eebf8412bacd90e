package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	startShared = sync.OnceValues(func() (*Server, error) { return Start(context.Background()) })
	databases   atomic.Int64
)

// Shared returns the server that a package's tests share until their process
// ends. Without PostgreSQL it skips the test, or fails it if CI is set.
func Shared(t testing.TB) *Server {
	t.Helper()
	s, err := startShared()
	if errors.Is(err, ErrNotInstalled) && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// Database returns the URL of a new, empty database on the shared server.
func Database(t testing.TB) string {
	t.Helper()
	s := Shared(t)
	name := fmt.Sprint("test", databases.Add(1))
	if err := s.run(t.Context(), "createdb", "-h", "127.0.0.1", "-p", fmt.Sprint(s.port), "-U", "postgres", name); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}
