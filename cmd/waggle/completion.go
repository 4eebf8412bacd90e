package main

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletion adds the completion command. Each flag completes to what its
// help calls its value: one|of|these, a file, a FILE.ext or a DIR.
func addCompletion(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	root.InitDefaultCompletionCmd()
	visit(root, func(cmd *cobra.Command) {
		if cmd.Name() == "completion" {
			cmd.Example = `  source <(waggle completion bash)
  waggle completion zsh > "${fpath[1]}/_waggle"
  waggle completion fish > ~/.config/fish/completions/waggle.fish`
		}
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if complete := completeValue(flag); complete != nil {
				cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag.Name, complete))
			}
		})
	})
}

var (
	completeFile = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault)
	completeDir  = cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)
)

func completeValue(flag *pflag.Flag) cobra.CompletionFunc {
	switch value, _ := pflag.UnquoteUsage(flag); {
	case strings.Contains(value, "|"):
		isPlaceholder := func(word string) bool { return word == strings.ToUpper(word) }
		return cobra.FixedCompletions(slices.DeleteFunc(strings.Split(value, "|"), isPlaceholder), cobra.ShellCompDirectiveNoFileComp)
	case strings.HasPrefix(value, "FILE."):
		return cobra.FixedCompletions([]string{filepath.Ext(value)[1:]}, cobra.ShellCompDirectiveFilterFileExt)
	case value == "file":
		return completeFile
	case value == "DIR":
		return completeDir
	}
	return nil
}
