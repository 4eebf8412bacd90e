package pgtest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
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
	conn, err := pgconn.Connect(t.Context(), s.URL())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	name := fmt.Sprint("test", databases.Add(1))
	if err := conn.Exec(t.Context(), "CREATE DATABASE "+name).Close(); err != nil {
		t.Fatal(err)
	}
	return s.url(name)
}
