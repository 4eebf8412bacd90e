package accesslog

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"regexp"
	"strings"
)

const errUnpaired skipError = `a "Started" or "Completed" line without the other`

var errUntagged = errors.New("the lines of concurrent requests are mixed, with nothing to tell them apart; " +
	"set config.log_tags = [:request_id] in Rails, and collect a new log")

var (
	railsLogger    = regexp.MustCompile(`^[A-Z], \[(\S+) (#\d+)\] +[A-Z]+ -- [^:]*: `)
	railsStarted   = regexp.MustCompile(`^((?:\[[^\]]*\] )*)Started (\S+) "(.*)" for \S* at (.+)$`)
	railsCompleted = regexp.MustCompile(`^((?:\[[^\]]*\] )*)Completed (\d+) .*?in ([\d.]+ms)`)
)

// cutRailsLogger removes the prefix of Ruby's default formatter, if there is one.
func cutRailsLogger(line string) (stamp, process, text string) {
	if m := railsLogger.FindStringSubmatch(line); m != nil {
		return m[1], m[2], line[len(m[0]):]
	}
	return "", "", line
}

func isRails(line string) bool {
	_, _, text := cutRailsLogger(line)
	return railsStarted.MatchString(text) || railsCompleted.MatchString(text)
}

func railsTable() *table {
	return &table{format: "Rails", fields: []string{"start", "method", "path", "status", "duration"}, rows: railsRows}
}

// A railsRequest is the latest "Started" line of one process and set of tags.
type railsRequest struct {
	stamp, method, path string
	line                int
	open                bool
	// replaced means that the previous such line was also a "Started". A request that
	// matches no route never completes, so only a second "Completed" shows that
	// the two ran at once.
	replaced bool
}

func railsRows(c *cursor) iter.Seq2[[]string, error] {
	return func(yield func([]string, error) bool) {
		requests := map[string]railsRequest{}
		unpaired := 0
		for line := range c.lines() {
			var row []string
			var err error = errNotRequest
			var stamp, process, text string
			if strings.Contains(line, "Started ") || strings.Contains(line, "Completed ") {
				stamp, process, text = cutRailsLogger(line)
			}
			if m := railsStarted.FindStringSubmatch(text); m != nil {
				if len(requests) == maxSessions {
					maps.DeleteFunc(requests, func(_ string, r railsRequest) bool { return c.line-r.line > maxSessions/2 })
				}
				key := c.stream + process + m[1]
				requests[key] = railsRequest{cmp.Or(stamp, m[4]), m[2], m[3], c.line, true, requests[key].open}
				unpaired++
				continue
			} else if m := railsCompleted.FindStringSubmatch(text); m != nil {
				key := c.stream + process + m[1]
				switch r := requests[key]; {
				case r.open:
					row, err = []string{r.stamp, r.method, r.path, m[2], m[3]}, nil
					unpaired--
					if delete(requests, key); r.replaced {
						requests[key] = railsRequest{line: c.line, replaced: true}
					}
				case r.replaced:
					err = errUntagged
				default:
					err = errUnpaired
				}
			}
			if !yield(row, err) {
				return
			}
		}
		for range unpaired {
			if !yield(nil, errUnpaired) {
				return
			}
		}
	}
}
