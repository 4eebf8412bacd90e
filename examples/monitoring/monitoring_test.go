package monitoring

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/waggle/waggle/stage"
	"github.com/waggle/waggle/waggleprom"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scrape returns the page of a runtime that has every metric.
func scrape(t *testing.T) string {
	rt := stage.NewRuntime(stage.RuntimeConfig{})
	defer rt.Close(t.Context())
	echo := stage.Each(func(_ context.Context, n int) (int, error) { return n, nil })
	must(stage.Shared(rt, "echo", echo, stage.Config{}).Call(t.Context(), 1))
	registry, page := prometheus.NewRegistry(), httptest.NewRecorder()
	registry.MustRegister(waggleprom.NewCollector(rt))
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil))
	return page.Body.String()
}

var metricName = regexp.MustCompile(`waggle_\w+`)

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	page := scrape(t)
	for _, file := range []string{"alerts.yml", "alerts_test.yml", "grafana.json", "../../docs/monitoring.md"} {
		names := metricName.FindAllString(string(must(os.ReadFile(file))), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !strings.Contains(page, "\n"+name+"{") && !strings.Contains(page, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not exported", file, name)
			}
		}
	}
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/monitoring.md")))
	for _, m := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(scrape(t), -1) {
		if !strings.Contains(manual, "`"+m[1]+"`") {
			t.Errorf("the manual lacks %s", m[1])
		}
	}
}

// panelsAsRules makes each of the dashboard's queries a recording rule, so that promtool parses it.
func panelsAsRules(t *testing.T) (file string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal(must(os.ReadFile("grafana.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	rules := []byte("groups:\n- name: panels\n  rules:\n")
	for i, p := range dashboard.Panels {
		for j, q := range p.Targets {
			rules = fmt.Appendf(rules, "  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(q.Expr, "$__rate_interval", "5m"))
		}
	}
	file = filepath.Join(t.TempDir(), "panels.yml")
	if err := os.WriteFile(file, rules, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestPromtoolAcceptsThePageTheRulesAndThePanels(t *testing.T) {
	panels := panelsAsRules(t)
	if _, err := exec.LookPath("promtool"); err != nil && os.Getenv("CI") == "" {
		t.Skip("promtool, which comes with Prometheus, is not installed")
	}
	for _, args := range [][]string{{"check", "metrics"}, {"check", "rules", "alerts.yml", panels}, {"test", "rules", "alerts_test.yml"}} {
		cmd := exec.CommandContext(t.Context(), "promtool", args...)
		cmd.Stdin = strings.NewReader(scrape(t))
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, out)
		}
	}
}
