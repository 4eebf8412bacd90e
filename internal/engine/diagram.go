package engine

import (
	"fmt"
	"html"
	"strings"
	"unicode"
)

// Mermaid implements stage.Runtime.Mermaid.
func (rt *Runtime) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart LR\n")
	stages, edges := rt.graph()
	for _, s := range stages {
		fmt.Fprintf(&b, "  s%d[\"%s<br>%s\"]\n", s.id, mermaidText(s.name), s.describe())
	}
	for _, e := range edges {
		if e.use == 0 {
			fmt.Fprintf(&b, "  s%d --> s%d\n", e.from, e.to)
		} else {
			fmt.Fprintf(&b, "  s%d -.->|%v| s%d\n", e.from, e.use, e.to)
		}
	}
	return b.String()
}

// DOT implements stage.Runtime.DOT.
func (rt *Runtime) DOT() string {
	var b strings.Builder
	b.WriteString("digraph stages {\n  rankdir=LR;\n  node [shape=box];\n")
	stages, edges := rt.graph()
	for _, s := range stages {
		fmt.Fprintf(&b, "  s%d [label=<%s<br/>%s>];\n", s.id, dotText(s.name), s.describe())
	}
	for _, e := range edges {
		if e.use == 0 {
			fmt.Fprintf(&b, "  s%d -> s%d;\n", e.from, e.to)
		} else {
			fmt.Fprintf(&b, "  s%d -> s%d [style=dotted, label=\"%v\"];\n", e.from, e.to, e.use)
		}
	}
	b.WriteString("}\n")
	return b.String()
}

func (s *stage) describe() string {
	if s.kind == partitioned {
		return fmt.Sprintf("%d partitions", len(s.lanes))
	}
	return s.kind.String()
}

// mermaidText writes all but letters, digits and spaces as Mermaid's entity codes.
func mermaidText(name string) string {
	var b strings.Builder
	for _, r := range name {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == ' ' {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}

// dotText also doubles backslashes, which Graphviz expands even in an HTML
// label, and replaces the characters that its XML parser refuses.
func dotText(name string) string {
	printable := strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, name)
	return strings.ReplaceAll(html.EscapeString(printable), `\`, `\\`)
}
