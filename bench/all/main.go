// Command all takes the figures of docs/benchmarks.md, one part after another,
// and prints them as Markdown. Let nothing else run meanwhile.
//
//	go run -C bench ./all                # every part
//	go run -C bench ./all core serve     # some parts
//	go run -C bench ./all -list          # the parts, and what each runs
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
)

func main() {
	list := flag.Bool("list", false, "print what each part runs, and run nothing")
	flag.Parse()
	if err := run(context.Background(), os.Stdout, flag.Args(), *list); err != nil {
		fmt.Fprintln(os.Stderr, "all:", err)
		os.Exit(1)
	}
}

// run goes on past a part that fails, as most fail only for want of a peer's program.
func run(ctx context.Context, out io.Writer, names []string, list bool) (failures error) {
	chosen, err := choose(names)
	if err != nil {
		return err
	}
	for _, p := range chosen {
		fmt.Fprintf(out, "## %s\n\n", p.name)
		for _, s := range p.steps {
			fmt.Fprintf(out, "`%s`\n\n", s)
			if list {
				continue
			}
			text, err := s.take(ctx)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("%s: %w", s, err))
			}
			fmt.Fprintf(out, "%s\n\n", strings.TrimSpace(text))
		}
	}
	return failures
}

func choose(names []string) ([]part, error) {
	if len(names) == 0 {
		return parts, nil
	}
	var known []string
	for _, p := range parts {
		known = append(known, p.name)
	}
	var chosen []part
	for _, name := range names {
		i := slices.Index(known, name)
		if i < 0 {
			return nil, fmt.Errorf("there is no part %q, only %s", name, strings.Join(known, ", "))
		}
		chosen = append(chosen, parts[i])
	}
	return chosen, nil
}

// A step is arguments for the go command, and how to make Markdown of what that prints.
type step struct {
	args   []string
	format func(string) (string, error) // nil if it is Markdown already
}

func (s step) String() string {
	words := []string{"go"}
	for _, arg := range s.args {
		if strings.ContainsAny(arg, "|^$ ") {
			arg = "'" + arg + "'"
		}
		words = append(words, arg)
	}
	return strings.Join(words, " ")
}

func (s step) take(ctx context.Context) (string, error) {
	cmd := exec.CommandContext(ctx, "go", s.args...)
	cmd.Dir, cmd.Stderr = "..", os.Stderr
	out, err := cmd.Output()
	if err != nil || s.format == nil {
		return string(out), err
	}
	return s.format(string(out))
}
