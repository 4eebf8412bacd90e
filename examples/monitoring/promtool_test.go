package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool, which comes with Prometheus, is not installed")
	}
	cmd := exec.CommandContext(t.Context(), "promtool", args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

// wantTrue has Prometheus's own engine check that each expression gives 1, after
// 20 minutes in which it has scraped an overloaded source through both exporters.
func wantTrue(t *testing.T, exprs []string) {
	t.Helper()
	type series struct {
		Series string `json:"series"`
		Values string `json:"values"`
	}
	var input []series
	for _, e := range exporters {
		for name, values := range e.history(t, 21) {
			input = append(input, series{name, values})
		}
	}
	var checks []string
	for _, expr := range exprs {
		checks = append(checks, fmt.Sprintf("{expr: %q, eval_time: 20m, exp_samples: [{labels: '{}', value: 1}]}", expr))
	}
	file := filepath.Join(t.TempDir(), "test.yml")
	text := fmt.Appendf(nil, "{rule_files: [%q], tests: [{interval: 1m, input_series: %s, promql_expr_test: [%s]}]}",
		must(filepath.Abs("alerts.yml")), must(json.Marshal(input)), strings.Join(checks, ", "))
	if err := os.WriteFile(file, text, 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "test", "rules", file)
}

// on fills in Grafana's variables, for the instances that match a pattern.
func (q query) on(instances string) string {
	return "(" + strings.NewReplacer("$source", "shop", "$instance", instances, "$__rate_interval", "5m").Replace(q.expr) + ")"
}

func TestEveryPanelShowsTheSameBothWays(t *testing.T) {
	panels, _ := dashboardQueries(t)
	var exprs []string
	for _, q := range panels {
		// Each series has its equal on the other side. An empty panel has no count, and fails.
		a, b := q.on(collector.name), q.on(openTelemetry.name)
		exprs = append(exprs, fmt.Sprintf("count(abs(%[1]s - %[2]s) < 1e-9) == bool count(%[1]s or %[2]s)", a, b))
	}
	wantTrue(t, exprs)
}

func TestQuantilesAndSharesAreRightBothWaysAndMixed(t *testing.T) {
	// Prometheus interpolates within a bucket: 80 of 100 are in (5 ms, 10 ms], and 20 in (0.5 s, 1 s].
	const p50, p99 = 0.005 + 0.005*50/80, 0.5 + 0.5*19/20
	want := map[string]float64{
		"Latency: p50": p50, "Latency: p99": p99, "p99 by class: {{class}}": p99,
		"Share late: late": 0.2, "Share late by class: {{class}}": 0.2,
		"Mean wait and tardiness: wait": 0.8*0.001 + 0.2*0.5, "Mean wait and tardiness: tardiness": 0.2 * 0.6,
	}
	panels, _ := dashboardQueries(t)
	var exprs []string
	for _, q := range panels {
		value, ok := want[q.name]
		if !ok {
			continue
		}
		delete(want, q.name)
		for _, instances := range []string{collector.name, openTelemetry.name, ".*"} {
			exprs = append(exprs, fmt.Sprintf("count(abs(%s - %v) < 1e-9)", q.on(instances), value))
		}
	}
	if len(want) > 0 {
		t.Errorf("the dashboard lacks %v", want)
	}
	wantTrue(t, exprs)
}

func TestEveryAlertFiresBothWays(t *testing.T) {
	var exprs []string
	for _, alert := range alerts(t) {
		for _, e := range exporters {
			exprs = append(exprs, fmt.Sprintf(`count(ALERTS{alertname=%q, alertstate="firing", source="shop", instance=%q})`, alert.name, e.name))
		}
	}
	wantTrue(t, exprs)
}

func TestAlertsSpareAHealthySource(t *testing.T) { promtool(t, "", "test", "rules", "alerts_test.yml") }

func TestTheCollectorPassesTheLint(t *testing.T) { promtool(t, collector.page(t), "check", "metrics") }
