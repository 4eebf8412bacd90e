package accesslog

import (
	"regexp"
	"strings"
	"time"
)

var isALB = regexp.MustCompile(`^(?:https?|h2|grpcs|wss?) \d{4}-\S+Z app/`).MatchString

// The places of the words before the quoted request.
const (
	albTarget     = 4
	albTargetTime = 6
	albStatus     = 8
	albWords      = 12
)

func albTable() *table {
	fields := []string{"request_creation_time", "target_processing_time", "elb_status_code", "request"}
	return &table{format: "AWS ALB", fields: fields, unit: time.Second, rows: eachLine(len(fields), splitALB)}
}

func splitALB(line string, row []string) error {
	words := strings.SplitN(line, " ", albWords+1)
	if len(words) <= albWords {
		return errOtherFormat
	}
	request, rest := cutValue(words[albWords])
	// The creation time is sought from the end, since the client writes the user agent before it.
	end := strings.LastIndex(rest, `Z "`) + 1
	switch {
	case end == 0:
		return errOtherFormat
	case words[albTargetTime] == "-1" && words[albTarget] == "-":
		return errNoBackEnd
	case words[albTargetTime] == "-1":
		return errNoAnswer
	}
	created := rest[strings.LastIndexByte(rest[:end], ' ')+1 : end]
	row[0], row[1], row[2], row[3] = created, words[albTargetTime], words[albStatus], request
	return nil
}
