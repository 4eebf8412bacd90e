package proxy

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/waggle/waggle"
)

func TestClassesAreSplitByWhatRequestsShow(t *testing.T) {
	for name, c := range map[string]struct{ path, body, key, logged string }{
		"query":    {"/api?action=KIND&limit=300&secret", "", "action", `\(session\)=1&action=(~\w+)&limit=256~\w+&~\w+=~\w+`},
		"graphql":  {"/api", `{"query":"query KIND {a}"}`, "(operation)", `\(body\)=16~\w+&\(session\)=1&\(operation\)=(~\w+)`},
		"json-rpc": {"/api", `{"method":"KIND","params":"` + strings.Repeat("x", 9000) + `"}`, "(operation)", `\(body\)=8192~\w+&\(session\)=1&\(operation\)=(~\w+)`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			events := must(os.Create(writeFile(t, "")))
			defer events.Close()
			config := Config{AccessLog: writeFile(t, ""), Log: slog.New(slog.NewTextHandler(events, nil))}
			f := start(t, config, app(t, func(w http.ResponseWriter, r *http.Request) {
				body, _ := io.ReadAll(r.Body)
				if r.Header.Get("Kind") == "secretB" {
					time.Sleep(30 * time.Millisecond)
				}
				_, _ = w.Write(body)
			}))
			split := func(class waggle.ClassStats) bool { return slices.Contains(class.SplitBy, c.key) }
			random, sent := rand.New(rand.NewPCG(1, 2)), 0
			for ; !slices.ContainsFunc(f.Stats().Classes, split); sent++ {
				if sent == 1000 {
					t.Fatalf("no split by %s in %+v", c.key, f.Stats().Classes)
				}
				kind := []string{"secretA", "secretB"}[random.IntN(2)]
				body := strings.ReplaceAll(c.body, "KIND", kind)
				f.do("POST", strings.ReplaceAll(c.path, "KIND", kind), strings.NewReader(body),
					"Content-Type", "application/json", "Kind", kind, "User-Agent", fmt.Sprint(sent), "Cookie", "sessionid=secret").want(t, 200, body)
			}
			must(0, f.stop())

			log := string(must(os.ReadFile(config.AccessLog)))
			lines, codes := regexp.MustCompile(`,"features":"`+c.logged+`"}\n`).FindAllStringSubmatch(log, -1), map[string]bool{}
			for _, line := range lines {
				codes[line[1]] = true
			}
			if len(lines) != sent || len(codes) != 2 {
				t.Errorf("%d of %d lines have features, with %d codes, in %.600s", len(lines), sent, len(codes), log)
			}
			if shown := fmt.Sprintf("%+v %s %s", f.Stats(), must(os.ReadFile(events.Name())), log); strings.Contains(shown, "secret") {
				t.Errorf("a value is in %s", shown)
			}
		})
	}
}
