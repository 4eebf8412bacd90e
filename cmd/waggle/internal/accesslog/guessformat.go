package accesslog

import (
	"regexp"
	"strings"
)

// lineWord matches a value in a line of an unknown format, and any unit that stands apart from it.
var lineWord = regexp.MustCompile(`[\d.]+ [mµun]?s\b|[^\s"|\[\]()]+`)

// wordShapes are the values that can be told by sight. No value has two of them.
var wordShapes = map[string]*regexp.Regexp{
	"$date":     regexp.MustCompile(`^\d{4}[-/]\d\d[-/]\d\d$`),
	"$time":     regexp.MustCompile(`^(\d{4}-\d\d-\d\dT)?\d\d:\d\d:\d\d`),
	"$method":   regexp.MustCompile(`^(GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)$`),
	"$path":     regexp.MustCompile(`^/`),
	"$duration": regexp.MustCompile(`^[\d.]+ ?[mµun]?s$`),
}

// guessFormat describes the first line that has a time and a duration, for --log-format.
// Other words become $_, since they may vary or be secret.
func guessFormat(text string) string {
	for line := range (head{text: text}).lines() {
		seen := map[string]bool{}
		format := lineWord.ReplaceAllStringFunc(strings.Join(strings.Fields(line), " "), func(word string) string {
			for name, shape := range wordShapes {
				if !seen[name] && shape.MatchString(word) {
					seen[name] = true
					_, unit, _ := strings.Cut(word, " ")
					return strings.TrimSpace(name + " " + unit)
				}
			}
			return "$_"
		})
		if seen["$time"] && seen["$duration"] {
			return format
		}
	}
	return ""
}
