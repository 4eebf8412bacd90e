package main

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

// A corpus is the comments of some of Go's packages. They are real English with
// natural word frequencies, which searches need, and every machine that runs the bench has them.
type corpus struct {
	packages         map[string][]sourceFile
	sentences, words []string
}

func readCorpus(ctx context.Context) (*corpus, error) {
	root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("go env GOROOT: %w", err)
	}
	source := filepath.Join(strings.TrimSpace(string(root)), "src")
	c := &corpus{packages: map[string][]sourceFile{}}
	sentence, word := regexp.MustCompile(`^[A-Z][A-Za-z ,-]{40,200}$`), regexp.MustCompile(`\b[a-z]{7,}\b`)
	for _, pkg := range []string{"net/http", "net", "os", "database/sql", "crypto/tls", "go/types", "testing", "time"} {
		files, err := readPackage(filepath.Join(source, pkg))
		if err != nil {
			return nil, err
		}
		c.packages[pkg] = files
		var comments strings.Builder
		for _, f := range files {
			for _, line := range f.lines {
				if text, ok := strings.CutPrefix(strings.TrimSpace(line), "// "); ok {
					comments.WriteString(text + " ")
				}
			}
		}
		for s := range strings.SplitSeq(comments.String(), ". ") {
			if sentence.MatchString(s) && !strings.Contains(s, "source code is governed") {
				c.sentences = append(c.sentences, s+".")
				c.words = append(c.words, word.FindAllString(s, -1)...)
			}
		}
	}
	if len(c.words) == 0 {
		return nil, fmt.Errorf("found no Go source in %s", source)
	}
	return c, nil
}

type sourceFile struct {
	name  string
	lines []string
}

// readPackage returns a package's source, without its tests.
func readPackage(dir string) ([]sourceFile, error) {
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	var files []sourceFile
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files = append(files, sourceFile{filepath.Base(path), strings.Split(string(text), "\n")})
	}
	return files, err
}

// A stream keeps one use of a seed apart from the others.
type stream uint64

const (
	seeding stream = iota
	calibrating
	warming
	measuring
)

// dice make the seeded choices of content and of requests.
type dice struct {
	*rand.Rand
	site *site
}

func (s *site) dice(seed uint64, use stream) *dice {
	return &dice{rand.New(rand.NewPCG(seed, uint64(use))), s}
}

func pick[T any](d *dice, from []T) T { return from[d.IntN(len(from))] }

// upTo returns 1 to n, all alike.
func (d *dice) upTo(n int) int { return 1 + d.IntN(n) }

// popular returns 1 to n, by about Zipf's law.
func (d *dice) popular(n int) int { return min(int(math.Pow(float64(n+1), d.Float64())), n) }

// recent returns 1 to n, where the last are the most popular.
func (d *dice) recent(n int) int { return n + 1 - d.popular(n) }

func (d *dice) word() string { return pick(d, d.site.text.words) }

func (d *dice) title() string {
	words := strings.Fields(pick(d, d.site.text.sentences))
	return strings.Trim(strings.Join(words[:min(len(words), 8)], " "), ".,")
}

func (d *dice) paragraph() string {
	sentences := make([]string, d.upTo(5))
	for i := range sentences {
		sentences[i] = pick(d, d.site.text.sentences)
	}
	return strings.Join(sentences, " ")
}

// prose returns from least to most paragraphs.
func (d *dice) prose(least, most int) string {
	paragraphs := make([]string, least+d.IntN(most-least+1))
	for i := range paragraphs {
		paragraphs[i] = d.paragraph()
	}
	return strings.Join(paragraphs, "\n\n")
}

// comment returns text that has not been posted before, since WordPress refuses a repeat.
func (d *dice) comment() string {
	d.site.serial++
	return fmt.Sprintf("%s (%d)", d.paragraph(), d.site.serial)
}

// A thread is an issue or a post, as the seeding scripts read it.
type thread struct {
	Title, Body string
	Comments    []string
}

// threads returns n threads. Most have a few comments, and some have up to most.
func (d *dice) threads(n, paragraphs, most int) []thread {
	all := make([]thread, n)
	for i := range all {
		all[i] = thread{d.title(), d.prose((paragraphs+2)/3, paragraphs), make([]string, d.popular(most+1)-1)}
		for j := range all[i].Comments {
			all[i].Comments[j] = d.prose(1, 2)
		}
	}
	return all
}
