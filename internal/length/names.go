package length

// This file decides how much of a feature may be shown or logged.

import (
	"net/url"
	"slices"
	"strconv"
	"strings"
)

const (
	unnamed = "(unnamed)"
	maxName = 40
	// A name such as 3d or oauth2 is short and has few digits. Others with digits may be tokens.
	maxNumberedName, maxDigits = 12, 2
)

// safeName returns as much of a key as a programmer is likely to have typed.
// The rest, like a key with no value, may be someone's name or number.
func safeName(name string) string {
	name, err := url.PathUnescape(name)
	if err != nil || len(name) > maxName || strings.Contains(name, "@") {
		return unnamed
	}
	digits := 0
	for _, r := range name {
		if isDigit(r) {
			digits++
		}
	}
	numbered := len(name) <= maxNumberedName && digits <= maxDigits && digits < len(name)
	end := strings.IndexFunc(name, func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && (!numbered || !isDigit(r)) && !strings.ContainsRune("_-$() ", r)
	})
	switch {
	case name == "" || end == 0:
		return unnamed
	case end > 0:
		return name[:end] + "…"
	}
	return name
}

func isDigit(r rune) bool { return '0' <= r && r <= '9' }

// PlainName returns the feature's name if all of it may be shown, and otherwise "".
func (f Feature) PlainName() string {
	if name := safeName(f.Name); name != unnamed && !strings.HasSuffix(name, "…") {
		return name
	}
	return ""
}

// mayBeCredential reports whether a key's value may be a secret even if it is a number.
func mayBeCredential(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"2fa", "auth", "card", "code", "cvv", "key", "otp", "pass", "pin", "pw", "secret", "sig", "token"},
		func(word string) bool { return strings.Contains(name, word) })
}

// AppendMasked appends a query that teaches what the features do, but gives away only
// their plain keys and the rough size of their numbers. The rest passes through mask.
func AppendMasked(dst []byte, features []Feature, mask func(uint32) uint32) []byte {
	appendCode := func(dst []byte, of uint32) []byte {
		return strconv.AppendUint(append(dst, '~'), uint64(mask(of)), 36)
	}
	for i, f := range features {
		if i > 0 {
			dst = append(dst, '&')
		}
		name := f.PlainName()
		if dst = append(dst, name...); name == "" {
			dst, name = appendCode(dst, f.Key), f.Name
		}
		switch dst = append(dst, '='); {
		case f.Token >= hashed || mayBeCredential(name):
			dst = appendCode(dst, uint32(f.Token))
		case f.Token < leastSize:
			dst = strconv.AppendUint(dst, uint64(f.Token), 10)
		default:
			dst = appendCode(strconv.AppendUint(dst, 1<<(f.Token>>codeBits-1), 10), uint32(f.Token))
		}
	}
	return dst
}
