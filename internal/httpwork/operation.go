package httpwork

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"text/scanner"
)

const (
	// MaxStart is how many bytes of a body are searched for its operation.
	MaxStart     = 8 << 10
	maxOperation = 128
)

// MayNameOperation reports whether the body of r can be GraphQL or JSON-RPC.
func MayNameOperation(r *http.Request) bool {
	return r.ContentLength != 0 && r.Header["Content-Encoding"] == nil &&
		hasType(r, "application/json", "application/json-rpc", "application/graphql+json", "application/graphql")
}

func hasType(r *http.Request, types ...string) bool {
	for _, t := range types {
		if rest, ok := cutContentType(r.Header, t); ok && (rest == "" || rest[0] == ';' || rest[0] == ' ') {
			return true
		}
	}
	return false
}

// operation returns what a body that begins with start asks for, or "".
func operation(r *http.Request, start []byte) (name string) {
	switch start = start[:min(len(start), MaxStart)]; {
	case len(start) == 0 || !MayNameOperation(r):
	case hasType(r, "application/graphql"):
		name = graphQLName(string(start))
	default:
		name = jsonOperation(start)
	}
	return name[:min(len(name), maxOperation)]
}

// jsonOperation names a call, or a batch by its first call.
func jsonOperation(start []byte) string {
	// A long query is cut short, but has its name at the front. This ends its string, even after a backslash.
	d := json.NewDecoder(io.MultiReader(bytes.NewReader(start), strings.NewReader(`n"`)))
	switch first, _ := d.Token(); first {
	case json.Delim('{'):
		return callName(d)
	case json.Delim('['):
		if next, _ := d.Token(); next == json.Delim('{') {
			if name := callName(d); name != "" {
				return "batch:" + name
			}
		}
	}
	return ""
}

// callName reads the members of an object. It stops at one that neither protocol has,
// so that other JSON costs next to nothing.
func callName(d *json.Decoder) string {
	var name, query, document, id string
	var extensions struct{ PersistedQuery struct{ SHA256Hash string } }
	var hasVariables bool
	// A value of another type leaves its variable empty, and broken JSON gives no further key.
	for more := true; more && name == ""; {
		switch key, _ := d.Token(); key {
		case "operationName", "method":
			_ = d.Decode(&name)
		case "query":
			_ = d.Decode(&query)
		case "extensions":
			_ = d.Decode(&extensions)
		case "documentId", "doc_id":
			_ = d.Decode(&document)
		case "id":
			_ = d.Decode(&id)
		case "variables", "params", "jsonrpc":
			hasVariables = hasVariables || key == "variables"
			more = d.Decode(new(json.RawMessage)) == nil
		default:
			more = false
		}
	}
	if name != "" {
		return name
	}
	if hasVariables { // Relay's id is that of a persisted query, and JSON-RPC's that of one call
		document = cmp.Or(document, id)
	}
	return cmp.Or(graphQLName(query), extensions.PersistedQuery.SHA256Hash, document)
}

// graphQLName returns the name of a document's first operation, or else of that operation's first field.
func graphQLName(document string) string {
	if document == "" {
		return ""
	}
	var s scanner.Scanner
	s.Init(strings.NewReader(document))
	s.Mode, s.Error = scanner.ScanIdents|scanner.ScanStrings, func(*scanner.Scanner, string) {}
	var braces, parentheses int
	var keyword string // that began the definition
	for token := s.Scan(); token != scanner.EOF; token = s.Scan() {
		switch {
		case token == '#':
			for s.Peek() != '\n' && s.Peek() != scanner.EOF {
				s.Next()
			}
		case token == '@':
			s.Scan() // the directive's name
		case token == '(':
			parentheses++
		case token == ')':
			parentheses--
		case parentheses > 0:
		case token == '{':
			braces++
		case token == '}':
			if braces--; braces == 0 {
				keyword = ""
			}
		case token != scanner.Ident || keyword == "fragment":
		case braces > 0 || keyword != "":
			name := s.TokenText()
			if s.Scan() == ':' && s.Scan() == scanner.Ident { // that was an alias
				return s.TokenText()
			}
			return name
		default:
			switch keyword = s.TokenText(); keyword {
			case "query", "mutation", "subscription", "fragment":
			default:
				return ""
			}
		}
	}
	return ""
}
