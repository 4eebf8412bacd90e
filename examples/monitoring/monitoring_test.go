package monitoring

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

// A query is a PromQL expression, and the legend or summary that shows its labels.
type query struct{ name, expr, template string }

// dashboardQueries returns the queries of the dashboard's panels, and those of its variables.
func dashboardQueries(t *testing.T) (panels, variables []query) {
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	if err := json.Unmarshal(must(os.ReadFile("grafana.json")), &dashboard); err != nil {
		t.Fatal(err)
	}
	for _, p := range dashboard.Panels {
		for _, q := range p.Targets {
			panels = append(panels, query{p.Title + ": " + q.LegendFormat, q.Expr, q.LegendFormat})
		}
	}
	for _, v := range dashboard.Templating.List {
		if v.Type == "query" {
			variables = append(variables, query{"$" + v.Name, v.Query, ""})
		}
	}
	if len(panels) == 0 || len(variables) == 0 {
		t.Fatal("grafana.json has no queries")
	}
	return panels, variables
}

func alerts(t *testing.T) (queries []query) {
	var file struct {
		Groups []struct {
			Rules []struct {
				Alert, Expr string
				Annotations struct{ Summary string }
			}
		}
	}
	if err := yaml.Unmarshal(must(os.ReadFile("alerts.yml")), &file); err != nil {
		t.Fatal(err)
	}
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, query{rule.Alert, rule.Expr, rule.Annotations.Summary})
		}
	}
	if len(queries) == 0 {
		t.Fatal("alerts.yml has no rules")
	}
	return queries
}

var (
	metricName    = regexp.MustCompile(`waggle_\w+`)
	labelList     = regexp.MustCompile(`\b(?:by|without|on|ignoring) \(([^)]*)\)`)
	variableLabel = regexp.MustCompile(`^label_values\(.*, (\w+)\)$`)
	templateLabel = regexp.MustCompile(`\{\{ ?(?:\$labels\.)?(\w+) ?\}\}`)
	// alternatives matches one rate under the collector's name, or else under OpenTelemetry's.
	alternatives = regexp.MustCompile(`(rate\(\w+(?:\{[^}]*\})?\[[^]]*\]\)) or (rate\(\w+(?:\{[^}]*\})?\[[^]]*\]\))`)
)

func (q query) labels() []string {
	labels := slices.Concat(captures(labelName, q.expr), captures(variableLabel, q.expr), captures(templateLabel, q.template))
	for _, list := range captures(labelList, q.expr) {
		labels = append(labels, strings.Split(list, ", ")...)
	}
	return labels
}

func TestEveryNameInEveryQueryIsExportedBothWays(t *testing.T) {
	panels, variables := dashboardQueries(t)
	for e, alternative := range map[*exporter]string{&collector: "$1", &openTelemetry: "$2"} {
		exported := e.labels(t)
		for _, q := range slices.Concat(panels, variables, alerts(t)) {
			q.expr = alternatives.ReplaceAllString(q.expr, alternative)
			var labels []string
			for _, metric := range metricName.FindAllString(q.expr, -1) {
				if exported[metric] == nil {
					t.Errorf("%s: the %s has no %s", q.name, e.name, metric)
				}
				labels = append(labels, exported[metric]...)
			}
			for _, label := range q.labels() {
				if !slices.Contains(labels, label) {
					t.Errorf("%s: the %s has no label %s there", q.name, e.name, label)
				}
			}
		}
	}
}

func TestEveryMetricThatIsNamedExists(t *testing.T) {
	pages := collector.page(t) + openTelemetry.page(t)
	for _, file := range []string{"alerts_test.yml", "../../docs/monitoring.md"} {
		names := metricName.FindAllString(string(must(os.ReadFile(file))), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		for _, name := range names {
			if !strings.Contains(pages, "\n"+name+"{") && !strings.Contains(pages, "# TYPE "+name+" ") {
				t.Errorf("%s names %s, which is not exported", file, name)
			}
		}
	}
}

func TestEveryMetricIsInTheManual(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/monitoring.md")))
	for _, e := range exporters {
		for _, name := range captures(regexp.MustCompile(`# TYPE (waggle_\w+)`), e.page(t)) {
			if !strings.Contains(manual, "`"+name+"`") {
				t.Errorf("the manual lacks the %s's %s", e.name, name)
			}
		}
	}
}
