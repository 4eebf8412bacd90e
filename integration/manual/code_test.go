// Package manual_test compiles the Go in the manual, which uses every module.
package manual_test

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/waggle/waggle/internal/manual"
)

// given holds the imports of all fragments, and the names that they leave to the reader.
const given = "testdata/given.go"

// forgiven is all that a fragment may do, and a program may not.
var forgiven = regexp.MustCompile(`declared and not used|imported (as \w+ )?and not used|must have a body|missing function body`)

// A block that begins with a package clause is a program, and is checked as it
// stands. Any other is a fragment: declarations, which all other fragments
// see, or the statements of a function that returns an error.
func TestGoBlocksCompile(t *testing.T) {
	c := newChecker(t)
	pages := manual.Pages(t)
	for _, fault := range c.check(pages...) {
		t.Error(fault)
	}
	if !slices.ContainsFunc(pages, func(p manual.Page) bool { return slices.ContainsFunc(p.Blocks, isGo) }) {
		t.Error("found no Go in the manual")
	}

	for code, want := range map[string]string{
		"waggle.NewGate(waggle.Config{Levels: 2})":  "page.md:7:30: unknown field Levels",
		"var n int = gate.Do(ctx, search)":          "cannot use gate.Do",
		"gate.Do(ctx, nobody)":                      "undefined: nobody",
		"gate.Do(ctx,":                              "expected",
		"package main\nfunc main() { unused := 1 }": "declared and not used",
	} {
		if faults := c.check(manual.Page{Path: "page.md", Blocks: []manual.Block{{Language: "go", Line: 7, Code: code + "\n"}}}); !strings.Contains(fmt.Sprint(faults), want) {
			t.Errorf("%q has the faults %v, want %q", code, faults, want)
		}
	}
}

type checker struct {
	files    *token.FileSet
	importer types.Importer
	given    *ast.File
	imports  []string // quoted
}

func newChecker(t *testing.T) *checker {
	c := &checker{files: token.NewFileSet()}
	var err error
	if c.given, err = parser.ParseFile(c.files, given, nil, 0); err != nil {
		t.Fatal(err)
	}
	list := exec.CommandContext(t.Context(), "go", "list", "-export", "-deps", "-f", "{{.ImportPath}}\t{{.Export}}\t{{.Dir}}")
	for _, spec := range c.given.Imports {
		c.imports = append(c.imports, spec.Path.Value)
		list.Args = append(list.Args, strings.Trim(spec.Path.Value, `"`))
	}
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	exports := map[string]string{}
	for line := range strings.Lines(string(out)) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		exports[fields[0]] = fields[1]
		_, _ = os.ReadDir(fields[2]) // so that go test repeats this when the package changes
	}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, fmt.Errorf("add it to the imports of %s", given)
		}
		return os.Open(exports[path])
	})
	return c
}

func isGo(b manual.Block) bool { return b.Language == "go" }

// check returns the faults in the Go blocks of the pages.
func (c *checker) check(pages ...manual.Page) (faults []error) {
	typeCheck := func(isProgram bool, files ...*ast.File) {
		config := types.Config{Importer: c.importer, Error: func(err error) {
			if isProgram || !forgiven.MatchString(err.Error()) {
				faults = append(faults, err)
			}
		}}
		_, _ = config.Check("example", c.files, files, nil) // Error has heard of each
	}
	head := fmt.Sprintf("package given; import (%s)\n", strings.Join(c.imports, ";"))
	fragments := []*ast.File{c.given}
	for _, page := range pages {
		for _, block := range page.Blocks {
			if !isGo(block) {
				continue
			}
			parse := func(before, after string) (*ast.File, error) {
				return parser.ParseFile(c.files, "", fmt.Sprintf("%s//line %s:%d:1\n%s%s", before, page.Path, block.Line, block.Code, after), 0)
			}
			if program, err := parse("", ""); err == nil {
				typeCheck(true, program)
			} else if declarations, err := parse(head, ""); err == nil {
				fragments = append(fragments, declarations)
			} else if statements, err := parse(head+"func _() error {\n", "return nil }"); err == nil {
				fragments = append(fragments, statements)
			} else {
				faults = append(faults, err)
			}
		}
	}
	typeCheck(false, fragments...)
	return faults
}
