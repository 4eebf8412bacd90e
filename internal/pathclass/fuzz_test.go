package pathclass

import (
	"strings"
	"testing"
)

// FuzzClass checks that a class is short and printable, whatever paths its routes were learned from.
func FuzzClass(f *testing.F) {
	f.Add("GET", "/users/17/photo.png;jsessionid=1 /users/ann /users/bob")
	f.Add("brew", "https://user:pass@host/v1beta2/a/b/c/d/e/f/g/h/i/j/k#top // /%ff/{id}/...")
	const longest = len("OPTIONS ") + maxDepth*(1+maxSegment) + len("/...")
	f.Fuzz(func(t *testing.T, method, targets string) {
		templates := map[string]int{}
		for target := range strings.SplitSeq(targets, " ") {
			templates[string(AppendTemplate(nil, method, target))]++
		}
		routes := Learn(templates)
		for template := range templates {
			class := string(routes.AppendClass(nil, []byte(template)))
			if len(class) > longest || !strings.Contains(class, "/") || strings.ContainsFunc(class, func(r rune) bool { return r < ' ' || r > '~' }) {
				t.Errorf("%q is of the class %q", template, class)
			}
		}
	})
}
