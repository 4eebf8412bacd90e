package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/waggle/waggle/internal/load"
)

// A setting is what there is to tune in HAProxy.
type setting struct {
	Maxconn int
	// Offsets orders the queue by arrival plus target, in place of a class for each kind, shortest first.
	Offsets bool
	// Close uses a new connection for each request, since Puma ties a kept one to one worker.
	Close bool
	Tuned bool
}

func (s setting) String() string {
	name := fmt.Sprintf("HAProxy, maxconn %d, classes", s.Maxconn)
	if s.Offsets {
		name = fmt.Sprintf("HAProxy, maxconn %d, offsets", s.Maxconn)
	}
	if s.Close {
		name += ", close"
	}
	return name
}

func settingFile(cache string) string { return filepath.Join(cache, "haproxy.json") }

// savedSetting returns the best setting that a search has found, or a first guess.
func savedSetting(cache string, maxconn int) (setting, error) {
	s := setting{Maxconn: 2 * runtime.NumCPU()}
	if err := readJSON(settingFile(cache), &s); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if maxconn > 0 && maxconn != s.Maxconn {
		s.Maxconn, s.Tuned = maxconn, false
	}
	return s, nil
}

func (b *bench) haproxy(s setting) side {
	name := s.String()
	if !s.Tuned && !b.tune {
		name += " (not tuned)"
	}
	return side{name: name, command: func(ctx context.Context, addr, prefix string) (*exec.Cmd, error) {
		config := s.config(b.app.kinds, b.calibration, addr, b.site.addr)
		return exec.CommandContext(ctx, find("haproxy"), "-db", "-f", prefix+".cfg"), os.WriteFile(prefix+".cfg", []byte(config), 0o644)
	}}
}

func (s setting) config(kinds []kind, c calibration, addr, upstream string) string {
	shortest := slices.SortedStableFunc(slices.Values(kinds), func(a, b kind) int { return cmp.Compare(c.Unloaded[a.name], c.Unloaded[b.name]) })
	var priorities, files strings.Builder
	for _, k := range generalFirst(kinds) {
		method, path := k.pattern()
		condition := fmt.Sprintf("if { method %s } { path_reg '%s' }", method, path)
		if k.query != "" {
			condition += fmt.Sprintf(" { url_param(%s) -m found }", k.query)
		}
		switch {
		case k.static:
			fmt.Fprintf(&files, "\tuse_backend files %s\n", condition)
		case s.Offsets:
			fmt.Fprintf(&priorities, "\thttp-request set-priority-offset int(%d) %s\n", c.target(k.name).Milliseconds(), condition)
		default:
			class := slices.IndexFunc(shortest, func(other kind) bool { return other.name == k.name })
			fmt.Fprintf(&priorities, "\thttp-request set-priority-class int(%d) %s\n", class, condition)
		}
	}
	connections := "http-reuse always"
	if s.Close {
		connections = "option http-server-close"
	}
	return fmt.Sprintf(`global
	maxconn 8000
defaults
	mode http
	timeout connect 10s
	timeout client 2m
	timeout server 2m
	timeout queue 2m
	option forwardfor
	%s
frontend site
	bind %s
%s%s	default_backend app
backend app
	server app %[5]s maxconn %d
backend files
	server app %[5]s
`, connections, addr, &priorities, &files, upstream, s.Maxconn)
}

// generalFirst orders kinds for HAProxy, where the last rule that matches wins.
func generalFirst(kinds []kind) []kind {
	wildcards := func(k kind) int { return strings.Count(strings.TrimSuffix(k.route, "{$}"), "{") }
	return slices.SortedStableFunc(slices.Values(kinds), func(a, b kind) int {
		return cmp.Or(cmp.Compare(wildcards(b), wildcards(a)), cmp.Compare(a.query, b.query))
	})
}

// pattern returns the kind's route as a method and a regular expression.
func (k kind) pattern() (method, path string) {
	method, path, _ = strings.Cut(k.route, " ")
	segments := strings.Split(path, "/")
	for i, s := range segments {
		switch {
		case s == "{$}":
			segments[i] = ""
		case strings.HasSuffix(s, "...}"):
			segments[i] = ".*"
		case strings.HasPrefix(s, "{"):
			segments[i] = "[^/]+"
		default:
			segments[i] = regexp.QuoteMeta(s)
		}
	}
	return method, "^" + strings.Join(segments, "/") + "$"
}

// search tries each order and kind of connection, then each maxconn with the best of those.
func (b *bench) search(ctx context.Context, start setting) error {
	var settings []setting
	for _, offsets := range []bool{false, true} {
		for _, closing := range []bool{false, true} {
			settings = append(settings, setting{Maxconn: start.Maxconn, Offsets: offsets, Close: closing})
		}
	}
	best, err := b.best(ctx, settings)
	if err != nil {
		return err
	}
	settings = nil
	for _, halves := range []int{2, 3, 4, 6, 8, 12, 20} {
		best.Maxconn = halves * runtime.NumCPU() / 2
		settings = append(settings, best)
	}
	if best, err = b.best(ctx, slices.Compact(settings)); err != nil {
		return err
	}
	best.Tuned = true
	log.Println("keeping the best in", settingFile(b.cache))
	return writeJSON(settingFile(b.cache), best)
}

// best returns the setting that leaves the fewest requests late, over all loads and seeds.
func (b *bench) best(ctx context.Context, settings []setting) (setting, error) {
	var sides []side
	for _, s := range settings {
		sides = append(sides, b.haproxy(s))
	}
	results, err := b.compare(ctx, sides)
	if printResults(os.Stdout, results, b.kinds); err != nil {
		return setting{}, err
	}
	scores := map[setting]load.Summary{}
	for _, s := range settings {
		scores[s] = pool(results, func(r result) bool { return r.side == s.String() }).summary().Summary
	}
	byTardiness := func(x, y setting) int { return cmp.Compare(scores[x].MeanTardiness, scores[y].MeanTardiness) }
	best := slices.MinFunc(settings, func(x, y setting) int {
		return cmp.Or(cmp.Compare(scores[x].LateShare, scores[y].LateShare), byTardiness(x, y))
	})
	fmt.Printf("Fewest late: %v. Least tardiness: %v.\n\n", best, slices.MinFunc(settings, byTardiness))
	return best, nil
}
