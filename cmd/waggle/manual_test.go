package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waggle/waggle/internal/manual"
)

var (
	// invocation finds the arguments of waggle in a shell script, up to a comment or an operator.
	invocation = regexp.MustCompile(`(?m)(?:^ *|\| |\(|go run \./cmd/)waggle ((?:'[^']*'|[^#|&>)\n'])*)`)
	shellWord  = regexp.MustCompile(`'[^']*'|\S+`)
)

// checkScript returns how many times a script runs waggle, and what waggle
// would say of those command lines before it began its work.
func checkScript(t *testing.T, script string) (runs int, faults error) {
	for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", ""), -1) {
		args := shellWord.FindAllString(match[1], -1)
		for i := range args {
			args[i] = strings.Trim(args[i], "'")
		}
		root := newRootCommand()
		visit(root, func(cmd *cobra.Command) { cmd.RunE = func(*cobra.Command, []string) error { return nil } })
		root.SetArgs(args)
		root.SetIn(strings.NewReader(""))
		root.SetOut(t.Output())
		if runs++; len(args) > 0 {
			if err := root.Execute(); err != nil {
				faults = errors.Join(faults, fmt.Errorf("waggle %s: %w", match[1], err))
			}
		}
	}
	return runs, faults
}

func TestEveryCommandHasExamplesThatWork(t *testing.T) {
	visit(newRootCommand(), func(cmd *cobra.Command) {
		if cmd.Hidden || cmd.HasParent() && cmd.Parent().Name() == "completion" { // each shell's help is its instructions
			return
		}
		if runs, err := checkScript(t, cmd.Example); runs == 0 || err != nil {
			t.Errorf("%s has %d examples: %v", cmd.CommandPath(), runs, err)
		}
	})
	if _, err := checkScript(t, "cat a | waggle sim replay \\\n --cores 0 # comment"); err == nil {
		t.Error("a bad example passes")
	}
}

func TestTheManualsCommandsAndRulesWork(t *testing.T) {
	commands, rules := 0, 0
	for _, page := range manual.Pages(t) {
		for _, block := range page.Blocks {
			var err error
			switch {
			case block.Language == "sh":
				var runs int
				runs, err = checkScript(t, block.Code)
				commands += runs
			case block.Language == "yaml" && filepath.Base(page.Path) == "proxy.md":
				path := filepath.Join(t.TempDir(), "waggle.yaml")
				if err = os.WriteFile(path, []byte(block.Code), 0o600); err == nil {
					_, err = execute(t, "proxy", "--check", "--config", path)
				}
				rules++
			}
			if err != nil {
				t.Errorf("%s:%d: %v", page.Path, block.Line, err)
			}
		}
	}
	if commands == 0 || rules == 0 {
		t.Errorf("found %d commands and %d files of rules", commands, rules)
	}
}

func TestEveryFlagIsInTheManual(t *testing.T) {
	var documented []string
	for _, page := range manual.Pages(t) {
		documented = append(documented, regexp.MustCompile(`--[a-z-]+`).FindAllString(page.Text, -1)...)
	}
	visit(newRootCommand(), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !slices.Contains(documented, "--"+flag.Name) {
				t.Errorf("the manual never mentions %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
	})
}
