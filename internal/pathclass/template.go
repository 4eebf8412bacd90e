// Package pathclass groups HTTP requests into classes such as
// "GET /users/{id}", without knowing the application's routes.
//
// It works in two steps. [AppendTemplate] masks the segments that look like
// data: numbers, UUIDs, tokens, addresses. [Learn] then finds the positions
// where plain words, such as user names, vary too much to be routes. A
// [Classifier] does both as requests arrive, and keeps a census of the words
// that are known well enough to be shown.
package pathclass

import (
	"net/http"
	"strings"
)

const (
	maxDepth   = 10 // segments in a template
	maxSegment = 64 // bytes in a segment that names a route
	maxWord    = 32 // bytes between its separators

	tooDeep = "..." // all the segments past maxDepth
)

// Masked stands in a class for a segment that looks like data.
const Masked = "{id}"

// AppendTemplate appends to dst the method and the path of a request, with
// whatever looks like data masked. The target may be a path or a whole URL;
// only its path is used. The method may be empty.
func AppendTemplate(dst []byte, method, target string) []byte {
	if method != "" {
		dst = append(append(dst, KnownMethod(strings.ToUpper(method))...), ' ')
	}
	depth := 0
	for segment := range strings.SplitSeq(pathOf(target), "/") {
		segment, _, _ = strings.Cut(segment, ";") // as in ;jsessionid=…
		if segment == "" {
			continue
		}
		if depth++; depth > maxDepth {
			return append(dst, "/"+tooDeep...)
		}
		dst = append(dst, '/')
		if namesRoute(segment) {
			dst = append(dst, segment...)
		} else {
			dst = append(append(dst, Masked...), fileType(segment)...)
		}
	}
	if depth == 0 {
		dst = append(dst, '/')
	}
	return dst
}

// KnownMethod keeps clients from inventing classes with methods of their own.
func KnownMethod(method string) string {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch,
		http.MethodDelete, http.MethodOptions, http.MethodConnect, http.MethodTrace, "QUERY":
		return method
	}
	return "OTHER"
}

// pathOf drops a target's scheme, credentials, host, query and fragment.
func pathOf(target string) string {
	target, _, _ = strings.Cut(target, "?")
	target, _, _ = strings.Cut(target, "#")
	if slash := strings.IndexByte(target, '/'); slash > 0 && strings.HasPrefix(target[slash-1:], "://") {
		_, target, _ = strings.Cut(target[slash+2:], "/")
	}
	return target
}

// namesRoute reports whether a segment reads like something a programmer
// typed: a few ASCII words, joined by dots, dashes or underscores.
func namesRoute(segment string) bool {
	if len(segment) > maxSegment {
		return false
	}
	if isVersion(segment) {
		return true
	}
	start, capitals, numbered := 0, 0, false
	for i := 0; i <= len(segment); i++ {
		c := byte('.') // ends the last word
		if i < len(segment) {
			c = segment[i]
		}
		switch {
		case 'a' <= c && c <= 'z':
		case 'A' <= c && c <= 'Z':
			capitals++
		case '0' <= c && c <= '9':
			numbered = true
		case c == '.' || c == '-' || c == '_':
			word := segment[start:i]
			if len(word) > maxWord || numbered && !isVersion(word) && !isNumberedWord(word) {
				return false
			}
			start, numbered = i+1, false
		default:
			return false
		}
	}
	// A random token that happens to have no digit has more capitals than camel case.
	return len(segment) < 12 || capitals*4 <= len(segment)
}

// isVersion reports whether s is like v2, v1.1 or v1beta2.
func isVersion(s string) bool {
	const digits = "0123456789"
	if len(s) < 2 || s[0] != 'v' && s[0] != 'V' {
		return false
	}
	rest := strings.TrimLeft(s[1:], digits)
	if n := len(s[1:]) - len(rest); n == 0 || n > 2 {
		return false
	}
	stage := strings.TrimRight(rest, digits)
	return len(rest)-len(stage) <= 2 && (stage == "" || stage == "." || stage == "alpha" || stage == "beta")
}

func isNumberedWord(word string) bool {
	switch word {
	case "2fa", "auth0", "b2b", "base64", "ec2", "i18n", "ipv4", "ipv6", "k8s", "oauth2", "s3", "saml2":
		return true
	}
	return false
}

// fileType returns a segment's extension, if it is a well-known one. The type is
// kept because images and exports differ in cost. Any other ending may be part
// of an email address or a token, and must stay masked.
func fileType(segment string) string {
	switch ext := segment[max(0, strings.LastIndexByte(segment, '.')):]; ext {
	case ".avif", ".css", ".csv", ".gif", ".gz", ".html", ".ico", ".jpeg", ".jpg", ".js", ".json", ".map", ".mp3",
		".mp4", ".pdf", ".php", ".png", ".svg", ".txt", ".webp", ".woff", ".woff2", ".xlsx", ".xml", ".zip":
		return ext
	}
	return ""
}
