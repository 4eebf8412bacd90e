package wagglecaddy

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/spool"
)

func TestBodiesAndTrailersArriveWhole(t *testing.T) {
	f := start(t, "encode gzip\nwaggle\nreverse_proxy UPSTREAM")
	for _, http2 := range []bool{false, true} {
		f.client.Transport = &http.Transport{Protocols: protocols(http2), DisableKeepAlives: true}
		for _, size := range []int{0, 1, 5000, window + 1, 3 * spool.Memory} {
			body := numbered(size)
			answered := f.send(f.request(t.Context(), http.MethodPost, "/echo", io.MultiReader(strings.NewReader(body))))
			c := f.next("/echo")
			got, err := io.ReadAll(c.Body)
			if err != nil || string(got) != body {
				t.Fatalf("the upstream got %d of %d bytes, and %v", len(got), size, err)
			}
			c.set("Trailer", "Announced")
			c.set("Content-Type", "text/plain")
			c.WriteHeader(http.StatusEarlyHints)
			c.WriteHeader(http.StatusCreated)
			c.say(body)
			c.set("Announced", "1")
			want := http.Header{"Announced": {"1"}}
			if size > 1 {
				c.set(http.TrailerPrefix+"Late", "2")
				want["Late"] = []string{"2"}
			}
			c.end()
			if a := f.want(answered, http.StatusCreated, body); fmt.Sprint(a.trailer) != fmt.Sprint(want) {
				t.Errorf("with %d bytes the trailer is %v, want %v", size, a.trailer, want)
			}
		}
	}
}

func TestASlowUploadHoldsNoSlot(t *testing.T) {
	f := limited(t)
	slow := f.dial("POST /upload", "Content-Length: 4\r\n\r\nab")
	f.until("the start is in", func() bool { return quota.InMemory() > 0 })
	f.want(f.get("/quick"), http.StatusOK, "quick")
	fmt.Fprint(slow, "cd")
	f.read(f.next("/upload").Body, "abcd")
}

func TestAnAbandonedUploadLeavesTheQueue(t *testing.T) {
	f := limited(t)
	end := f.hold("/first")
	left := f.dial("POST /abandoned", "Content-Length: 100000\r\n\r\n"+numbered(100_000))
	f.await(1, 1)
	left.Close()
	f.await(1, 0)
	end()
	f.hold("/next")()
}

func TestCaddysLimitOnABodyKeepsItsStatus(t *testing.T) {
	f := start(t, "request_body {\nmax_size 10\n}\nwaggle\nreverse_proxy UPSTREAM")
	f.want(f.send(f.request(t.Context(), http.MethodPost, "/", io.MultiReader(strings.NewReader(numbered(100))))), http.StatusRequestEntityTooLarge, "")
	if status, _ := f.dial("POST /", "Transfer-Encoding: chunked\r\n\r\nzz\r\n").response(); status != http.StatusBadRequest {
		t.Errorf("a broken body got %d", status)
	}
	if s := f.stats(); s.Arrived > 0 {
		t.Errorf("%d reached the gate", s.Arrived)
	}
}

func TestASlowReaderHoldsNeitherSlotNorUpstream(t *testing.T) {
	f := limited(t)
	slow := f.dial("GET /large", "\r\n")
	c := f.next("/large")
	c.set("Content-Length", strconv.Itoa(len(large)))
	c.say(large)
	c.end()
	f.want(f.get("/quick"), http.StatusOK, "quick")
	_, body := slow.response()
	f.read(body, large)
}

func TestAClientThatLeavesFreesNoSlot(t *testing.T) {
	f := limited(t)
	left := f.dial("GET /left", "\r\n")
	c := f.next("/left")
	left.Close()
	behind := f.get("/quick")
	f.await(1, 1)
	// If Caddy stopped reading, this would fail or block.
	c.set("Content-Length", strconv.Itoa(spool.MaxDiscard))
	if _, err := io.WriteString(c.ResponseWriter, large[:spool.MaxDiscard-1]); err != nil || c.Context().Err() != nil {
		t.Fatalf("the call ended with its client: %v, %v", err, c.Context().Err())
	}
	f.await(1, 1)
	c.say(".")
	c.end()
	f.want(behind, http.StatusOK, "quick")
}

func TestAnEndlessResponseToNobodyIsCutOff(t *testing.T) {
	f := limited(t)
	left := f.dial("GET /endless", "\r\n")
	c := f.next("/endless")
	left.Close()
	c.set("Content-Length", "1000000000000")
	f.until("the upstream is cut off", func() bool {
		_, err := io.WriteString(c.ResponseWriter, large)
		return err != nil
	})
	f.await(0, 0)
}

func TestAbandonAfterEndsACallThatNobodyWaitsFor(t *testing.T) {
	f := start(t, "waggle {\nabandon_after 1ms\n}\nreverse_proxy UPSTREAM")
	left := f.dial("GET /hung", "\r\n")
	c := f.next("/hung")
	left.Close()
	receive(f, c.Context().Done())
	f.await(0, 0)
}

func TestStreamsHoldNoSlotAndEndWithTheirClient(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "application/x-ndjson"} {
		t.Run(contentType, func(t *testing.T) {
			f := limited(t)
			client := f.dial("GET /events", "\r\n")
			c := f.next("/events")
			c.set("Content-Type", contentType)
			c.say("first\n")
			c.flush()
			_, body := client.response()
			f.read(body, "first\n")
			f.want(f.get("/quick"), http.StatusOK, "quick")
			c.say("second\n")
			c.flush()
			f.read(body, "second\n")
			client.Close()
			receive(f, c.Context().Done())
		})
	}
}

