package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/manual"
)

// Each sample holds one request that takes half a second. It is named for the
// file that the manual reads, or for the program that it pipes from.
var logSamples = map[string]string{
	"access.log":      `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl" rt=0.501 urt="0.500" msec=1772618400.750`,
	"access.log.1.gz": "",
	"kubectl":         `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "curl" 90 0.501 [shop-web-80] [] 10.1.0.1:80 5 0.500 200 ab12`,
	"trace.jsonl":     `{"timestamp": 300, "output_length": 25}`,
	"apache.log":      `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 500000`,
	"gunicorn.log":    `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 0.500000`,
	"gin.log":         `[GIN] 2026/03/04 - 10:00:00 | 200 |         500ms |             ::1 | GET      "/a"`,
	"jq":              `{"name":"GET /a","kind":2,"startTimeUnixNano":"1772618400000000000","endTimeUnixNano":"1772618400500000000"}`,
}

func TestTheManualsReplayCommandsReadTheirLogs(t *testing.T) {
	var commands []string
	for _, page := range manual.Pages(t) {
		for _, block := range page.Blocks {
			if filepath.Base(page.Path) == "log-formats.md" && block.Language == "sh" {
				commands = append(commands, strings.Split(strings.TrimSpace(block.Code), "\n")...)
			}
		}
	}
	if len(commands) == 0 {
		t.Fatal("found no commands")
	}
	t.Chdir(t.TempDir())
	for name, text := range logSamples {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, command := range commands {
		program, _, _ := strings.Cut(command, " ")
		_, flags, _ := strings.Cut(command, "waggle sim ")
		args := shellWord.FindAllString(flags+" --format json", -1)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		var got struct {
			Requests int
			Seconds  float64 `json:"total_service_seconds"`
		}
		err := json.NewDecoder(strings.NewReader(mustSim(t, logSamples[program], args...))).Decode(&got)
		if err != nil || got.Requests != 1 || got.Seconds != 0.5 {
			t.Errorf("%s: got %+v, %v", command, got, err)
		}
	}
}

func TestARefusalGivesACommandThatReadsTheLog(t *testing.T) {
	if _, err := exec.LookPath("sh"); err != nil {
		t.Skip(err)
	}
	const name, apache = `it's $(a) "log"`, `::1 - - [04/Mar/2026:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 `
	t.Chdir(t.TempDir())
	for _, text := range []string{
		`{"ts":1772618400.5,"path":"/a","duration":500}`,
		`{"timestamp":300,"path":"/a","took":0.5}`,
		`{"when":"2026-03-04T10:00:00Z","path":"/a","backend (ms)":500}`,
		`{"ts":1772618400.5,"path":"/a","duration":"0.5s","latency":"1s"}`,
		"time,path,duration\n03/04/2026 10:00:00,/a,500",
		"2026-03-04T10:00:00.75+00:00 heroku[router]: at=info method=GET path=/a connect=1ms service=500ms",
		"#Fields: date time cs-uri-stem time-taken\n2026-03-04\t10:00:00\t/a\t0.500",
		apache + "500000",
		apache + `"-" "curl" 500000`,
	} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		_, refusal := runSim(t, "", "replay", name, "--format", "json", "--target", "2s")
		_, command, _ := strings.Cut(fmt.Sprint(refusal), "\n  waggle sim ")
		words, err := exec.CommandContext(t.Context(), "sh", "-c", `printf '%s\n' `+command).Output()
		if command == "" || err != nil || !strings.Contains(command, "--target 2s") {
			t.Errorf("%s: %v, %v", text, refusal, err)
			continue
		}
		if out := mustSim(t, "", strings.Split(strings.TrimSpace(string(words)), "\n")...); !strings.Contains(out, `"total_service_seconds": 0.5,`) {
			t.Errorf("%s gives %.300s", command, out)
		}
	}
	for _, text := range []string{apache + `"-" "curl"`, `{"ts":1772618400.5,"path":"/a","bytes":500}`} {
		if _, err := runSim(t, text, "replay"); err == nil || strings.Contains(err.Error(), "guesses") {
			t.Errorf("%s has no durations, but: %v", text, err)
		}
	}
}
