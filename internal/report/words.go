package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/waggle/waggle/sim"
)

// printable keeps a log's text from steering a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// figure writes x to so many significant digits, or more, and never with an exponent.
func figure(x float64, digits int) string {
	if x == 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', max(digits-1-int(math.Floor(math.Log10(math.Abs(x)))), 0), 64)
}

// exact writes a setting as it was typed.
func exact(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func plain(x float64) string { return figure(x, 3) }

func percent(share float64) string {
	switch p := 100 * share; {
	case p == 0:
		return "0%"
	case math.Abs(p) < 0.01:
		return "<0.01%"
	case math.Abs(p) < 10:
		return fmt.Sprintf("%.*f%%", 2-int(math.Min(math.Abs(p), 1)), p)
	default:
		return fmt.Sprintf("%.0f%%", p)
	}
}

func seconds(s float64) string {
	switch {
	case s == 0:
		return "0"
	case s < 1e-6:
		return "<1 µs"
	case s < 1e-3:
		return plain(s*1e6) + " µs"
	case s < 1:
		return plain(s*1e3) + " ms"
	case s < 2*3600:
		return plain(s) + " s"
	}
	return plain(s/3600) + " h"
}

// count writes "1 run" or "1,000 runs".
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return grouped(n) + " " + many
}

func grouped(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func estimate(e sim.Estimate, write func(float64) string) cell {
	c := cell{write(e.Mean), write(e.Margin)}
	if e.Margin == 0 || strings.HasPrefix(c.Margin, "<") {
		c.Margin = ""
	}
	return c
}

// widestInterval says how sure the least sure of some means is.
func widestInterval(estimates []sim.Estimate) []string {
	var widest float64
	for _, e := range estimates {
		if e.Mean > 0 {
			widest = max(widest, e.Margin/e.Mean)
		}
	}
	if widest == 0 {
		return nil
	}
	return []string{fmt.Sprintf("The widest 95%% confidence interval is ±%s.", percent(widest))}
}
