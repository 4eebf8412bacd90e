package proxy

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/net/http/httpguts"

	"github.com/waggle/waggle/internal/httpwork"
)

// The shape of a route's conditions in the file of rules.
type (
	queryRule  httpwork.Conditions
	headerRule httpwork.Conditions
	fieldName  string
	wanted     []string // nil if the name stands alone
)

func (q *queryRule) UnmarshalYAML(n *yaml.Node) error {
	const form = "parameters with their values, as in {action: history}"
	conditions, err := decodeConditions(n, "query", form)
	for _, c := range conditions {
		if c.Name == "" || c.Values == nil && strings.ContainsAny(c.Name, "=:") {
			return badText(n.Line, "query", c.Name, form)
		}
	}
	*q = queryRule(conditions)
	return err
}

func (h *headerRule) UnmarshalYAML(n *yaml.Node) error {
	const form = "headers with their values, as in {X-Client: mobile}"
	conditions, err := decodeConditions(n, "headers", form)
	for _, c := range conditions {
		switch name := http.CanonicalHeaderKey(c.Name); {
		case !httpguts.ValidHeaderFieldName(name):
			return badText(n.Line, "headers", c.Name, form)
		case name == "Host":
			return badText(n.Line, "headers", c.Name, "the host in the pattern, as in example.com/search")
		case slices.ContainsFunc(*h, func(earlier httpwork.Condition) bool { return earlier.Name == name }):
			return badText(n.Line, "headers", c.Name, "each header once, with a list for several values")
		default:
			*h = append(*h, httpwork.Condition{Header: true, Name: name, Values: c.Values})
		}
	}
	return err
}

func decodeConditions(n *yaml.Node, what, form string) (conditions httpwork.Conditions, _ error) {
	if n.Kind != yaml.MappingNode {
		return nil, badValue(n, what, form)
	}
	if err := checkTyping(n, what); err != nil {
		return nil, err
	}
	var fields map[fieldName]wanted
	if err := n.Decode(&fields); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		conditions = append(conditions, httpwork.Condition{Name: string(name), Values: fields[name]})
	}
	return conditions, nil
}

var percentEscape = regexp.MustCompile(`%[0-9A-Fa-f]{2}`)

// checkTyping refuses what is valid YAML, but would most likely make a condition that never holds.
func checkTyping(n *yaml.Node, what string) error {
	const orQuotes = ", or quotes if it is meant as written"
	switch {
	case n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
	case strings.ContainsFunc(n.Value, func(r rune) bool { return r > unicode.MaxASCII && unicode.IsSpace(r) }):
		return badValue(n, what, "a plain space in place of the no-break or wide one"+orQuotes)
	case what == "query" && percentEscape.MatchString(n.Value):
		return badValue(n, what, "the text with its % escapes undone"+orQuotes)
	}
	for i, child := range n.Content {
		// In {action: edit, history}, the empty value of history begins where that name ends.
		if n.Kind == yaml.MappingNode && i%2 == 1 && i > 1 && child.Value == "" && child.Kind == yaml.ScalarNode {
			if name := n.Content[i-1]; child.Line == name.Line && child.Column == name.Column+utf8.RuneCountInString(name.Value) {
				return badValue(name, what, "brackets around a list of values, or a colon and a space after a name")
			}
		}
		if err := checkTyping(child, what); err != nil {
			return err
		}
	}
	return nil
}

func (w *wanted) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*w = wanted{n.Value}
	} else if n.Decode((*[]string)(w)) != nil || len(*w) == 0 || len(*w) != len(n.Content) {
		return badValue(n, "value", "one value, a list such as [edit, history], or nothing for any value")
	}
	return nil
}

// describe writes one condition to a line.
func describe(conditions httpwork.Conditions) string {
	var lines []string
	for _, c := range conditions {
		kind, values := "query", "is present"
		if c.Header {
			kind = "header"
		}
		if c.Values != nil {
			values = fmt.Sprintf("in %q", c.Values)
		}
		lines = append(lines, kind+" "+c.Name+" "+values)
	}
	return strings.Join(lines, "\n")
}
