package length

import (
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

const (
	// MaxQuery is how many bytes of a query are read, and maxFeatures how many keys.
	MaxQuery    = 2048
	maxFeatures = 32
	maxName     = 40

	// exactBelow is the least number that is taken for a size. Smaller ones may be codes.
	exactBelow = 16
	// hashed is set in the token of any value that is not a number.
	hashed = 1 << 31
	// absent is the token of a key that a job does not have.
	absent = hashed - 1
)

// Features are what can be seen of a job before it runs.
type Features struct {
	Query  string // keys and values, in the form of a URL's query
	Tenant string
}

// A feature is one key of a job. Its value is kept only as a token, so none can ever be shown.
type feature struct {
	key, token uint32
	times      uint32 // that the key came
	name       string // the key as it was written; empty if it came with no value
}

var (
	tenantKey = hash("(tenant)")
	// tooLong marks a query that was not read to its end, so that padding hides nothing for long.
	tooLong = feature{key: hash("(too long)"), name: "(too long)"}
)

type featureBuffer [maxFeatures + 2]feature

func (f Features) parse(buffer *featureBuffer) []feature {
	all := buffer[:0]
	if f.Tenant != "" {
		all = append(all, feature{key: tenantKey, token: hash(f.Tenant) | hashed, name: "(tenant)"})
	}
	query := strings.TrimPrefix(f.Query[:min(len(f.Query), MaxQuery)], "?")
	for query != "" && len(all) <= maxFeatures {
		var pair string
		if pair, query, _ = strings.Cut(query, "&"); pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		next := feature{key: hash(name), token: tokenOf(value), times: 1}
		if strings.Trim(value, "=") != "" { // or it may be a padded token
			next.name = name
		}
		if earlier := find(all, next.key); earlier == nil {
			all = append(all, next)
		} else if earlier.times++; earlier.times == 2 {
			// Servers differ in which one they take, so the pair is a value of its own.
			earlier.token = (earlier.token*31 + next.token) | hashed
		} else {
			earlier.token = countToken(uint64(earlier.times))
		}
	}
	if query != "" || len(f.Query) > MaxQuery {
		all = slices.Insert(all, 0, tooLong)
	}
	return all
}

func find(features []feature, key uint32) *feature {
	for i := range features {
		if features[i].key == key {
			return &features[i]
		}
	}
	return nil
}

func tokenFor(features []feature, key uint32) uint32 {
	if f := find(features, key); f != nil {
		return f.token
	}
	return absent
}

// tokenOf is alike for numbers within a power of two, and for lists of numbers likewise by their length.
func tokenOf(value string) uint32 {
	var number, items uint64
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case '0' <= c && c <= '9':
			number = min(10*number+uint64(c-'0'), 1<<59)
		case c == ',':
			items++
		case strings.HasPrefix(value[i:], "%2C") || strings.HasPrefix(value[i:], "%2c"):
			items, i = items+1, i+2
		default:
			return hash(value) | hashed
		}
	}
	switch {
	case value == "":
		return hashed
	case items > 0:
		return countToken(items + 1)
	}
	return sizeToken(number)
}

func sizeToken(n uint64) uint32 {
	if n < exactBelow {
		return uint32(n)
	}
	return uint32(exactBelow + bits.Len64(n/exactBelow) - 1)
}

// countToken stands for the length of a list, and differs from that of any number.
func countToken(n uint64) uint32 { return uint32(bits.Len64(n)) | hashed }

// hash is FNV-1a of text with its percent escapes undone. It has no seed, so that a simulation repeats.
func hash(text string) uint32 {
	h := uint32(2166136261)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '%' && i+2 < len(text) {
			if n, err := strconv.ParseUint(text[i+1:i+3], 16, 8); err == nil {
				c, i = byte(n), i+2
			}
		}
		h = (h ^ uint32(c)) * 16777619
	}
	return h
}

// safeName returns as much of a key as a programmer is likely to have typed.
// The rest, like a key with no value, may be someone's name or number.
func safeName(name string) string {
	end := strings.IndexFunc(name, func(r rune) bool {
		return (r|0x20 < 'a' || r|0x20 > 'z') && !strings.ContainsRune("_-() ", r)
	})
	switch {
	case name == "" || len(name) > maxName || strings.Contains(name, "@") || strings.Contains(name, "%40"):
		return "(unnamed)"
	case end >= 0:
		return name[:end] + "…"
	}
	return name
}

// mayBeCredential reports whether a key's value may be a secret even if it is a number.
func mayBeCredential(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"auth", "card", "code", "cvv", "key", "otp", "pass", "pin", "pw", "secret", "sig", "token"},
		func(word string) bool { return strings.Contains(name, word) })
}

// AppendMasked appends a query that teaches what the given one does, but gives away only
// its plain keys and the rough size of its numbers. The rest passes through mask.
func AppendMasked(dst []byte, query string, mask func(uint32) uint32) []byte {
	var buffer featureBuffer
	for i, f := range (Features{Query: query}).parse(&buffer) {
		if i > 0 {
			dst = append(dst, '&')
		}
		if f.name == safeName(f.name) {
			dst = append(dst, f.name...)
		} else {
			dst = strconv.AppendUint(append(dst, '~'), uint64(mask(f.key)), 36)
		}
		switch dst = append(dst, '='); {
		case f.token&hashed != 0 || mayBeCredential(f.name):
			dst = strconv.AppendUint(append(dst, '~'), uint64(mask(f.token)), 36)
		case f.token < exactBelow:
			dst = strconv.AppendUint(dst, uint64(f.token), 10)
		default:
			dst = strconv.AppendUint(dst, exactBelow<<(f.token-exactBelow), 10)
		}
	}
	return dst
}
