package pathclass

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	fewWords      = 32  // a position with no more words than this keeps them all
	maxRouteWords = 128 // no position keeps more

	wildcard = "*" // a word at a position where words vary
)

// Routes knows which words are routes at each position of a path. It is
// immutable, and its zero value takes every word for a route.
type Routes struct {
	// next[wildcard] is present exactly where words vary.
	next map[string]*Routes
}

// A suffix is what remains of a template below some position.
type suffix struct {
	path     string // without its leading slash
	requests int
}

// Learn finds the routes in a sample, given as a count of requests for each
// template. A class that [Routes.AppendClass] gave may stand for a template.
func Learn(sample map[string]int) *Routes {
	suffixes := make([]suffix, 0, len(sample))
	for template, requests := range sample {
		_, path, _ := strings.Cut(template, "/")
		suffixes = append(suffixes, suffix{path, requests})
	}
	return learn(suffixes, true)
}

func learn(suffixes []suffix, top bool) *Routes {
	requests := map[string]int{}
	for _, t := range suffixes {
		if word, _, _ := strings.Cut(t.path, "/"); word != "" {
			requests[word] += t.requests
		}
	}
	if len(requests) == 0 {
		return nil
	}
	if len(requests) > fewWords || requests[wildcard] > 0 {
		dropNonRoutes(requests, top)
	}
	below := map[string][]suffix{}
	for _, t := range suffixes {
		word, rest, _ := strings.Cut(t.path, "/")
		if word == "" {
			continue
		}
		if requests[word] == 0 {
			word = wildcard
		}
		below[word] = append(below[word], suffix{rest, t.requests})
	}
	r := &Routes{next: make(map[string]*Routes, len(below))}
	for word, suffixes := range below {
		r.next[word] = learn(suffixes, false)
	}
	return r
}

// dropNonRoutes deletes the words that are not routes, at a position that has many words.
//
// Where a few words take nearly all requests, they are routes and the rest is
// noise, such as a scanner's probes. Where requests are spread over many, the
// position holds names. The top position may hold both, so there a popular
// word is always a route.
func dropNonRoutes(requests map[string]int, top bool) {
	total := 0
	for _, n := range requests {
		total += n
	}
	words := slices.DeleteFunc(byCount(requests), func(word string) bool {
		return word == wildcard || strings.HasPrefix(word, Masked)
	})
	common := 0
	for _, word := range words[:min(fewWords, len(words))] {
		if requests[word] > 1 {
			common += requests[word]
		}
	}
	concentrated := common*10 >= total*9
	for rank, word := range words {
		n := requests[word]
		if isRoute := n > 1 && rank < maxRouteWords && (concentrated || top && n*100 >= total); !isRoute {
			delete(requests, word)
		}
	}
}

// byCount returns the keys of counts, commonest first.
func byCount(counts map[string]int) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		if order := cmp.Compare(counts[b], counts[a]); order != 0 {
			return order
		}
		return strings.Compare(a, b)
	})
}

// AppendClass appends to dst the class of a template: the template, with "*"
// for each word that stands where words vary.
func (r *Routes) AppendClass(dst, template []byte) []byte {
	method, path, _ := bytes.Cut(template, []byte("/"))
	dst = append(dst, method...)
	for more := true; more; {
		var word []byte
		word, path, more = bytes.Cut(path, []byte("/"))
		if r != nil && len(word) > 0 {
			next, known := r.next[string(word)]
			if !known {
				var varies bool
				if next, varies = r.next[wildcard]; varies {
					word = []byte(wildcard)
				}
			}
			r = next
		}
		dst = append(append(dst, '/'), word...)
	}
	return dst
}
