package proxy

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func echoHeader(t *testing.T, name string) string {
	return app(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, strings.Join(r.Header[name], "|")) })
}

func TestRequestIDIsPassedOnAndLogged(t *testing.T) {
	c := Config{AccessLog: writeFile(t, "")}
	f := start(t, c, echoHeader(t, requestIDHeader))
	f.get("/", requestIDHeader, `a"b`).want(t, 200, `a"b`)
	ids := map[string]bool{}
	for _, header := range [][]string{nil, {requestIDHeader, "two words"}, {requestIDHeader, strings.Repeat("x", maxRequestID+1)}, {requestIDHeader, "a", requestIDHeader, "b"}} {
		id := f.get("/", header...).body
		if uuid.Validate(id) != nil || ids[id] {
			t.Errorf("with %q the id is %q", header, id)
		}
		ids[id] = true
	}
	must(0, f.stop())
	log := string(must(os.ReadFile(c.AccessLog)))
	wantIn(t, log, `"request_id":"a\"b"`)
	for id := range ids {
		wantIn(t, log, `"request_id":"`+id)
	}
}

func TestRequestStartIsFromBeforeTheQueue(t *testing.T) {
	upstream := echoHeader(t, requestStartHeader)
	start(t, Config{TrustForwarded: loopback}, upstream).get("/", requestStartHeader, "t=1.000").want(t, 200, "t=1.000")
	f := start(t, limit(1), upstream)
	holder, sent, got := f.occupy(), time.Now(), make(chan answer)
	go func() { got <- f.get("/", requestStartHeader, "t=1.000") }()
	f.awaitWaiting(1)
	queued := time.Now()
	time.Sleep(5 * time.Millisecond)
	holder.Leave()
	var seconds, ms int64
	must(fmt.Sscanf((<-got).body, "t=%d.%3d", &seconds, &ms))
	if at := 1000*seconds + ms; at < sent.UnixMilli() || at > queued.UnixMilli() {
		t.Errorf("a request that was sent at %d and had queued by %d started at %d", sent.UnixMilli(), queued.UnixMilli(), at)
	}
}
