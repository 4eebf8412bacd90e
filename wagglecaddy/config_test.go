package wagglecaddy

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"

	"github.com/waggle/waggle/internal/manual"
)

func TestAFaultInTheCaddyfileIsNamedWithItsLine(t *testing.T) {
	for block, want := range map[string]string{
		"limt 2":                         `unknown option "limt"`,
		"limit":                          `limit wants a whole number above 0, not ""`,
		"limit 0":                        `limit wants a whole number above 0, not "0"`,
		"limit 2 3":                      `unexpected "3" after limit`,
		"limit 2\nlimit 3":               "limit is given twice",
		"limit 2\nlevel 3":               "level 3 is above limit 2",
		"route /a {\nmax_wait 1m\n}":     "max_wait 1m0s is above the overall 30s",
		"shadow off":                     `unexpected "off" after shadow`,
		"target 200":                     `target wants a time such as 200ms, not "200"`,
		"target /a":                      `target wants a time such as 200ms, not "/a"`,
		"target /a -1s":                  `target wants a time such as 200ms, not "-1s"`,
		"target search 1s":               "target needs a matcher first",
		"target @nobody 1s":              "unrecognized matcher name: @nobody",
		"bypass":                         "bypass needs a matcher first",
		"bypass /a /b":                   `unexpected "/b" after bypass`,
		"route /a 1s":                    `unexpected "1s": options go in a block`,
		"route /a {\nlevel 2\n}":         `unknown option "level" in a route`,
		"route /a {\nweight inf\n}":      "weight +Inf is not a positive number",
		"route /a {\nbypass\nlimit 1\n}": "bypass skips the gate",
		"target 1s {\nlimit 1\n}":        `unknown option "{"`,
		"route /a {\nclass " + strings.Repeat("x", 257) + "\n}": "class is longer than 256 bytes",
	} {
		if _, err := adapt("localhost {\nwaggle {\n" + block + "\n}\n}"); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "Caddyfile:") {
			t.Errorf("%q gave %v, want %q", block, err, want)
		}
	}
}

func TestAFaultInJSONIsNamed(t *testing.T) {
	for fields, want := range map[string]string{
		`"limit": -1`:                        "limit -1 is negative",
		`"target": 200`:                      "target 200ns is too short",
		`"max_wait": "-1s"`:                  "max_wait -1s is too short",
		`"limits": 1`:                        `unknown field "limits"`,
		`"routes": [{}, {"weight": -1}]`:     "route 1: weight -1",
		`"routes": [{"match": [{"x": {}}]}]`: "http.matchers.x",
		`"name": "a"}, {"handler": "waggle", "name": "a", "limit": 1`: `two handlers have the name "a"`,
	} {
		var config caddy.Config
		text := `{"apps": {"http": {"servers": {"s": {"routes": [{"handle": [{"handler": "waggle", ` + fields + `}]}]}}}}}`
		if err := json.Unmarshal([]byte(text), &config); err != nil {
			t.Fatal(err)
		}
		if err := caddy.Validate(&config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", fields, err, want)
		}
	}
}

// blocks returns the code of one language in the module's page of the manual.
func blocks(t *testing.T, language string) (code []string) {
	t.Run("the manual", func(t *testing.T) {
		t.Chdir("internal") // which is as deep as package manual expects
		for _, page := range manual.Pages(t) {
			for _, block := range page.Blocks {
				if filepath.Base(page.Path) == "caddy.md" && block.Language == language {
					code = append(code, block.Code)
				}
			}
		}
	})
	if len(code) == 0 {
		t.Fatalf("the manual has no %s", language)
	}
	return code
}

func TestTheManualsCaddyfilesAdaptAndOneGivesItsJSON(t *testing.T) {
	var adapted strings.Builder
	for _, caddyfile := range blocks(t, "caddyfile") {
		config, err := adapt(caddyfile)
		if err != nil {
			t.Errorf("%s: %v", caddyfile, err)
		}
		adapted.Write(config)
	}
	var documented struct {
		Handler
		Module string `json:"handler"`
	}
	if err := caddy.StrictUnmarshalJSON([]byte(blocks(t, "json")[0]), &documented); err != nil {
		t.Fatal(err)
	}
	if want := caddyconfig.JSONModuleObject(documented.Handler, "handler", documented.Module, nil); !strings.Contains(adapted.String(), string(want)) {
		t.Errorf("no Caddyfile gives %s", want)
	}
}
