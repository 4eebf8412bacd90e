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
)

// Features are what can be seen of a job before it runs.
type Features struct {
	Query  string // keys and values, in the form of a URL's query
	Tenant string
}

// A Feature is one key of a job. Its value is kept only as a token, so none can ever be shown.
type Feature struct {
	Key   uint32 // a hash of the name
	Token Token
	Name  string // as it was written; empty if it came with no value

	times int // that the key came
}

// A Token stands for a value. That of a small number is the number. A larger number may
// be a size or a code, so its token has its bit length, and below that a hash of it.
type Token uint32

const (
	leastSize = 16
	codeBits  = 25
	// hashed is set in the token of any value that is not a number.
	hashed Token = 1 << 31
	// absent is the token of a key that a job does not have. No number is so long.
	absent Token = 63 << codeBits
)

// Rough returns a token that is alike for numbers within a power of two. It changes no other.
func (t Token) Rough() Token {
	if t < leastSize || t >= hashed {
		return t
	}
	return t >> codeBits << codeBits
}

// Rare returns the token that t shares with other values that are too rare to tell apart.
func (t Token) Rare() Token { return min(t.Rough(), hashed) }

var (
	tenantKey = hash("(tenant)")
	// tooLong marks a query that was not read to its end, so that padding hides nothing for long.
	tooLong = Feature{Key: hash("(too long)"), Name: "(too long)"}
)

// A FeatureBuffer has room for the features of any job.
type FeatureBuffer [maxFeatures + 2]Feature

// Parse returns a feature for each key, in the buffer.
func (f Features) Parse(buffer *FeatureBuffer) []Feature {
	all := buffer[:0]
	if f.Tenant != "" {
		all = append(all, Feature{Key: tenantKey, Token: Token(hash(f.Tenant)) | hashed, Name: "(tenant)"})
	}
	query := strings.TrimPrefix(f.Query[:min(len(f.Query), MaxQuery)], "?")
	for query != "" && len(all) <= maxFeatures {
		var pair string
		if pair, query, _ = strings.Cut(query, "&"); pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		next := Feature{Key: hash(name), Token: tokenOf(value), times: 1}
		if strings.TrimLeft(value, "=") != "" { // or the name may be a padded token
			next.Name = name
		}
		if earlier := find(all, next.Key); earlier == nil {
			all = append(all, next)
		} else if earlier.times++; earlier.times == 2 {
			// Servers differ in which one they take, so the pair is a value of its own.
			earlier.Token = (Token(bits.RotateLeft32(uint32(earlier.Token.Rough()), 16))*31 + next.Token.Rough()) | hashed
		} else {
			earlier.Token = countToken(uint64(earlier.times))
		}
	}
	if query != "" || len(f.Query) > MaxQuery {
		all = slices.Insert(all, 0, tooLong)
	}
	return all
}

func find(features []Feature, key uint32) *Feature {
	for i := range features {
		if features[i].Key == key {
			return &features[i]
		}
	}
	return nil
}

func tokenFor(features []Feature, key uint32) Token {
	if f := find(features, key); f != nil {
		return f.Token
	}
	return absent
}

// tokenOf is alike for lists of numbers whose lengths are within a power of two.
func tokenOf(value string) Token {
	var number, items uint64
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case '0' <= c && c <= '9':
			number = min(10*number+uint64(c-'0'), 1<<59)
		case c == ',':
			items++
		case c == '%' && (strings.HasPrefix(value[i:], "%2C") || strings.HasPrefix(value[i:], "%2c")):
			items, i = items+1, i+2
		case c == '~' && number >= leastSize && items == 0: // as AppendMasked writes a number
			return numberToken(number, uint64(hash(value)))
		default:
			return Token(hash(value)) | hashed
		}
	}
	switch {
	case value == "":
		return hashed
	case items > 0:
		return countToken(items + 1)
	case number < leastSize:
		return Token(number)
	}
	return numberToken(number, number)
}

// golden is 2⁶⁴ over the golden ratio. Its multiples are spread evenly, in step with no pattern.
const golden = 0x9e3779b97f4a7c15

func numberToken(size, code uint64) Token {
	return Token(bits.Len64(size))<<codeBits | Token(code*golden>>(64-codeBits))
}

// countToken stands for the length of a list, and differs from that of any number.
func countToken(n uint64) Token { return Token(bits.Len64(n)) | hashed }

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
