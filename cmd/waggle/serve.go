package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/waggle/waggle/cmd/waggle/internal/fileserver"
	"github.com/waggle/waggle/internal/serving"
)

func newServeCommand() *cobra.Command {
	var (
		config    fileserver.Config
		cacheSize string
		watch     watchFlags
	)
	cmd := &cobra.Command{
		Use:   "serve DIR",
		Short: "Serve a directory over HTTP",
		Long: `Serve the files in DIR over HTTP, through a cache stage and a disk stage.
A change shows within a second, and nothing outside DIR can be reached.
SIGTERM or Ctrl-C finishes the responses in progress; a second one stops at once.`,
		Example: `  waggle serve ./public
  waggle serve /srv/www --listen 0.0.0.0:80 --cache-size 1GiB`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("serve needs one directory, as in: waggle serve ./public")
			}
			return nil
		},
		ValidArgsFunction: completeDir,
		PreRunE: func(_ *cobra.Command, args []string) error {
			size, err := humanize.ParseBytes(cacheSize)
			if err != nil || size == 0 || size > math.MaxInt64 {
				return fmt.Errorf("--cache-size %q: want a size above zero, such as 64MiB or 2GB", cacheSize)
			}
			if config.Drain <= 0 {
				return fmt.Errorf("--drain %v: want a time above zero, such as 30s", config.Drain)
			}
			config.Dir, config.CacheSize = args[0], int64(size)
			return errors.Join(config.Validate(), checkAddress("--listen", config.Addr), checkAddress("--admin", watch.addr))
		},
		RunE: func(cmd *cobra.Command, _ []string) error {
			admin, log, err := watch.start(cmd)
			if err != nil {
				return err
			}
			config.Log = log
			server, err := fileserver.Listen(cmd.Context(), config)
			if err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Serving %s at http://%s/\n", config.Dir, server.Addr())
			return admin.Serve(cmd.Context(), server)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Addr, "listen", serving.DefaultAddr, "`address` to listen on; a bare port is on loopback, and 0.0.0.0:PORT on every interface")
	watch.addTo(cmd)
	flags.StringVar(&cacheSize, "cache-size", humanize.IBytes(fileserver.DefaultCacheSize), "most `bytes` in the cache")
	flags.BoolVar(&config.Dotfiles, "dotfiles", false, "serve names that begin with a dot (/.well-known is always served)")
	flags.BoolVar(&config.Listings, "listings", false, "list directories that have no index.html")
	flags.DurationVar(&config.Drain, "drain", serving.DefaultDrain, "how long to wait for responses in progress when stopping")
	return cmd
}
