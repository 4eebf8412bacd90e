package wagglecaddy

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// The application asks the fixture's upstream before it answers /hold, so a test decides when it ends.
const application = `<?php
if ($_SERVER['REQUEST_URI'] == '/hold') file_get_contents('http://%s/hold');
echo $_SERVER['REQUEST_URI'], ' ', strlen(file_get_contents('php://input'));
`

// startPHP returns the socket of a PHP-FPM with two workers.
func (f *fixture) startPHP() string {
	programs, _ := filepath.Glob("/usr/sbin/php-fpm*")
	if path, err := exec.LookPath("php-fpm"); err == nil {
		programs = []string{path}
	}
	if len(programs) == 0 && os.Getenv("CI") == "" {
		f.Skip("PHP-FPM is not installed")
	} else if len(programs) == 0 {
		f.Fatal("PHP-FPM is not installed")
	}
	socket := filepath.Join(f.dir, "fpm.sock")
	f.write("fpm.conf", fmt.Sprintf("[global]\nerror_log = %s/fpm.log\n[www]\nlisten = %s\npm = static\npm.max_children = 2\n", f.dir, socket))
	fpm := exec.CommandContext(f.Context(), programs[0], "--nodaemonize", "--allow-to-run-as-root", "--no-php-ini", "--fpm-config", filepath.Join(f.dir, "fpm.conf"))
	fpm.Cancel = func() error { return fpm.Process.Signal(syscall.SIGTERM) } // so that it takes its workers with it
	fpm.Stderr = f.Output()
	if err := fpm.Start(); err != nil {
		f.Fatal(err)
	}
	f.Cleanup(func() { _ = fpm.Wait() })
	f.until("PHP-FPM listens", func() bool {
		conn, err := new(net.Dialer).DialContext(f.Context(), "unix", socket)
		return err == nil && conn.Close() == nil
	})
	return socket
}

func TestPHPRecipe(t *testing.T) {
	f := newFixture(t)
	f.write("index.php", fmt.Sprintf(application, f.upstream))
	f.write("admin.php", "<?php echo 'admin';")
	f.write("style.css", "body {}")
	recipe := strings.NewReplacer("example.com", "SITE", "/srv/app/public", "DIR", "/run/php/php-fpm.sock", f.startPHP()).Replace(blocks(t, "caddyfile")[0])
	f.loadSites(recipe)

	f.want(f.get("/"), http.StatusOK, "/ 0")
	f.want(f.get("/7?page=2"), http.StatusOK, "/7?page=2 0")
	f.want(f.send(f.request(t.Context(), http.MethodPost, "/8", strings.NewReader(large[:1<<20]))), http.StatusOK, "/8 1048576")
	f.want(f.get("/style.css"), http.StatusOK, "body {}")
	f.await(0, 0)
	if got := f.classes(); f.stats().Finished != 3 || !slices.Equal(got, []string{"GET /", "GET /{id}", "POST /{id}"}) {
		t.Errorf("%d finished, in the classes %q", f.stats().Finished, got)
	}

	f.loadSites(strings.Replace(recipe, "waggle\n", "waggle {\nlimit 1\n}\n", 1))
	left := f.dial("GET /hold", "\r\n")
	c := f.next("/hold")
	left.Close()
	script, page := f.get("/admin.php"), f.get("/9")
	f.await(1, 2)
	f.want(f.get("/style.css"), http.StatusOK, "body {}")
	f.await(1, 2)
	c.end()
	f.want(script, http.StatusOK, "admin")
	f.want(page, http.StatusOK, "/9 0")
}
