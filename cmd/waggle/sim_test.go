package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func runSim(t *testing.T, stdin string, args ...string) (string, error) {
	t.Helper()
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(append([]string{"sim"}, args...))
	root.SetIn(strings.NewReader(stdin))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func mustSim(t *testing.T, stdin string, args ...string) string {
	t.Helper()
	out, err := runSim(t, stdin, args...)
	if err != nil {
		t.Fatalf("sim %v: %v", args, err)
	}
	return out
}

// simLog is 2,000 requests of 25 ms each, in two classes.
func simLog(class string) string {
	log := bytes.NewBufferString("time,duration_ms,class\n")
	for i := range 2000 {
		fmt.Fprintf(log, "%d.%03d,25,%s\n", 1767225600+i/10, i%10*100+i%7, []string{"plain", class}[i%2])
	}
	return log.String()
}

func TestSimASETSColumns(t *testing.T) {
	lines := strings.Split(strings.TrimSpace(mustSim(t, "", "asets", "--runs", "2", "--format", "csv")), "\n")
	if len(lines) != 41 || lines[0] != "kmax,utilization,fcfs,ls,edf,srpt,asets" ||
		!strings.HasPrefix(lines[1], "1,0.1,") || !strings.HasPrefix(lines[40], "4,1.0,") {
		t.Errorf("got %q", lines)
	}
}

// The extremes are there for the plots, whose axes must cope with zeros and single points.
func TestSimWritesTheSameBytesOnAnyNumberOfCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, command := range []string{
		"asets --runs 5 --transactions 100 --kmax 3",
		"asets --runs 1 --transactions 1 --kmax 0 --utilization 0.7",
		"asets --runs 3 --transactions 100 --kmax 1000 --hard-deadlines --updates 0.5",
		"bees --runs 2 --requests 3000 --load 4.4,30",
		"bees --runs 1 --requests 1 --p 1 --flip 0 --r 1 --cv 20 --workers 2",
		"replay --workers 2 --target 1s --target plain=30ms",
		"replay --target 1ms",
		"suite --only search|^mix,.first --capacity 16 --runs 1 --duration 20s --cases 2",
	} {
		var outputs [2]string
		for i, cores := range []int{1, 5} {
			runtime.GOMAXPROCS(cores)
			dir := t.TempDir()
			args := append(strings.Fields(command), "--report", filepath.Join(dir, "r.html"), "--plots", dir)
			outputs[i] = mustSim(t, simLog("other"), append(args, "--format", "json")...)
			page, err := os.ReadFile(filepath.Join(dir, "r.html"))
			plots, _ := filepath.Glob(filepath.Join(dir, "*.svg"))
			if n := bytes.Count(page, []byte(`src="data:image/svg`)); err != nil || n == 0 || n != len(plots) || bytes.Contains(page, []byte("NaN")) {
				t.Fatalf("%s: %d plots in the page and %d in files; %v", command, n, len(plots), err)
			}
			outputs[i] += string(page)
		}
		if outputs[0] != outputs[1] {
			t.Errorf("%s: 1 core and 5 differ", command)
		}
	}
}

func TestSimBeesWarnsOfOverloadInEveryFormat(t *testing.T) {
	for flags, want := range map[string]string{
		"--load 9.9":         "",
		"--load 1.9 --r 0.5": "",
		"--load 10":          "Overload: a load of 10 fills all 10 workers",
		"--load 4 --r 0.5":   "Overload: a load of 4 with r = 0.5 fills 1 processor",
	} {
		for _, format := range []string{"table", "csv", "json"} {
			out := mustSim(t, "", strings.Fields("bees --runs 1 --requests 100 --p 1 --gap 10s --format "+format+" "+flags)...)
			if !strings.Contains(out, want) || strings.Contains(out, "Overload") != (want != "") {
				t.Errorf("%s as %s: want the warning %q in:\n%.1000s", flags, format, want, out)
			}
		}
	}
}

func TestSimReplayKeepsClassNamesAsText(t *testing.T) {
	const class = "=1+1 <b>bold</b>"
	path := filepath.Join(t.TempDir(), "r.html")
	table := mustSim(t, simLog(class), "replay", "--report", path)
	page, _ := os.ReadFile(path)
	if !strings.Contains(table, class) || !bytes.Contains(page, []byte("&lt;b&gt;bold")) || bytes.Contains(page, []byte("<b>")) {
		t.Errorf("table:\n%s\npage:\n%.3000s", table, page)
	}
	if csv := mustSim(t, simLog(class), "replay", "--format", "csv"); strings.Contains(csv, "=") {
		t.Errorf("a spreadsheet would find a formula in:\n%s", csv)
	}
}

func TestSimReplayCountsWhatItPassesOverInEveryFormat(t *testing.T) {
	for _, format := range []string{"table", "csv", "json"} {
		if out := mustSim(t, simLog("other")+"1767225900.000,n/a,plain\n", "replay", "--format", format); !strings.Contains(out, "1 line passed over") {
			t.Errorf("%s:\n%s", format, out)
		}
	}
}

func TestSimReplayTotals(t *testing.T) {
	for _, tt := range []struct {
		file     string
		requests int
		seconds  float64
	}{
		{"-", 2000, 50},
		{"../../../shared/data/postgres-quellog-stderr.log", 1385, 291.4},
		{"../../../shared/data/nginx-json-isucon-a.log", 371, 185.936},
	} {
		out, err := runSim(t, simLog("other"), "replay", tt.file, "--format", "json")
		if errors.Is(err, fs.ErrNotExist) {
			continue // public logs that are not part of the project
		}
		var got struct {
			Requests, Classes int
			Seconds           float64 `json:"total_service_seconds"`
		}
		if err = errors.Join(err, json.Unmarshal([]byte(out), &got)); err != nil {
			t.Fatal(err)
		}
		if got.Requests != tt.requests || got.Classes < 2 || math.Abs(got.Seconds-tt.seconds) > 0.05 {
			t.Errorf("%s: got %+v", tt.file, got)
		}
	}
}

func TestSimSuiteCaseIsTheSameAloneAsInTheSearch(t *testing.T) {
	all := mustSim(t, "", "suite", "--only", "search", "--cases", "2", "--seed", "7", "--format", "csv")
	_, alone, _ := strings.Cut(mustSim(t, "", "suite", "--case", "2", "--seed", "7", "--format", "csv"), "\n")
	if !strings.HasPrefix(alone, "case 2,") || !strings.HasSuffix(all, alone) {
		t.Errorf("alone:\n%s\nin the search:\n%s", alone, all)
	}
}

func TestSimNamesItsFaults(t *testing.T) {
	for command, want := range map[string]string{
		"aset":                        "unknown command",
		"asets --format xml":          "one of table, csv, json",
		"asets --runs 0":              "runs must be from 1",
		"bees --m 0.4":                "from 0.5 to 1",
		"suite --only nosuch":         "name of a row",
		"suite --only (":              "missing closing",
		"suite --capacity 0":          "capacity must be from 1",
		"suite --case 0":              "numbered from 1",
		"replay --workers 0":          "cores or workers",
		"replay --target 250":         "such as 250ms",
		"replay --target nosuch=1s":   `"nosuch"`,
		"suite --report no/such.html": "--report: ",
		"replay --report access.log":  "must end in .html",
	} {
		if _, err := runSim(t, simLog("other"), strings.Fields(command)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: error %q does not say %q", command, err, want)
		}
	}
}
