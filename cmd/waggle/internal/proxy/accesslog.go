package proxy

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/waggle/waggle/internal/length"
	"github.com/waggle/waggle/internal/serving"
)

// A record is what the access log needs of an exchange.
type record struct {
	start            time.Time
	queued, admitted time.Duration // since start; zero if it did not happen
	within           time.Duration // its target; zero for none
	released         atomic.Int64  // the same, but any goroutine may release a slot
	id, class        string
	upstream         *upstream   // the last that was tried, or nil
	features         string      // with their values, so never to be shown unmasked
	idled            atomic.Bool // a gRPC call gave back its slot to wait for its first message
	reached          bool        // an upstream answered
	stream, tunnel   bool
	fault            error
}

func (rec *record) elapsed() time.Duration { return time.Since(rec.start) }

// statusClientLeft is nginx's status for a client that left before its answer.
const statusClientLeft = 499

func (x *exchange) status() int {
	if rec := &x.record; rec.fault != nil && rec.upstream == nil && rec.admitted > 0 && x.request.Context().Err() != nil {
		return statusClientLeft
	}
	return x.response.status
}

// A line has names that "waggle sim replay" knows. It has no tenant, and no
// value from the query, as those may be secrets.
type line struct {
	Start        string   `json:"start"`
	Client       string   `json:"client"`
	Method       string   `json:"method"`
	Host         string   `json:"host"`
	Path         string   `json:"path"`
	Class        string   `json:"class"`
	Status       int      `json:"status"`
	Bytes        int64    `json:"bytes"`
	Upstream     string   `json:"upstream"`
	Wait         float64  `json:"wait_ms"`
	UpstreamTime *float64 `json:"upstream_time_ms"`
	RequestTime  float64  `json:"request_time_ms"`
	RequestID    string   `json:"request_id"`
	Error        string   `json:"error,omitempty"`
	Target       float64  `json:"target_ms,omitempty"`
	Features     string   `json:"features,omitempty"`
}

// maskSeed never leaves the process, so a reader of the log cannot test a guess at a value.
var maskSeed = maphash.MakeSeed()

func mask(token uint32) uint32 { return uint32(maphash.Comparable(maskSeed, token)) }

func lineOf(x *exchange) line {
	r, rec := x.request, &x.record
	ms := func(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }
	l := line{
		Start:  rec.start.UTC().Format("2006-01-02T15:04:05.000000Z"),
		Client: r.RemoteAddr, Method: r.Method, Host: r.Host, Path: r.URL.EscapedPath(), Class: rec.class,
		Status: x.status(), Bytes: x.response.written, RequestID: rec.id,
		Wait: ms(max(rec.admitted-rec.queued, 0)), RequestTime: ms(rec.elapsed()), Target: ms(rec.within),
		Features: string(length.AppendMasked(nil, length.Features{Query: rec.features}.Parse(new(length.FeatureBuffer)), mask)),
	}
	if released := time.Duration(rec.released.Load()); released > 0 && rec.reached && !rec.stream && !rec.idled.Load() {
		l.UpstreamTime = new(ms(released - rec.admitted))
	}
	if rec.fault != nil {
		l.Error = rec.fault.Error()
	}
	if rec.upstream != nil {
		l.Upstream = rec.upstream.name
	}
	return l
}

// An accessLog writes one line of JSON for each request, while it is open.
type accessLog struct {
	stdout io.Writer
	faults *slog.Logger
	on     atomic.Bool

	mu     sync.Mutex
	to     io.Writer
	file   *os.File // to, unless that is standard output
	broken bool     // the last write failed
}

// open takes a file, "-" or nothing. After an error the log is where it was.
func (a *accessLog) open(path string) error {
	switch path {
	case "":
		a.close()
	case "-":
		a.replace(a.stdout, nil)
	default:
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
		if err != nil {
			return fmt.Errorf("cannot write the access log %s: %w", path, serving.Cause(err))
		}
		a.replace(file, file)
	}
	return nil
}

func (a *accessLog) close() { a.replace(io.Discard, nil) }

func (a *accessLog) replace(to io.Writer, file *os.File) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file != nil {
		a.file.Close()
	}
	a.to, a.file = to, file
	a.on.Store(to != io.Discard)
}

func (a *accessLog) write(x *exchange) {
	if !a.on.Load() {
		return
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)  // features are joined by ampersands
	_ = encoder.Encode(lineOf(x)) // strings and finite numbers cannot fail
	a.mu.Lock()
	defer a.mu.Unlock()
	_, err := a.to.Write(text.Bytes())
	if err != nil && !a.broken {
		a.faults.Error("the access log is losing lines", "error", err)
	}
	a.broken = err != nil
}
