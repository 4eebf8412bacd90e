package proxy

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"

	"github.com/waggle/waggle/internal/work"
)

// PrintRules writes out how c's file is understood. It fails on warnings too.
func PrintRules(w io.Writer, c Config) error {
	s, err := readSettings(c)
	if err != nil {
		return err
	}
	if s.warnings != nil {
		return faultsIn(c.Rules, s.warnings)
	}
	if _, err := s.readCertificate(); err != nil {
		return err
	}
	t := table.NewWriter()
	t.AppendHeader(table.Row{"Route", "Target", "Weight", "Tenant", "Bypass", "Class", "When", "Limit", "Max wait"})
	for _, r := range s.listed {
		limits := cmp.Or(r.Limits, s.limits, new(work.Route))
		t.AppendRow(table.Row{
			r.Pattern, orWords(r.Within, "default"), cmp.Or(r.Weight, 1), r.Tenant, r.Bypass, r.Class, describe(r.When),
			orWords(s.quotas[limits.Quota], "none"), orWords(limits.MaxWait, "default"),
		})
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s\nTenant header: %s\n", t.Render(), cmp.Or(s.tenantHeader, "none"))
	set, _ := override(&c, s.given)
	for _, setting := range set {
		fmt.Fprintf(&text, "%s: %s\n", setting[0], cmp.Or(setting[1], "default"))
	}
	_, err = io.WriteString(w, text.String())
	return err
}

func orWords[T comparable](value T, ifZero string) string {
	if value == *new(T) {
		return ifZero
	}
	return fmt.Sprint(value)
}
