package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle/sim"
)

// shopLog is a CSV of bursts at eight workers on two cores.
func shopLog(classes [3]string, duration time.Duration) string {
	traffic := sim.Traffic{Duration: duration, Phases: []sim.Phase{{For: 8 * time.Second, Load: 0.5}, {For: 2 * time.Second, Load: 2}}, Classes: []sim.Class{
		{Name: classes[0], Rate: 26, Work: 20 * time.Millisecond, Spread: sim.LogNormal(0.5)},
		{Name: classes[1], Rate: 9, Work: 80 * time.Millisecond, Spread: sim.LogNormal(0.5)},
		{Name: classes[2], Rate: 2, Work: 400 * time.Millisecond, Spread: sim.LogNormal(0.5)},
	}}
	var log strings.Builder
	log.WriteString("start_s,duration_ms,class\n")
	sim.Scenario{Classes: traffic.Names(), Backend: sim.Backend{Kind: sim.FirstCome, Capacity: 8, Cores: 2}, Observe: func(o sim.Outcome) {
		fmt.Fprintf(&log, "%.3f,%.0f,%s\n", o.Arrival.Seconds(), 1000*(o.Ended-o.Arrival).Seconds(), classes[o.Class])
	}}.Run(traffic.Requests(2))
	return log.String()
}

var shopRoutes = [3]string{"GET /", "GET /shops/1/items/2.png", "POST /reports"}

func wantText(t *testing.T, out string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !regexp.MustCompile(want).MatchString(strings.Join(strings.Fields(out), " ")) {
			t.Errorf("want %q in:\n%s", want, out)
		}
	}
}

func TestAReplayNeedsNoFlagsAndNamesItsFile(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("shop.csv", []byte(shopLog(shopRoutes, time.Minute)), 0o600); err != nil {
		t.Fatal(err)
	}
	wantText(t, mustSim(t, "", "replay", "shop.csv"), `^Replay of shop.csv =+ Waggle would help: \S+% of requests would be late with it, against \d+% without\.`,
		"as on about 8 workers on 2 cores", `GET / [\d,]+ \S+ ms \d+% → \S+% .* gains`, "POST /reports .* pays", "waggle proxy --to URL --shadow", "tardiness is the part")
}

func TestAReplaysAdviceIsRulesThatTheProxyTakes(t *testing.T) {
	var got struct{ Advice string }
	out := mustSim(t, shopLog(shopRoutes, 30*time.Second), "replay", "--format", "json", "--cores", "2", "--workers", "8",
		"--target", "5s", "--target", "GET /=200ms", "--target", "GET /shops/{id}/items/{id}.png=800ms")
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	command, rules, _ := strings.Cut(got.Advice, "\n")
	path := filepath.Join(t.TempDir(), "waggle.yaml")
	if err := os.WriteFile(path, []byte(rules), 0o600); err != nil {
		t.Fatal(err)
	}
	args := strings.Fields(strings.NewReplacer("waggle.yaml", path, "URL", "8000").Replace(command))
	checked, err := execute(t, append(args[1:], "--check")...)
	if err != nil {
		t.Fatalf("%s: %v", got.Advice, err)
	}
	wantText(t, checked, `GET /\{\$\}\W+200ms`, `GET /shops/\{p2\}/items/\{p4\}\W+800ms`, `/\W+5s`)

	statements := [3]string{"SELECT 1", "SELECT a FROM b", "DELETE FROM b"}
	wantText(t, mustSim(t, shopLog(statements, 30*time.Second), "replay"), `waggle.Config\{Shadow: true`)
}

func TestAShortLogShowsWhatItHasAndNoForecast(t *testing.T) {
	log := shopLog(shopRoutes, 2*time.Second)
	out := mustSim(t, log, "replay")
	wantText(t, out, "not enough to tell", "Collect two minutes", `GET / \d+ \S+ ms \d+%`)
	if all := out + mustSim(t, log, "replay", "--format", "json") + mustSim(t, log, "replay", "--format", "csv"); strings.ContainsAny(all, "→×") || strings.Contains(all, "no_queue") {
		t.Errorf("there are figures of a forecast in:\n%s", all)
	}
}

func TestAReplaySaysWhereWaggleWouldNotHelp(t *testing.T) {
	out := mustSim(t, simLog("other"), "replay")
	wantText(t, out, "Waggle would not help at this traffic: no crowd slowed", "give its --cores or --workers")
	wantText(t, mustSim(t, simLog("other"), "replay", "--cores", "2"), "would not help at this traffic: 0%", "nothing to mend", "can take [\\d.]+× this log's traffic")
	if strings.Contains(out, "waggle proxy") {
		t.Errorf("it advises the proxy all the same:\n%s", out)
	}
	wantText(t, mustSim(t, shopLog(shopRoutes, 30*time.Second), "replay", "--cores", "32", "--workers", "64"), "the log fits about 8 workers on 2 cores much better")
}

func TestAReplayTakesCoresAsItsFitGivesThem(t *testing.T) {
	wantText(t, mustSim(t, simLog("other"), "replay", "--cores", "1.5"), `The back end is 1\.5 shared cores, as you gave it`)
}

func TestAReplayWithNoFitDoesNotCallItRough(t *testing.T) {
	var log strings.Builder
	log.WriteString("start,path,duration_ms\n")
	for i := range 300 {
		fmt.Fprintf(&log, "%d,/a,%d\n", 1772618400+i/3, 200+i%7)
	}
	out := mustSim(t, log.String(), "replay")
	wantText(t, out, "they may hide a crowd", "they keep their logged durations")
	if strings.Contains(out, "rough") {
		t.Errorf("it speaks of a fit that it did not make:\n%s", out)
	}
}
