// Caddy is a build with Waggle and just enough standard modules for the benchmarks.
package main

import (
	caddycmd "github.com/caddyserver/caddy/v2/cmd"
	_ "github.com/caddyserver/caddy/v2/modules/caddyhttp/reverseproxy/fastcgi"

	_ "github.com/waggle/waggle/wagglecaddy"
)

func main() { caddycmd.Main() }