func TestAWebSocketHoldsNoSlot(t *testing.T) {
	f := limited(t)
	client := f.dial("GET /socket", "Connection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	conn, in, err := http.NewResponseController(f.next("/socket").ResponseWriter).Hijack()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	f.await(1, 0) // asking for an upgrade frees nothing
	fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
	if status, _ := client.response(); status != http.StatusSwitchingProtocols {
		t.Fatalf("got %d", status)
	}
	f.want(f.get("/quick"), http.StatusOK, "quick")
	fmt.Fprint(client, "ping")
	f.read(in, "ping")
	fmt.Fprint(conn, "pong")
	f.read(client.in, "pong")
}

func TestAGRPCCallStreamsBothWaysAndFreesItsSlotAtItsAnswer(t *testing.T) {
	f := start(t, "waggle {\nlimit 1\n}\nreverse_proxy h2c://UPSTREAM")
	f.client.Transport = &http.Transport{Protocols: protocols(true), DisableKeepAlives: true}
	messages, sender := io.Pipe()
	r := f.request(t.Context(), http.MethodPost, "/chat.Room/Talk", messages)
	r.Header.Set("Content-Type", "application/grpc")
	answered := f.send(r)
	fmt.Fprint(sender, "hello")
	c := f.next("/chat.Room/Talk")
	f.read(c.Body, "hello")
	c.say("hi")
	c.flush()
	f.want(f.get("/quick"), http.StatusOK, "quick")
	fmt.Fprint(sender, "bye")
	sender.Close()
	if rest, err := io.ReadAll(c.Body); err != nil || string(rest) != "bye" {
		t.Errorf("the upstream got %q and %v", rest, err)
	}
	c.set(http.TrailerPrefix+"Grpc-Status", "0")
	c.end()
	if a := f.want(answered, http.StatusOK, "hi"); a.trailer.Get("Grpc-Status") != "0" {
		t.Errorf("the trailer is %v", a.trailer)
	}
}

func TestAFileThatTheUpstreamNamesIsSentWithNoSlot(t *testing.T) {
	f := start(t, `waggle {
		limit 1
	}
	reverse_proxy UPSTREAM {
		@named header X-Accel-Redirect *
		handle_response @named {
			root * DIR
			rewrite * {rp.header.X-Accel-Redirect}
			file_server
		}
	}`)
	f.write("large", large)
	slow := f.dial("GET /download", "\r\n")
	c := f.next("/download")
	c.set("X-Accel-Redirect", "/large")
	c.end()
	f.want(f.get("/quick"), http.StatusOK, "quick")
	if quota.Left() != spool.Total {
		t.Error("the file was copied")
	}
	_, body := slow.response()
	f.read(body, large)
}

func TestBodiesMoveAtTheClientsPaceWhenThereIsNoSpace(t *testing.T) {
	for _, limit := range []string{"", "limit 1"} {
		t.Run(limit, func(t *testing.T) {
			f := start(t, "waggle {\n"+limit+"\n}\nreverse_proxy UPSTREAM")
			quota.Init(0)
			t.Cleanup(func() {
				f.await(0, 0)
				quota.Init(spool.Total)
			})
			kept := min(len(limit), 1)
			client := f.dial("POST /large", "Content-Length: 70000\r\n\r\n"+large[:60_000])
			c := f.next("/large")
			f.read(c.Body, large[:30_000])
			f.await(kept, 0)
			f.awaitLog("the space for bodies is full")
			fmt.Fprint(client, large[60_000:70_000])
			f.read(c.Body, large[30_000:70_000])
			c.end()
			client.response()

			client = f.dial("GET /large", "\r\n")
			c = f.next("/large")
			c.set("Content-Length", strconv.Itoa(len(large)))
			go func() {
				c.say(large)
				c.end()
			}()
			_, body := client.response()
			f.await(kept, 0)
			f.read(body, large)
		})
	}
}

func TestABrokenUpstreamFreesTheSlotAndCountsAsFailed(t *testing.T) {
	f := limited(t)
	answered := f.get("/half")
	c := f.next("/half")
	c.set("Content-Length", "100")
	c.say("half")
	c.end()
	if a := receive(f, answered); a.err == nil || a.body != "half" {
		t.Errorf("half a response came as %+v", a)
	}
	f.load("waggle {\nname " + f.upstream + "\n}\nreverse_proxy " + address(t))
	f.want(f.get("/"), http.StatusBadGateway, "")
	if s := f.stats(); s.Failed != 2 || s.Running != 0 {
		t.Errorf("%d failed and %d run", s.Failed, s.Running)
	}
}

func TestARefusalIsCaddysErrorWithRetryAfter(t *testing.T) {
	f := start(t, `waggle {
		limit 1
		server_timing
		route /impatient {
			max_wait 1ms
		}
	}
	reverse_proxy UPSTREAM
	handle_errors 503 {
		respond busy
	}`)
	if a := f.want(f.get("/quick"), http.StatusOK, "quick"); !strings.HasPrefix(a.header.Get("Server-Timing"), "waggle-wait;dur=") {
		t.Errorf("an answer has the header %v", a.header)
	}
	defer f.hold("/first")()
	if a := f.want(f.get("/impatient"), http.StatusServiceUnavailable, "busy"); a.header["Retry-After"] == nil || a.header["Server-Timing"] == nil {
		t.Errorf("a refusal has the header %v", a.header)
	}
	ctx, leave := context.WithCancel(t.Context())
	f.send(f.request(ctx, http.MethodGet, "/patient", nil))
	f.await(1, 1)
	leave()
	f.await(1, 0)
}
