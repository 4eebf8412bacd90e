package main

import (
	"bufio"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryDefaultAddressIsOnLoopback(t *testing.T) {
	var found []string
	visit(newRootCommand(), func(cmd *cobra.Command) {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if f.Name != "listen" && f.Name != "admin" {
				return
			}
			found = append(found, cmd.Name()+" --"+f.Name)
			if addr, _ := netip.ParseAddrPort(f.DefValue); f.DefValue != "" && !addr.Addr().IsLoopback() {
				t.Errorf("%s --%s is %s by default", cmd.Name(), f.Name, f.DefValue)
			}
		})
	})
	if len(found) < 5 {
		t.Errorf("found only %q", found)
	}
}

// Each command prints the addresses that its listeners report.
func TestABarePortIsOnLoopback(t *testing.T) {
	printedURL := regexp.MustCompile(`(?:url=| at )(http://\S+)`)
	upstream := httptest.NewServer(http.NotFoundHandler())
	defer upstream.Close()
	for _, port := range []string{"0", ":0"} {
		for _, line := range []string{"serve .", "proxy --to " + upstream.URL} {
			line += " --listen " + port + " --admin " + port
			t.Run(strings.Fields(line)[0]+" "+port, func(t *testing.T) {
				cmd := waggleProcess(t, line)
				out, err := cmd.StdoutPipe()
				if err != nil {
					t.Fatal(err)
				}
				cmd.Stderr = cmd.Stdout
				if err := cmd.Start(); err != nil {
					t.Fatal(err)
				}
				t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test's context kills it
				lines := bufio.NewScanner(out)
				for listeners := 0; listeners < 2; {
					if !lines.Scan() {
						t.Fatalf("it ended after printing %d addresses", listeners)
					}
					if match := printedURL.FindStringSubmatch(lines.Text()); match != nil {
						listeners++
						if u, err := url.Parse(match[1]); err != nil || u.Hostname() != "127.0.0.1" {
							t.Errorf("it printed %q", lines.Text())
						}
					}
				}
			})
		}
	}
}
