// Package recipes_test runs the manual's recipes for GORM and sqlc on PostgreSQL.
// sqlc generated the packages below this one.
package recipes_test

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/waggle/waggle"
	"github.com/waggle/waggle/internal/manual"
)

func TestTheManualShowsTheCodeThatIsTestedHere(t *testing.T) {
	for file, function := range map[string]string{"gorm_test.go": "func openGORM(", "sqlc_test.go": "func addAuthor("} {
		source, err := os.ReadFile(file)
		check(t, err)
		tested := func(b manual.Block) bool {
			return strings.Contains(b.Code, function) && strings.Contains(strings.ReplaceAll(string(source), "\r\n", "\n"), b.Code)
		}
		if !slices.ContainsFunc(manual.Pages(t), func(p manual.Page) bool { return slices.ContainsFunc(p.Blocks, tested) }) {
			t.Errorf("no block of the manual has %s as it is in %s", function, file)
		}
	}
}

// wantClasses checks that the gate is empty, and has a class that begins with each prefix and none with data.
func wantClasses(t *testing.T, gate *waggle.Gate, prefixes ...string) {
	t.Helper()
	var names []string
	for _, class := range gate.Stats().Classes {
		names = append(names, class.Name)
	}
	for _, prefix := range prefixes {
		if !slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix) }) {
			t.Errorf("no class begins with %q in %q", prefix, names)
		}
	}
	if all := strings.ToLower(strings.Join(names, " ")); strings.Contains(all, "frisch") || gate.Stats().InProgress != 0 {
		t.Errorf("the gate ended as %+v", gate.Stats())
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
