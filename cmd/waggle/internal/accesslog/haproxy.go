package accesslog

import (
	"slices"
	"strings"
	"time"
)

const haproxyAdvice = `It is HAProxy's TCP log, which times connections. For requests, put this in the frontend:
  mode http
  option httplog`

// haproxyWords returns the timestamp of a line such as
//
//	… [02/Jan/2026:15:04:05.000] frontend backend/server TR/Tw/Tc/Tr/Ta status … "GET / HTTP/1.1"
//
// with its timers and what follows them.
func haproxyWords(line string) (stamp, timers, rest string, ok bool) {
	stamp, rest, ok = cutBracketedStamp(line)
	_, rest, _ = strings.Cut(rest, " ") // the frontend
	server, rest, _ := strings.Cut(rest, " ")
	timers, rest, _ = strings.Cut(rest, " ")
	return stamp, timers, rest, ok && strings.Contains(server, "/") && strings.Trim(timers, "0123456789/+-") == ""
}

func isHAProxy(line string) bool {
	_, timers, _, ok := haproxyWords(line)
	return ok && strings.Count(timers, "/") >= 2
}

func splitHAProxy(line string, row []string) error {
	stamp, timers, rest, ok := haproxyWords(line)
	if !ok || strings.Count(timers, "/") != 4 {
		return errOtherFormat
	}
	var times [5]string
	for i := range times {
		times[i], timers, _ = strings.Cut(timers, "/")
	}
	switch connect, response := times[2], times[3]; {
	case connect == "-1":
		return errNoBackEnd
	case response == "-1":
		return errNoAnswer
	}
	status, rest, _ := strings.Cut(rest, " ")
	_, request, _ := strings.Cut(rest, `"`) // captured headers cannot hold a quote
	request, _, _ = strings.Cut(request, `"`)
	row[0], row[1], row[2], row[3], row[4] = stamp, times[3], strings.TrimPrefix(times[4], "+"), status, request
	return nil
}

func (s *source) readHAProxy(head head) error {
	isHTTP := func(line string) bool {
		_, timers, _, ok := haproxyWords(line)
		return ok && strings.Count(timers, "/") == 4
	}
	if !slices.ContainsFunc(slices.Collect(head.lines()), isHTTP) {
		return noDurationsError(haproxyAdvice)
	}
	return s.readTable(&table{
		format:   "HAProxy",
		fields:   []string{"start", "Tr", "Ta", "status", "request"},
		duration: "Tr",
		unit:     time.Millisecond,
		rows:     eachLine(5, splitHAProxy),
	}, head)
}
