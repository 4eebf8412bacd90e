package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/waggle/waggle/internal/forecast"
	"github.com/waggle/waggle/sim"
)

// printable replaces control characters, so that a log's text cannot send escape codes to a terminal.
func printable(s string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return unicode.ReplacementChar
	}, s)
}

// significant formats x with at least that many significant digits, and never with an exponent.
func significant(x float64, digits int) string {
	if x == 0 {
		return "0"
	}
	return strconv.FormatFloat(x, 'f', max(digits-1-int(math.Floor(math.Log10(math.Abs(x)))), 0), 64)
}

// exact writes a setting as it was typed.
func exact(x float64) string { return strconv.FormatFloat(x, 'f', -1, 64) }

func threeDigits(x float64) string { return significant(x, 3) }

func percent(share float64) string { return forecast.Percent(share) }

func seconds(s float64) string {
	switch {
	case s == 0:
		return "0"
	case s < 1e-6:
		return "<1 µs"
	case s < 1e-3:
		return threeDigits(s*1e6) + " µs"
	case s < 1:
		return threeDigits(s*1e3) + " ms"
	case s < 2*3600:
		return threeDigits(s) + " s"
	}
	return threeDigits(s/3600) + " h"
}

// count writes "1 run" or "1,000 runs".
func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return grouped(n) + " " + many
}

func grouped(n int) string { return message.NewPrinter(language.English).Sprint(n) }

func estimate(e sim.Estimate, format func(float64) string) cell {
	c := cell{format(e.Mean), format(e.Margin)}
	if e.Margin == 0 || strings.HasPrefix(c.Margin, "<") {
		c.Margin = ""
	}
	return c
}

// widestInterval returns a note on the widest confidence interval, relative to its mean.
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
