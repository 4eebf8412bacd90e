package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// beWaggle makes the test binary the command itself, as the demo needs of its own executable.
const beWaggle = "WAGGLE_TEST_BE_THE_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(beWaggle) != "" {
		main()
		return
	}
	m.Run()
}

func waggleProcess(t *testing.T, line string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], strings.Fields(line)...)
	cmd.Env = append(os.Environ(), beWaggle+"=1", "GORACE=atexit_sleep_ms=0")
	return cmd
}

// execute runs the command in this process.
func execute(t *testing.T, args ...string) (string, error) {
	var out bytes.Buffer
	root := newRootCommand()
	root.SetArgs(args)
	root.SetIn(strings.NewReader(""))
	root.SetOut(&out)
	root.SetErr(t.Output())
	err := root.ExecuteContext(t.Context())
	return out.String(), err
}

func TestExitStatus(t *testing.T) {
	for _, c := range []struct {
		line   string
		status int
		want   string // a pattern for standard output on success, and otherwise for standard error
	}{
		{"", 0, "Available Commands"},
		{"sim", 0, "replay"},
		{"help sim bees", 0, "--load"},
		{"--version", 0, `^waggle version (v\S+|\(devel\)) go\S+ \w+/\w+\n$`},
		{"completion bash", 0, "__start_waggle"},
		{"completion powershell", 0, "Register-ArgumentCompleter"},
		{"sim replay nowhere.log", 1, `^waggle: open nowhere.log: .*\n$`},
		{"serve nowhere --listen 0", 1, "cannot serve"},
		{"proxy --check --config nowhere.yaml", 1, "nowhere.yaml"},
		{"dmo", 2, `^waggle: unknown command .*\nRun 'waggle --help' for usage.\n$`},
		{"help nothing", 2, "unknown command"},
		{"completion elvish", 2, "bash, fish, powershell, zsh"},
		{"demo --duration 1h", 2, "waggle demo --help"},
		{"sim asets --runs 0", 2, "runs must be"},
		{"sim bees --load 0", 2, "load must be"},
		{"sim suite --only nonesuch", 2, "name of a row"},
		{"sim replay --stamp begin", 2, "start or end"},
		{"sim replay --cores four", 2, "waggle sim replay --help"},
		{"proxy --listen 0", 2, "needs an upstream"},
		{"proxy --listen 0 --to ftp://127.0.0.1", 2, "want http://"},
		{"serve", 2, "needs one directory"},
		{"serve . --listen 0 --cache-size 64", 2, "too small"},
	} {
		var out, complaints bytes.Buffer
		cmd := waggleProcess(t, c.line)
		cmd.Stdout, cmd.Stderr = &out, &complaints
		err := cmd.Run()
		said, silent := &out, &complaints
		if c.status != 0 {
			said, silent = silent, said
		}
		if cmd.ProcessState.ExitCode() != c.status || silent.Len() > 0 || !regexp.MustCompile(c.want).Match(said.Bytes()) {
			t.Errorf("waggle %s: %v, output %.200q, errors %q; want status %d and %s", c.line, err, &out, &complaints, c.status, c.want)
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for line, want := range map[string]string{
		"dmo":                              `unknown command "dmo"; did you mean demo?`,
		"version":                          `unknown command "version"; did you mean --version?`,
		"-version":                         "unknown flag -version; did you mean --version?",
		"replay":                           `unknown command "replay"; the commands are completion, demo, proxy, serve, sim`,
		"sim replya a.log --cores 2":       `unknown command "replya"; did you mean replay?`,
		"sim replay --core 2":              "unknown flag --core; did you mean --cores?",
		"sim replay -cores=2":              "unknown flag -cores; did you mean --cores?",
		"sim replay --zzz":                 "unknown flag --zzz",
		"sim replay --cores":               "flag needs an argument: --cores",
		"sim replay --workers four":        `--workers "four": want a whole number, in digits alone`,
		"sim replay --target 100":          `--target "100": want a time above zero, such as 250ms or 2s`,
		"sim asets --alpha 0,5":            `--alpha "0,5": want a number, such as 0.5`,
		"sim asets --utilization 50%":      `--utilization "50%": want numbers with commas between them, such as 0.5,2`,
		"sim suite --capacity 2-8":         `--capacity "2-8": want whole numbers with commas between them, such as 2,8`,
		"demo -help":                       "unknown flag -help; did you mean --help?",
		"demo serve":                       `demo takes only flags, not "serve"; did you mean --serve?`,
		"demo —json":                       `demo takes only flags, not "—json"; did you mean --json?`,
		"demo --duration 10":               `--duration "10": want a time with its unit, such as 250ms, 30s, 5m or 1h`,
		"demo --json=yes":                  `--json "yes": want true or false, or the flag alone`,
		"demo --seed -1":                   `--seed "-1": want a whole number from 0 up, in digits alone`,
		"demo --seed 99999999999999999999": `--seed "99999999999999999999": the number is too large`,
		"serve . --listen localhost":       `--listen "localhost": want PORT or HOST:PORT, with a port up to 65535`,
	} {
		if _, err := execute(t, strings.Fields(line)...); fmt.Sprint(err) != want {
			t.Errorf("waggle %s\n got %v\nwant %s", line, err, want)
		}
	}
}

func TestCompletion(t *testing.T) {
	offer := func(words string, directive cobra.ShellCompDirective) string {
		return strings.TrimSpace(fmt.Sprintf("%s :%d", words, directive))
	}
	const only = cobra.ShellCompDirectiveNoFileComp
	for line, want := range map[string]string{
		"sim re":                     offer("replay", only),
		"demo --ste":                 offer("--steady", only),
		"demo --seed ":               offer("", only),
		"sim bees --format ":         offer("table csv json", only),
		"sim replay --stamp ":        offer("start end", only),
		"sim replay --unit ":         offer("s ms us ns", only),
		"sim replay --date-order ":   offer("dmy mdy", only),
		"sim replay --decimal-mark ": offer("point comma", only),
		"proxy --log-level ":         offer("info warn error", only),
		"sim replay ":                offer("", cobra.ShellCompDirectiveDefault),
		"proxy --config ":            offer("", cobra.ShellCompDirectiveDefault),
		"sim asets --report ":        offer("html", cobra.ShellCompDirectiveFilterFileExt),
		"sim asets --plots ":         offer("", cobra.ShellCompDirectiveFilterDirs),
		"serve ":                     offer("", cobra.ShellCompDirectiveFilterDirs),
	} {
		out, err := execute(t, strings.Split(cobra.ShellCompNoDescRequestCmd+" "+line, " ")...)
		if got := strings.Join(strings.Fields(out), " "); err != nil || got != want {
			t.Errorf("%q completes to %q, %v; want %q", line, got, err, want)
		}
	}
}
