package accesslog

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/sim/replay"
)

// An endless input repeats its text for ever, and counts the bytes that it gave.
type endless struct {
	text  string
	given int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.text[e.given%len(e.text):])
	e.given += n
	return n, nil
}

func TestReadingStopsSoonAfterALimit(t *testing.T) {
	const header = "start_s,duration_ms,class\n1,5,a\n"
	for _, c := range []struct {
		head, repeated, want string
		within               int
	}{
		{"", "x", "log: the line is longer than 16 MiB", maxLine},
		{`{"start_s":1,"duration_ms":5}` + "\n", "[", "log:2: the line is longer than 16 MiB", maxLine},
		{header + `2,5,"`, strings.Repeat("x", 99) + "\n", "log:3: the line is longer than 16 MiB", maxLine},
		{"2026-03-04T10:00:00.1Z stdout F " + `{"start_s":1,"duration_ms":5}` + "\n", "2026-03-04T10:00:00.1Z stdout P " + strings.Repeat("x", 16<<10) + "\n",
			"log:1026: the line is longer than 16 MiB", maxLine},
		{header, ",", "log:3: the row has more than 65,536 cells", maxCells},
		{header + `2,5,"`, ",", "log:3: the line is longer than 16 MiB", maxLine},
		{header, "2,5,a\n", "log:1002: there are more than 50 million requests", 0},
	} {
		collector, _ := newCollector(Options{})
		collector.mostEntries = 1000
		tail := &endless{text: strings.Repeat(c.repeated, 1000)}
		err := collector.read(t.Context(), "log", io.MultiReader(strings.NewReader(c.head), tail))
		if !strings.HasPrefix(fmt.Sprint(err), c.want) || tail.given > c.within+4*headSize {
			t.Errorf("%q and then %.9q: got %v after %d bytes, want %s", c.head, c.repeated, err, tail.given, c.want)
		}
	}
}

func TestALineMayReachTheLimit(t *testing.T) {
	const short, start, end = `{"start_s":1,"duration_ms":5}`, `{"start_s":2,"duration_ms":5,"note":"`, `"}`
	longest := start + strings.Repeat("x", maxLine-len(start+end)) + end
	if log := mustRead(t, Options{}, short+"\r\n"+longest+"\r\n"); len(log.Requests) != 2 {
		t.Errorf("got %d requests", len(log.Requests))
	}
}

func TestADurationMayReachThirtyDays(t *testing.T) {
	log := mustRead(t, Options{}, "start_s,duration_s\n1,2592000\n2,2592001\n3,1e300\n")
	if total(log) != maxDuration || len(log.Skipped) != 1 || log.Skipped[0] != (replay.Skip{Reason: string(errBadDuration), Lines: 2, First: "log1:3"}) {
		t.Errorf("got %v, and passed over %+v", log.Requests, log.Skipped)
	}
}

func TestNamesPastTheLimitShareAClass(t *testing.T) {
	text := []byte("start_s,duration_ms,class\n")
	for i := range 2 * maxProvisional {
		text = fmt.Appendf(text, "1,1,job %d\n", i)
	}
	log := mustRead(t, Options{}, string(text)+strings.Repeat("1,1,latecomer\n", 9))
	if slices.Contains(log.Classes, "latecomer") || len(log.Requests) != 2*maxProvisional+9 {
		t.Errorf("got %d requests, in classes that end with %q", len(log.Requests), log.Classes[len(log.Classes)-1])
	}
}

func TestFieldsAreSeenUpToTheirLimits(t *testing.T) {
	keys := func(n int) (line string) {
		for i := range n - 2 {
			line += fmt.Sprintf(`"k%d":1,`, i)
		}
		return `{"start_s":1,` + line + `"took":5}`
	}
	extras := func(n int) string { return client + `"GET /a HTTP/1.1" 200 5` + strings.Repeat(" x", n-1) + " took=5" }
	for _, c := range []struct {
		text, field string
		seen        bool
	}{
		{keys(500), "took", true},
		{keys(501), "took", false},
		{`{"start_s":1,"a":{"b":{"c":{"took":5}}}}`, "a.b.c.took", true},
		{`{"start_s":1,"a":{"b":{"c":{"d":{"took":5}}}}}`, "a.b.c.d.took", false},
		{extras(32), "took", true},
		{extras(33), "took", false},
	} {
		_, err := read(t, Options{DurationField: c.field, Unit: "ms"}, c.text)
		if c.seen != (err == nil) || !c.seen && (!strings.Contains(err.Error(), "--") || len(err.Error()) > 1000) {
			t.Errorf("%.60s, of %d bytes: got %.1200v", c.text, len(c.text), err)
		}
	}
}

func TestNoStatementIsLostPastTheLimitOnSessions(t *testing.T) {
	var text []byte
	for session := range maxSessions + 5 {
		text = fmt.Appendf(text, "1772618400.101 [%d] LOG:  duration: 1.000 ms  bind <unnamed>: select 1\n", session+1)
	}
	if log := mustRead(t, Options{}, string(text)); total(log) != (maxSessions+5)*time.Millisecond {
		t.Errorf("got %v in %d requests", total(log), len(log.Requests))
	}
}

func TestRailsRequestsThatNeverCompleteAreCounted(t *testing.T) {
	const started = "[%v] Started GET \"/a\" for ::1 at 2026-03-04 10:00:00 +0000\n"
	var text []byte
	for i := range maxSessions - 1 {
		text = fmt.Appendf(text, started, i)
	}
	text = fmt.Appendf(text, started+started+"[a] Completed 200 OK in 1ms\n[b] Completed 200 OK in 2ms\n", "a", "b")
	if log := mustRead(t, Options{}, string(text)); total(log) != 3*time.Millisecond || log.SkippedLines() != maxSessions-1 {
		t.Errorf("got %v, and passed over %+v", log.Requests, log.Skipped)
	}
}

func TestALongLabelIsCutShort(t *testing.T) {
	label := strings.Repeat("x", 100)
	if got := mustRead(t, Options{}, "start_s,duration_s,class\n1,1,"+label+"a\n2,1,"+label+"b\n").Classes; !slices.Equal(got, []string{label}) {
		t.Errorf("got %q", got)
	}
}

func TestTheHeaderMustBeInTheFirstHundredLines(t *testing.T) {
	for titles, found := range map[int]bool{99: true, 100: false} {
		_, err := read(t, Options{}, strings.Repeat("A title\n", titles)+"start_s,duration_s\n1,1\n")
		if found != (err == nil) || !found && !strings.Contains(err.Error(), "header row in its first 100 lines") {
			t.Errorf("under %d lines: got %v", titles, err)
		}
	}
}
