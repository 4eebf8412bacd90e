package router

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/waggle/waggle/internal/httpwork"
)

// A Syntax returns a pattern that a user wrote as the router reports it, or says why it never would.
type Syntax func(pattern string) (string, error)

// Colons is the Syntax of Gin and Echo.
func Colons(pattern string) (string, error) {
	if strings.Contains(pattern, "/{") || httpwork.HasForeignWildcard(pattern) {
		return "", errors.New("write a parameter as the router does, as in /users/:id")
	}
	return pattern, nil
}

// targets are found by the router's pattern and not by the path, so they apply to just what the router matches.
type targets map[key]time.Duration

type key struct {
	method  string // empty for any
	pattern string
	subtree bool // it stands for the pattern and all below it
}

var keyForm = regexp.MustCompile(`^(?:([A-Z-]+)\s+)?(/\S*)$`)

func newTargets(pkg string, syntax Syntax, given map[string]time.Duration) (targets, error) {
	t := targets{}
	var faults []error
	for _, text := range slices.Sorted(maps.Keys(given)) {
		if err := t.add(syntax, text, given[text]); err != nil {
			faults = append(faults, fmt.Errorf("%s: Config.Targets[%q]: %w", pkg, text, err))
		}
	}
	return t, errors.Join(faults...)
}

func (t targets) add(syntax Syntax, text string, within time.Duration) error {
	parts := keyForm.FindStringSubmatch(text)
	if parts == nil {
		return errors.New("want a route that begins with a slash, after any method in capitals")
	}
	pattern, err := syntax(parts[2])
	if err != nil {
		return err
	}
	k := key{method: parts[1]}
	k.pattern, k.subtree = strings.CutSuffix(pattern, "/*")
	switch {
	case within <= 0:
		return fmt.Errorf("%v is not positive", within)
	case t[k] != 0:
		return errors.New("another key names the same route")
	}
	t[k] = within
	return nil
}

// find returns the target of the pattern itself, or else of the smallest subtree that holds it.
func (t targets) find(method, pattern string) httpwork.Route {
	if len(t) == 0 {
		return httpwork.Route{}
	}
	if within := t.get(method, pattern, false); within != 0 {
		return httpwork.Route{Pattern: pattern, Within: within}
	}
	for end := len(pattern); end >= 0; end = strings.LastIndexByte(pattern[:end], '/') {
		if within := t.get(method, pattern[:end], true); within != 0 {
			return httpwork.Route{Within: within}
		}
	}
	return httpwork.Route{}
}

func (t targets) get(method, pattern string, subtree bool) time.Duration {
	return cmp.Or(t[key{method, pattern, subtree}], t[key{"", pattern, subtree}])
}
