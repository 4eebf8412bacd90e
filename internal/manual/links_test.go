package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	link        = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

func TestLinksResolve(t *testing.T) {
	pages := Pages(t)
	anchors := map[string]bool{}
	for _, page := range pages {
		for _, h := range heading.FindAllStringSubmatch(page.Prose, -1) {
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") // as GitHub makes them
			anchors[page.Path+"#"+anchor] = true
		}
	}
	for _, page := range pages {
		for _, l := range link.FindAllStringSubmatch(codeSpan.ReplaceAllString(page.Prose, ""), -1) {
			if strings.Contains(l[1], "://") {
				continue
			}
			file, anchor, _ := strings.Cut(l[1], "#")
			path := page.Path
			if file != "" {
				path = filepath.Join(filepath.Dir(page.Path), file)
			}
			if _, err := os.Stat(path); err != nil {
				t.Errorf("%s links to %s: %v", page.Path, l[1], err)
			} else if anchor != "" && !anchors[path+"#"+anchor] {
				t.Errorf("%s links to %s, which has no such heading", page.Path, l[1])
			}
		}
	}
}
