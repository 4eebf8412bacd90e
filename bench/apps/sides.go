package main

import (
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

var sideNames = []string{"nothing", "haproxy", "waggle", "targets"}

func parseSide(s string) (string, error) {
	if !slices.Contains(sideNames, s) {
		return "", fmt.Errorf("%q is none of %s", s, strings.Join(sideNames, ", "))
	}
	return s, nil
}

func sideNeeds(sides []string) []need {
	if slices.Contains(sides, "haproxy") {
		return []need{{"haproxy", "haproxy"}}
	}
	return nil
}

// A side is what stands in front of the application. It is started afresh for each run.
type side struct {
	name   string
	learns bool
	// command prepares a proxy at addr, whose files' paths begin with prefix. It is nil for no proxy.
	command func(ctx context.Context, addr, prefix string) (*exec.Cmd, error)
}

// A build is a waggle program.
type build struct{ label, path string }

func parseBuild(s string) (build, error) {
	label, path, labelled := strings.Cut(s, "=")
	if !labelled {
		label, path = filepath.Base(s), s
	}
	path, err := exec.LookPath(path)
	return build{label, path}, err
}

// builds returns the programs that were named, or else builds the checkout's if a side needs it.
func (l *lab) builds(ctx context.Context, o options) ([]build, error) {
	labels := map[string]bool{}
	for _, b := range o.builds {
		if labels[b.label] {
			return nil, fmt.Errorf("two builds are labelled %q: use --waggle label=path", b.label)
		}
		labels[b.label] = true
	}
	if o.builds != nil || !slices.Contains(o.sides, "waggle") && !slices.Contains(o.sides, "targets") {
		return o.builds, nil
	}
	log.Println("building waggle")
	path := filepath.Join(l.dir, "waggle")
	if err := finish(exec.CommandContext(ctx, "go", "build", "-C", "../cmd/waggle", "-o", path, ".")); err != nil {
		return nil, fmt.Errorf("building waggle (run this in bench/): %w", err)
	}
	return []build{{"waggle", path}}, nil
}

func (b *bench) chosenSides(s setting) []side {
	var sides []side
	for _, name := range b.sides {
		switch name {
		case "nothing":
			sides = append(sides, side{name: name})
		case "haproxy":
			sides = append(sides, b.haproxy(s))
		default:
			for _, program := range b.builds {
				sides = append(sides, b.waggle(program, name == "targets"))
			}
		}
	}
	return sides
}

func (b *bench) waggle(program build, targets bool) side {
	name := program.label + ", no settings"
	if targets {
		name = program.label + ", targets"
	}
	return side{name, true, func(ctx context.Context, addr, prefix string) (*exec.Cmd, error) {
		c := exec.CommandContext(ctx, program.path, "proxy", "--to", "http://"+b.site.addr, "--listen", addr, "--access-log", prefix+".access.jsonl")
		if !targets {
			return c, nil
		}
		c.Args = append(c.Args, "--config", prefix+".yaml")
		return c, os.WriteFile(prefix+".yaml", []byte(rules(b.app.kinds, b.calibration)), 0o644)
	}}
}

// rules gives each kind its target.
func rules(kinds []kind, c calibration) string {
	routes := map[string][]string{}
	for _, k := range kinds {
		target := c.target(k.name)
		if k.query == "" {
			routes[k.route] = append(routes[k.route], fmt.Sprintf("{target: %v}", target))
		} else { // the first that applies wins
			routes[k.route] = slices.Insert(routes[k.route], 0, fmt.Sprintf("{query: {%s: }, target: %v}", k.query, target))
		}
	}
	var text strings.Builder
	text.WriteString("routes:\n")
	for _, route := range slices.Sorted(maps.Keys(routes)) {
		fmt.Fprintf(&text, "  %q: [%s]\n", route, strings.Join(routes[route], ", "))
	}
	return text.String()
}
