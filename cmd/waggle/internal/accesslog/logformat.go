package accesslog

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

const errNotLogFormat skipError = "does not match --log-format"

var (
	formatVariable  = regexp.MustCompile(`\$(?:(\w+)|\{(\w+)\})`)
	formatDirective = regexp.MustCompile(`^\s*(?:log_format\s+\S+\s+)?(?:escape=\w+\s+)?((?:(?:'[^']*'|"(?:[^"\\]|\\.)*")\s*)+);?\s*$`)
	formatString    = regexp.MustCompile(`'([^']*)'|"((?:[^"\\]|\\.)*)"`)
	leadingWord     = regexp.MustCompile(`^ ?(\pL+)(?:$|[^\pL=:_-])`)
	formatEscapes   = strings.NewReplacer(`\t`, "\t", `\"`, `"`, `\\`, `\`)
)

// A logFormat is an nginx log_format: a prefix, then variables, each with the
// text that follows it.
type logFormat struct {
	prefix    string
	variables []variable
}

type variable struct {
	name, until string
	spaces      int  // that its value holds
	padded      bool // spaces before it are padding, since it is never empty
}

// compileLogFormat takes the format, or the whole directive as the server's
// configuration has it.
func compileLogFormat(text string) (*table, error) {
	t := &table{format: "custom", asNginx: "nginx", nginx: true, units: map[string]time.Duration{},
		advice: "Add $request_time and $upstream_response_time to the log_format."}
	if !formatVariable.MatchString(text) {
		var err error
		if text, err = translatePercentFormat(text, t); err != nil {
			return nil, err
		}
	}
	// A format may itself be all in double quotes, as "$time_local" "$request" is.
	if m := formatDirective.FindStringSubmatch(text); m != nil && !strings.HasPrefix(strings.TrimSpace(text), `"`) {
		text = ""
		for _, part := range formatString.FindAllStringSubmatch(m[1], -1) {
			text += part[1] + part[2]
		}
	}
	f := newLogFormat(strings.TrimSpace(formatEscapes.Replace(text)), t)
	if len(t.fields) == 0 {
		return nil, errors.New("--log-format has no $variables or %directives; give the format itself and not its name, " +
			"in single quotes so that the shell leaves them alone")
	}
	t.rows = eachLine(len(t.fields), f.split)
	return t, nil
}

// newLogFormat adds the variables of text to t, with any units that it states.
func newLogFormat(text string, t *table) *logFormat {
	literals := formatVariable.Split(text, -1)
	f := &logFormat{prefix: literals[0]}
	afterMethod := false
	for i, m := range formatVariable.FindAllStringSubmatch(text, -1) {
		v := variable{name: m[1] + m[2], until: literals[i+1]}
		if strings.HasPrefix(v.until, " ") {
			v.spaces = map[string]int{"time_local": 1, "request": 2}[v.name]
		}
		name := newField(v.name)
		v.padded = afterMethod || name.is(slices.Concat(methodNames, statusNames, pathNames, totalNames))
		afterMethod = name.is(methodNames)
		if word := leadingWord.FindStringSubmatch(v.until); word != nil && units[word[1]] != 0 {
			t.units[v.name] = units[word[1]]
		}
		f.variables, t.fields = append(f.variables, v), append(t.fields, v.name)
	}
	return f
}

func (f *logFormat) split(line string, row []string) error {
	line, ok := strings.CutPrefix(line, f.prefix)
	if !ok {
		return errNotLogFormat
	}
	first := 0 // of a run of variables with nothing between them, which share one value
	for i, v := range f.variables {
		last := i == len(f.variables)-1
		if v.until == "" && !last {
			continue
		}
		if v.padded {
			line = strings.TrimLeft(line, " ")
		}
		end := v.length(line)
		if end < 0 {
			return errNotLogFormat
		}
		for ; first <= i; first++ {
			row[first] = strings.TrimSpace(line[:end])
		}
		line = line[end+len(v.until):]
	}
	return nil
}

// length measures the variable's value at the start of s, or returns -1.
func (v variable) length(s string) int {
	if v.until == "" {
		return len(s)
	}
	from := 0
	if strings.HasPrefix(v.name, "upstream_") && v.until[0] == ' ' || v.name == "http_x_forwarded_for" && v.until == " " {
		from = listLength(s)
	}
	for range v.spaces {
		from += strings.IndexByte(s[from:], ' ') + 1
		from = len(s) - len(strings.TrimLeft(s[from:], " "))
	}
	if end := indexUnescaped(s[from:], v.until); end >= 0 {
		return from + end
	}
	return -1
}
