package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestBadRequestLeavesItsUpstreamInTurn(t *testing.T) {
	named := func(name string) string {
		return app(t, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/crash" {
				panic(http.ErrAbortHandler)
			}
			fmt.Fprint(w, name)
		})
	}
	c := limit(1)
	c.bounds.backoff = time.Hour
	f := start(t, c, named("a"), named("b"))
	for range 4 * breaksToFail {
		f.do("POST", "/crash", nil).want(t, 502, "Bad Gateway\n")
		if turns := f.get("/").body + f.get("/").body; turns != "ab" && turns != "ba" {
			t.Fatalf("two healthy upstreams answered %q", turns)
		}
	}
}

func TestFlappingUpstreamDoesNotFloodTheLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		u := upstream{health: health{log: slog.New(slog.NewTextHandler(&log, nil))}}
		wantLines := func(broke, failed, again int) {
			t.Helper()
			count := func(text string) int { return strings.Count(log.String(), text) }
			if count("broke off") != broke || count("upstream failed") != failed || count("answering again") != again {
				t.Errorf("want %d, %d and %d lines, got:\n%s", broke, failed, again, &log)
			}
		}
		for range 100 {
			u.broke(io.EOF)
			u.answered()
		}
		wantLines(1, 0, 0)
		for range 100 {
			u.broke(&dialError{io.EOF})
			u.answered()
		}
		wantLines(1, 1, 1)
		u.broke(&dialError{io.EOF})
		time.Sleep(warnEvery)
		u.broke(&dialError{io.EOF})
		wantLines(1, 2, 1) // a failure that lasts is told after all
	})
}
