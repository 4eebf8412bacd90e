package report

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/internal/pathclass"
	"github.com/waggle/waggle/sim"
	"github.com/waggle/waggle/sim/replay"
)

// adviceSection says what to run, in the proxy's flags and rules. A log that is not of HTTP gets a gate's Config.
func adviceSection(r *replay.Result) section {
	s := section{heading: "What to do next"}
	effect, _ := forecast.EffectOn(r.With.Tally, r.ByHand.Tally)
	overall, _ := forecast.EffectOn(r.Without.Tally, r.ByHand.Tally)
	byHand := r.Hand != nil && effect == forecast.Gains && overall == forecast.Gains && !slices.Contains(r.Reasons, forecast.NothingLate)
	if r.Verdict != forecast.Helps && !byHand {
		return section{}
	}
	if byHand {
		s.text = append(s.text, fmt.Sprintf("Told the back end's size, Waggle would do better: %s of requests would be late, with a mean latency of %s.",
			percent(r.ByHand.LateShare()), seconds(r.ByHand.MeanResponse().Seconds())))
	}
	if !slices.ContainsFunc(r.Classes, func(c forecast.Class) bool { return pattern(c.Name) != "" }) {
		settings := "Shadow: true"
		if byHand {
			settings += ", " + setting(r.Hand, "Level: %d", ", Limit: %d")
		}
		s.text = append(s.text, "Try a gate in shadow mode, which holds back nothing but what passes a limit, and makes this forecast from live traffic:")
		s.code = "waggle.Config{" + settings + "}"
		return s
	}
	s.text = append(s.text, "Try the proxy in shadow mode, which holds back nothing but what passes a limit, and makes this forecast from live traffic. Leave out --shadow to turn it on.")
	s.code = "waggle proxy --to URL --shadow --admin 9090"
	if byHand {
		s.code += " " + handFlags(r.Hand)
	}
	if rules := targetRules(r); rules != "" {
		s.code += " --config waggle.yaml\n\n# waggle.yaml, with the targets that you gave\nroutes:" + rules
	}
	return s
}

func handFlags(g *sim.Gate) string { return setting(g, "--level %d", " --limit %d") }

func setting(g *sim.Gate, level, limit string) string {
	if g.Limit == 0 {
		return fmt.Sprintf(level, g.Level)
	}
	return fmt.Sprintf(level+limit, g.Level, g.Limit)
}

// targetRules returns a line of the proxy's rules for each target that was given.
func targetRules(r *replay.Result) string {
	var lines strings.Builder
	written := map[string]bool{"": true}
	for _, i := range classOrder(r) { // where classes share a pattern, the busiest has it
		class := r.Classes[i].Name
		target, given := r.Config.Targets[class]
		if route := pattern(class); given && !written[route] {
			written[route] = true
			fmt.Fprintf(&lines, "\n  %q: {target: %v}", route, target)
		}
	}
	if r.Config.Target > 0 {
		fmt.Fprintf(&lines, "\n  /: {target: %v}", r.Config.Target)
	}
	return lines.String()
}

var (
	httpClass = regexp.MustCompile(`^([A-Z]+ )?/[!-~]*$`)
	wildcard  = regexp.MustCompile(`^\{(\$|\w+(\.\.\.)?)\}$`)
)

// pattern returns the ServeMux pattern for a class of paths, or nothing for any other class.
func pattern(class string) string {
	if !httpClass.MatchString(class) || strings.HasPrefix(class, "OTHER ") {
		return ""
	}
	segments := strings.Split(class, "/")
	for i, segment := range segments[1:] {
		if segment == pathclass.Masked || strings.ContainsAny(segment, "{}*") && !wildcard.MatchString(segment) { // a pattern may use a name only once
			segments[i+1] = fmt.Sprintf("{p%d}", i+1)
		}
	}
	segments[len(segments)-1] = cmp.Or(segments[len(segments)-1], "{$}")
	return strings.Join(segments, "/")
}
