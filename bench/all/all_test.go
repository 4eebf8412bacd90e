package main

import (
	"os"
	"strings"
	"testing"
)

func TestThePageNamesEveryPart(t *testing.T) {
	page, err := os.ReadFile("../../docs/benchmarks.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range parts {
		if !strings.Contains(string(page), "Part `"+p.name+"`") {
			t.Errorf("the page has no section for the part %q", p.name)
		}
	}
}

func TestAnUnknownPartIsRefusedBeforeAnyRuns(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), &out, []string{"core", "cor"}, false); err == nil || !strings.Contains(err.Error(), `"cor"`) || out.Len() > 0 {
		t.Errorf("got %v, after %q", err, out.String())
	}
}

func TestBenchmarkLinesBecomeRows(t *testing.T) {
	got, err := benchmarkTable("goos: linux\nBenchmarkSim/run=asets-2 \t 40\t 128.0 heap-ns/request\t 3.9 times-faster\nPASS\n")
	if want := "| Sim/run=asets-2 | 128.0 heap-ns/request, 3.9 times-faster |"; err != nil || !strings.HasSuffix(got, want) {
		t.Errorf("got %q, %v; want the row %q", got, err, want)
	}
	if _, err := benchmarkTable("PASS\n"); err == nil {
		t.Error("no results gave no error")
	}
}
