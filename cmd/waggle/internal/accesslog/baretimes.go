package accesslog

import (
	"errors"
	"slices"
	"strconv"
	"strings"
)

// placeStats describe the extras at one place in the lines of a log's head.
type placeStats struct {
	place    int
	times    int     // values that have a fraction or a unit
	dashes   int     // values that are "-"
	sum      float64 // of the times
	decimals int     // the most that a time has
	hasUnit  bool
	isEpoch  bool
	upstream bool // some value is a dash or a list, which $request_time never is
}

func statsAt(place int, lines []combinedLine) placeStats {
	x := placeStats{place: place}
	for _, l := range lines {
		if place >= len(l.extras) || l.extras[place].key != "" {
			continue
		}
		value, rest := cutAttempt(l.extras[place].value)
		number, unit := cutUnit(value)
		whole, fraction, _ := strings.Cut(number, ".")
		switch isTime := whole != "" && allDigits(whole) && allDigits(fraction) && (fraction != "" || unit != 0); {
		case isTime && unit == 0 && epochUnit(number) != 0:
			x.isEpoch = true
		case isTime:
			f, _ := strconv.ParseFloat(number, 64)
			x.times, x.sum = x.times+1, x.sum+f
			x.decimals, x.hasUnit = max(x.decimals, len(fraction)), x.hasUnit || unit != 0
		case value == "-":
			x.dashes++
		}
		x.upstream = x.upstream || rest != "" || value == "-" && len(l.extras) > 1
	}
	return x
}

// nameTimes works out which extras without a key are which of nginx's times.
func (s *source) nameTimes(t *table, lines []combinedLine) (names [maxExtras]string, err error) {
	var times []placeStats
	mostTimed := 0
	for place := range maxExtras {
		x := statsAt(place, lines)
		if x.isEpoch {
			names[place] = "msec"
		}
		// Servers log seconds to three places or more. $gzip_ratio has two, and versions one.
		if x.times > 0 && (x.hasUnit || x.decimals >= 3 || x.decimals == 1 && s.durationUnit != 0) {
			times, mostTimed = append(times, x), max(mostTimed, x.times)
		}
	}
	// A line that is cut short, or has words added, has its times where few others do.
	times = slices.DeleteFunc(times, func(x placeStats) bool { return 4*(x.times+x.dashes) < mostTimed })
	switch {
	case len(times) == 0:
	case len(times) == 1:
		// Many servers put one time here, some of them in milliseconds.
		names[times[0].place], t.nginx = "request_time", false
		if times[0].decimals > 3 {
			t.asNginx = ""
		}
	case len(times) == 2 && !times[0].hasUnit && !times[1].hasUnit:
		total, upstream := times[1], times[0]
		switch {
		case slices.ContainsFunc(lines, func(l combinedLine) bool { return l.isIngress(total.place) }):
			t.asNginx = "ingress-nginx"
		case total.upstream && !upstream.upstream, total.upstream == upstream.upstream && total.sum < upstream.sum:
			total, upstream = upstream, total
			s.note("The first of the two times on each line is taken for $upstream_response_time. If it is not, pass --log-format.")
		default:
			s.note("The second of the two times on each line is taken for $upstream_response_time. If it is not, pass --log-format.")
		}
		names[total.place], names[upstream.place] = "request_time", "upstream_response_time"
	default:
		err = errors.New("each line ends in several times, with nothing to tell them apart; pass the server's format as --log-format")
	}
	return names, err
}

// isIngress reports whether the time at a place is followed by [namespace-service-port].
func (l combinedLine) isIngress(place int) bool {
	return place < len(l.extras) && strings.HasPrefix(l.extras[place-1].value, "[")
}
