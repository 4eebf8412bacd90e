// Package manual reads README.md and docs/, for the tests that keep them true.
package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Root is the project's directory, from that of a package two levels down.
const Root = "../.."

// A Page is one Markdown file.
type Page struct {
	Path   string
	Text   string
	Prose  string // the text without its blocks
	Blocks []Block
}

// A Block is fenced code.
type Block struct {
	Language string
	Line     int // of its first line of code
	Code     string
}

var fenced = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// Pages returns every page of the manual.
func Pages(t *testing.T) []Page {
	paths, _ := filepath.Glob(filepath.Join(Root, "docs", "*.md"))
	var pages []Page
	for _, path := range append(paths, filepath.Join(Root, "README.md")) {
		content, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text := strings.ReplaceAll(string(content), "\r\n", "\n") // as git checks it out on Windows
		page := Page{Path: path, Text: text, Prose: fenced.ReplaceAllString(text, "")}
		if strings.Contains(page.Prose, "```") {
			t.Errorf("%s has a block that does not end, or whose first line has more than a language", path)
		}
		for _, at := range fenced.FindAllStringSubmatchIndex(text, -1) {
			page.Blocks = append(page.Blocks, Block{text[at[2]:at[3]], 1 + strings.Count(text[:at[4]], "\n"), text[at[4]:at[5]]})
		}
		pages = append(pages, page)
	}
	return pages
}
