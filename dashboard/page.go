package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"regexp"
	"strings"
	"sync"
)

//go:embed web
var web embed.FS

// modules are the page's own scripts, each after those that it imports.
var modules = []string{
	"dom", "format", "figures", "stretch", "feed", "verdict", "timeline", "summary", "forecast",
	"map", "buckets", "plot", "charts", "classes", "decisions", "main",
}

// A page is one document with all its styles and scripts inside, since it
// cannot know which other paths would reach the handler.
type page struct {
	html   []byte
	policy string // a Content-Security-Policy that allows only those, and requests to the same origin
}

var loadPage = sync.OnceValue(func() page {
	style := read("uplot/uPlot.min.css") + read("style.css")
	library := "/*\n" + read("uplot/LICENSE") + "*/\n" + read("uplot/uPlot.iife.min.js")
	script := bundle(modules)
	html := strings.NewReplacer(
		"<style></style>", "<style>"+style+"</style>",
		"<script></script>", "<script>"+library+`</script><script type="module">`+script+"</script>",
	).Replace(read("index.html"))
	return page{[]byte(html), strings.Join([]string{
		"default-src 'none'",
		"script-src " + hash(library) + " " + hash(script),
		"style-src " + hash(style),
		"img-src data:",
		"connect-src 'self'",
		"base-uri 'none'",
		"form-action 'none'",
		"frame-ancestors 'self'",
		"require-trusted-types-for 'script'", // the browser refuses to parse any string as markup
	}, "; ")}
})

// bundle joins modules into one. Their top-level names must differ, and each
// import must be one line.
func bundle(names []string) string {
	imports := regexp.MustCompile(`(?m)^import .*$`)
	var b strings.Builder
	for _, name := range names {
		b.WriteString(imports.ReplaceAllString(read(name+".js"), ""))
	}
	return b.String()
}

func read(name string) string {
	text, err := web.ReadFile("web/" + name)
	if err != nil {
		panic(err)
	}
	// A browser drops the carriage returns of a Windows checkout before it checks a hash.
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
