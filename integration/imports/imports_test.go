// Package imports_test checks what importing the library does to a program.
package imports_test

import (
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	_ "github.com/waggle/waggle"
	_ "github.com/waggle/waggle/dashboard"
	_ "github.com/waggle/waggle/sim"
	_ "github.com/waggle/waggle/sim/asets"
	_ "github.com/waggle/waggle/sim/bees"
	_ "github.com/waggle/waggle/sim/replay"
	_ "github.com/waggle/waggle/sim/suite"
	_ "github.com/waggle/waggle/stage"
	_ "github.com/waggle/waggle/wagglechi"
	_ "github.com/waggle/waggle/waggleconnect"
	_ "github.com/waggle/waggle/waggleecho"
	_ "github.com/waggle/waggle/waggleecho5"
	_ "github.com/waggle/waggle/wagglegin"
	_ "github.com/waggle/waggle/wagglegrpc"
	_ "github.com/waggle/waggle/wagglehttp"
	_ "github.com/waggle/waggle/wagglenats"
	_ "github.com/waggle/waggle/waggleotel"
	_ "github.com/waggle/waggle/wagglepgx"
	_ "github.com/waggle/waggle/waggleprom"
	_ "github.com/waggle/waggle/wagglesql"
)

const module = "github.com/waggle/waggle"

// The state of the process after every package's initialization, before any test has started.
var (
	startGoroutines = runtime.NumGoroutine()
	startStacks     = allStacks()
	startProcs      = runtime.GOMAXPROCS(0)
)

func allStacks() string {
	stacks := make([]byte, 1<<20)
	return string(stacks[:runtime.Stack(stacks, true)])
}

func TestImportingStartsNoGoroutine(t *testing.T) {
	if startGoroutines != 1 {
		t.Errorf("the program starts with %d goroutines:\n%s", startGoroutines, startStacks)
	}
}

func TestImportingLeavesGOMAXPROCSAlone(t *testing.T) {
	if os.Getenv("GOMAXPROCS") != "" {
		t.Skip("GOMAXPROCS is set in the environment")
	}
	if runtime.SetDefaultGOMAXPROCS(); startProcs != runtime.GOMAXPROCS(0) {
		t.Errorf("the program starts with GOMAXPROCS at %d, and the default is %d", startProcs, runtime.GOMAXPROCS(0))
	}
}

// publicPackages returns the import path of every package that users can import.
func publicPackages(t *testing.T) (paths []string) {
	const top = "../.."
	notPublic := []string{"bench", "cmd", "examples", "integration", "internal", "testdata"}
	err := fs.WalkDir(os.DirFS(top), ".", func(dir string, e fs.DirEntry, err error) error {
		if err != nil || !e.IsDir() {
			return err
		}
		if slices.Contains(notPublic, e.Name()) || dir != "." && strings.HasPrefix(e.Name(), ".") {
			return fs.SkipDir
		}
		if p, err := build.ImportDir(filepath.Join(top, dir), 0); err == nil && len(p.GoFiles) > 0 && !p.IsCommand() {
			paths = append(paths, path.Join(module, dir))
		}
		return nil
	})
	if err != nil || !slices.Contains(paths, module) {
		t.Fatalf("found %q, %v", paths, err)
	}
	return paths
}

func TestEveryPublicPackageIsImportedHere(t *testing.T) {
	here, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range publicPackages(t) {
		// A Caddy module is for Caddy alone, which no other module here may depend on.
		if !slices.Contains(here.XTestImports, p) && p != module+"/wagglecaddy" {
			t.Errorf("add a blank import of %s to this file", p)
		}
	}
}

// No run can reach every path, so this reads the source of the public packages and of the internal ones that they use.
func TestTheLibraryNeverSetsGOMAXPROCSUnasked(t *testing.T) {
	// Each name that leads to a change of GOMAXPROCS, and the one file that may use it.
	onlyIn := map[string]string{
		"runtime.GOMAXPROCS": module + "/internal/sched/spare.go", "runtime.SetDefaultGOMAXPROCS": module + "/internal/sched/spare.go",
		"sched.Spare": module + "/procs.go", "SpareProcs": module + "/procs.go",
	}
	const sourceFiles = `{{range .GoFiles}}{{$.ImportPath}} {{$.Dir}}/{{.}}{{"\n"}}{{end}}`
	list := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps", "-f", sourceFiles}, publicPackages(t)...)...)
	list.Stderr = t.Output()
	lines, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	positions, allowed := token.NewFileSet(), 0
	for line := range strings.Lines(string(lines)) {
		importPath, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if !strings.HasPrefix(importPath, module) {
			continue
		}
		file, err := parser.ParseFile(positions, name, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		ast.Inspect(file, func(n ast.Node) bool {
			e, ok := n.(ast.Expr)
			if !ok {
				return true
			}
			text := types.ExprString(e)
			switch place, restricted := onlyIn[text]; {
			case text == "runtime.GOMAXPROCS(0)":
				return false
			case place == path.Join(importPath, filepath.Base(name)):
				allowed++
				return false
			case restricted || strings.HasSuffix(text, "GOMAXPROCS"):
				t.Errorf("%v: %s may change GOMAXPROCS unasked", positions.Position(e.Pos()), text)
			}
			return true
		})
	}
	if allowed == 0 {
		t.Error("not even the calls behind SpareProcs were found")
	}
}
