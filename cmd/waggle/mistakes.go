package main

import (
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/waggle/waggle/internal/serving"
)

// explainMistakes has every mistyped command, argument or flag under root give
// an error that says what was wanted. Cobra answers some with help and success.
func explainMistakes(root *cobra.Command) {
	root.SetFlagErrorFunc(explainFlag)
	root.InitDefaultHelpCmd()
	visit(root, func(cmd *cobra.Command) {
		switch {
		case cmd.Name() == "help":
			cmd.Example = "  waggle help sim replay"
			cmd.Args = func(_ *cobra.Command, args []string) error {
				topic, rest, _ := root.Find(args)
				return noArgs(topic, rest)
			}
		case !cmd.Runnable():
			cmd.Args = noArgs
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		case cmd.Args == nil:
			cmd.Args = noArgs
		}
	})
}

func noArgs(cmd *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if !cmd.HasAvailableSubCommands() {
		return fmt.Errorf("%s takes only flags, not %q%s", cmd.Name(), args[0], suggestFlag(cmd, args[0]))
	}
	var names []string
	for _, sub := range cmd.Commands() {
		if sub.IsAvailableCommand() {
			names = append(names, sub.Name())
		}
	}
	if hint := suggest(args[0], "", names) + suggestFlag(cmd, args[0]); hint != "" {
		return fmt.Errorf("unknown command %q%s", args[0], hint)
	}
	return fmt.Errorf("unknown command %q; the commands are %s", args[0], strings.Join(names, ", "))
}

func explainFlag(cmd *cobra.Command, err error) error {
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s %q: %s", bad.GetFlag().Name, bad.GetValue(), explainValue(bad))
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	if args := cmd.Flags().Args(); len(args) > 0 && cmd.HasAvailableSubCommands() {
		return noArgs(cmd, args) // the flag is one of the command that was meant
	}
	dashes, name := "--", unknown.GetSpecifiedName()
	if letters := unknown.GetSpecifiedShortnames(); letters != "" {
		dashes = "-"
		name, _, _ = strings.Cut(letters, "=")
		// Go's own commands take -help and -version, whose first letters are flags here.
		for _, word := range []string{"help", "version"} {
			if name == word[1:] {
				name = word
			}
		}
	}
	return fmt.Errorf("unknown flag %s%s%s", dashes, name, suggestFlag(cmd, name))
}

// wanted describes the values of pflag's types, whose own errors are strconv's.
var wanted = map[string]string{
	"bool":         "true or false, or the flag alone",
	"int":          "a whole number, in digits alone",
	"uint64":       "a whole number from 0 up, in digits alone",
	"float64":      "a number, such as 0.5",
	"intSlice":     "whole numbers with commas between them, such as 2,8",
	"float64Slice": "numbers with commas between them, such as 0.5,2",
	"duration":     "a time with its unit, such as 250ms, 30s, 5m or 1h",
}

func explainValue(bad *pflag.InvalidValueError) string {
	if errors.Is(bad, strconv.ErrRange) {
		return "the number is too large"
	}
	if want, ok := wanted[bad.GetFlag().Value.Type()]; ok {
		return "want " + want
	}
	if value, _ := pflag.UnquoteUsage(bad.GetFlag()); strings.Contains(value, "|") {
		return "want one of " + strings.ReplaceAll(value, "|", ", ")
	}
	return bad.Unwrap().Error()
}

// checkAddress returns an error unless address is empty, or has the form of one to listen on.
func checkAddress(flag, address string) error {
	_, port, _ := net.SplitHostPort(serving.WithHost(address))
	if _, err := strconv.ParseUint(port, 10, 16); err != nil && address != "" {
		return fmt.Errorf("%s %q: want PORT or HOST:PORT, with a port up to 65535", flag, address)
	}
	return nil
}

func suggestFlag(cmd *cobra.Command, typed string) string {
	var names []string
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return suggest(strings.TrimLeft(typed, "-–—"), "--", names) // editors turn -- into a dash
}

// suggest ends a message with the names that are nearest to typed, if any is near.
func suggest(typed, prefix string, names []string) string {
	var holder cobra.Command // cobra measures only the names of commands
	for _, name := range names {
		holder.AddCommand(&cobra.Command{Use: name, Run: func(*cobra.Command, []string) {}})
	}
	for edits := 0; edits <= min(2, len(typed)/2) && typed != ""; edits++ {
		holder.SuggestionsMinimumDistance = edits
		if near := holder.SuggestionsFor(typed); len(near) > 0 {
			slices.Sort(near)
			return fmt.Sprintf("; did you mean %s%s?", prefix, strings.Join(near, " or "+prefix))
		}
	}
	return ""
}
