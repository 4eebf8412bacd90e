package pathclass

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
)

const (
	fewWords  = 32  // a position with no more words than this keeps them all
	mostWords = 128 // no position keeps more

	wildcard = "*" // a word at a position where words vary
)

// Routes knows which words are routes at each position of a path. It is
// immutable, and its zero value takes every word for a route.
type Routes struct {
	// next[wildcard] is present exactly where words vary.
	next map[string]*Routes
}

// A tail is what remains of a template below some position.
type tail struct {
	path     string // without its leading slash
	requests int
}

// Learn finds the routes in a sample, given as a count of requests for each
// template. A class that [Routes.AppendClass] gave may stand for a template.
func Learn(sample map[string]int) *Routes {
	tails := make([]tail, 0, len(sample))
	for template, requests := range sample {
		_, path, _ := strings.Cut(template, "/")
		tails = append(tails, tail{path, requests})
	}
	return learn(tails, true)
}

func learn(tails []tail, top bool) *Routes {
	requests := map[string]int{}
	for _, t := range tails {
		if word, _, _ := strings.Cut(t.path, "/"); word != "" {
			requests[word] += t.requests
		}
	}
	if len(requests) == 0 {
		return nil
	}
	if len(requests) > fewWords || requests[wildcard] > 0 {
		dropData(requests, top)
	}
	below := map[string][]tail{}
	for _, t := range tails {
		word, rest, _ := strings.Cut(t.path, "/")
		if word == "" {
			continue
		}
		if requests[word] == 0 {
			word = wildcard
		}
		below[word] = append(below[word], tail{rest, t.requests})
	}
	r := &Routes{next: make(map[string]*Routes, len(below))}
	for word, tails := range below {
		r.next[word] = learn(tails, false)
	}
	return r
}

// dropData deletes the words of a crowded position that are not routes.
//
// Where a few words take nearly all requests, they are routes and the rest is
// noise, such as a scanner's probes. Where requests are spread over many, the
// position holds names. The top position may hold both, so there a popular
// word is always a route.
func dropData(requests map[string]int, top bool) {
	total := 0
	for _, n := range requests {
		total += n
	}
	words := slices.DeleteFunc(byCount(requests), func(word string) bool {
		return word == wildcard || strings.HasPrefix(word, masked)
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
		if isRoute := n > 1 && rank < mostWords && (concentrated || top && n*100 >= total); !isRoute {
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
