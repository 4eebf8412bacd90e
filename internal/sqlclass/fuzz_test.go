package sqlclass

import (
	"regexp"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var onlySizes = regexp.MustCompile(`^(&?\((limit|offset|list)\)=\d+)*$`)

func FuzzFingerprint(f *testing.F) {
	f.Add(typical, "sql: ")
	f.Add(`insert into "a" values ($$b$$, e'\'', (1, 1)), (?, [2]) /* c */;`, "(?, ")
	f.Add("(1)", "(?), ")
	f.Add(";", ";")
	f.Fuzz(func(t *testing.T, statement, prefix string) {
		for _, d := range []Dialect{Unknown, Postgres} {
			got := d.Fingerprint(statement)
			if got == "" || len(got) > maxLength || !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return r < utf8.RuneSelf && unicode.IsControl(r) }) {
				t.Errorf("dialect %d: %q gives %q", d, statement, got)
			}
			if sizes := d.Sizes(statement); !onlySizes.Match(sizes.Append(nil, nil)) {
				t.Errorf("dialect %d: %q has the sizes %q", d, statement, sizes.Append(nil, nil))
			}
			if appended := d.AppendFingerprint([]byte(prefix), statement); string(appended) != prefix+got {
				t.Errorf("dialect %d: %q gives %q alone, and %q after %q", d, statement, got, appended, prefix)
			}
		}
	})
}

// FuzzLiterals puts any text wherever PostgreSQL takes data, and a secret after
// it, which shows if the scanner mistakes where the text ends.
func FuzzLiterals(f *testing.F) {
	for _, text := range []string{"it's", `\`, "$$ $a", "*/ /*", "\n--"} {
		f.Add(text, uint(40))
	}
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace("zq" + text + "zq") }
		for _, data := range []string{
			"'" + strings.ReplaceAll(text, "'", "''") + "'",
			"E'" + replaced(`\`, `\\`, "'", `\'`) + "'",
			"$tag$" + replaced("$tag", "$ tag") + "$tag$",
			"/*" + replaced("*", " * ") + "*/ 1",
			"--" + replaced("\n", " ", "\r", " ") + "\n1",
		} {
			statement := "select " + data + ", 'zq'"
			for _, d := range []Dialect{Unknown, Postgres} {
				for _, s := range []string{statement, statement[:max(len("select "), int(cut%uint(len(statement))))]} {
					if got := d.Fingerprint(s); strings.Trim(strings.TrimPrefix(got, "select"), " ?,e-/") != "" {
						t.Errorf("dialect %d: %q gives %q", d, s, got)
					}
				}
			}
		}
	})
}
