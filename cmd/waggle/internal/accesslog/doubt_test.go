package accesslog

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAnUnknownLineGetsAFormatThatReadsIt(t *testing.T) {
	for name, text := range map[string]string{
		"Gin": `[GIN-debug] Listening on :8080
[GIN] 2026/03/04 - 10:00:00 | 200 |      1.2495s |       127.0.0.1 | GET      "/a?key=secret"
[GIN] 2026/03/04 - 10:00:02 | 200 |        500µs |             ::1 | POST     "/b"`,
		"morgan":  "2026-03-04T10:00:00.100Z GET /a 200 1000.000 ms - 12\n2026-03-04T10:00:01.300Z POST /b 500 250.000 ms - -",
		"logging": "2026-03-04 10:00:00,100 INFO [secret] GET /a took 1s\n2026-03-04 10:00:01,300 WARNING [b] POST /b took 0.25s",
	} {
		t.Run(name, func(t *testing.T) {
			_, err := read(t, Options{}, text)
			d, ok := errors.AsType[*DoubtError](err)
			if !ok || len(d.Flags) != 2 || d.Flags[0] != "--log-format" || strings.Contains(d.Flags[1], "secret") {
				t.Fatalf("got %v, with %#v", err, d)
			}
			log := mustRead(t, Options{LogFormat: d.Flags[1]}, text)
			if total(log) != 1250*time.Millisecond || !slices.Equal(log.Classes, []string{"GET /a", "POST /b"}) {
				t.Errorf("%s gives %v in %q", d.Flags[1], total(log), log.Classes)
			}
		})
	}
}

func TestACountIsOfferedAsTheDurationOfATraceAlone(t *testing.T) {
	for text, want := range map[string][]string{
		fixture(t, "rel-ms.jsonl"):                        {"--duration-field", "output_length", "--unit", "ms", "--time-unit", "ms"},
		"time,path,status,bytes\n1772618400,/a,200,512\n": nil,
		fixture(t, "nginx-gzip-ratio.log"):                nil,
	} {
		_, err := read(t, Options{}, text)
		var got []string
		if d, ok := errors.AsType[*DoubtError](err); ok {
			got = d.Flags
		}
		if err == nil || !slices.Equal(got, want) {
			t.Errorf("got %v with %q, want %q", err, got, want)
		}
	}
}
