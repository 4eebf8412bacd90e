package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/waggle/waggle/internal/manual"
)

// Each application answers with the request's body, its client's address, and when it started.
var applications = map[string]string{
	"app.py": `def app(e, start):
    start("200 OK", [])
    return [e["wsgi.input"].read(), " {HTTP_X_FORWARDED_FOR} {HTTP_X_REQUEST_START}".format(**e).encode()]`,
	"config.ru": `run ->(e) { [200, {}, ["#{e["rack.input"].read} #{e["HTTP_X_FORWARDED_FOR"]} #{e["HTTP_X_REQUEST_START"]}"]] }`,
	"server.js": `require("http").createServer(async (r, w) => {
	for await (const part of r) w.write(part)
	w.end(" " + r.headers["x-forwarded-for"] + " " + r.headers["x-request-start"])
}).listen(process.env.PORT, "127.0.0.1")`,
	"index.php": `<?php echo file_get_contents("php://input"), " $_SERVER[REMOTE_ADDR] $_SERVER[HTTP_X_REQUEST_START]";`,
}

// need returns the first program that matches a pattern.
func need(t *testing.T, pattern string) string {
	for _, dir := range append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin") {
		if found, _ := filepath.Glob(filepath.Join(dir, pattern)); found != nil {
			return found[0]
		}
	}
	if os.Getenv("CI") == "" {
		t.Skip(pattern, " is not installed")
	}
	t.Fatal(pattern, " is not installed")
	return ""
}

// recipe returns the blocks in one language under a heading of the page on deployment.
func recipe(t *testing.T, heading, language string) (code string) {
	pages := manual.Pages(t)
	page := pages[slices.IndexFunc(pages, func(p manual.Page) bool { return filepath.Base(p.Path) == "deployment.md" })]
	_, section, _ := strings.Cut(page.Text, "\n## "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n## ")
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(section, -1) {
		code += block[1]
	}
	return code
}

func startPHP(t *testing.T, dir string) (socket string) {
	socket = dir + "/php-fpm.sock"
	writeText(dir+"/fpm.conf", fmt.Sprintf("[global]\nerror_log=%s/fpm.log\n[www]\nlisten=%s\npm=static\npm.max_children=2\n", dir, socket))
	launch(t, exec.CommandContext(t.Context(), need(t, "php-fpm*"), "-n", "--nodaemonize", "--allow-to-run-as-root", "-y", dir+"/fpm.conf"))
	eventually(t, "PHP-FPM", func() bool { _, err := os.Stat(socket); return err == nil })
	return socket
}

func TestTheRecipesWorkBehindNginx(t *testing.T) {
	for heading, program := range map[string]string{"gunicorn": "gunicorn", "Puma": "puma", "Node": "node", "PHP-FPM": "php-fpm*"} {
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			need(t, program)
			dir, front := t.TempDir(), freeAddress(t)
			local := []string{"listen 80;", "listen " + front + ";", "shop.example", "127.0.0.1", "/run/shop", dir, "/run/php", dir, "/var/www/html", dir}
			for _, port := range []string{"8000", "8001", "8002", "8080"} {
				local = append(local, port, strings.TrimPrefix(freeAddress(t), "127.0.0.1:"))
			}
			here := strings.NewReplacer(local...).Replace
			for name, text := range applications {
				writeText(filepath.Join(dir, name), text)
			}
			must(0, os.Symlink(must(os.Executable()), dir+"/waggle"))
			want := "127.0.0.2, 127.0.0.1"
			if heading == "PHP-FPM" {
				startPHP(t, dir)
				want = "127.0.0.2"
			}
			// Packages of nginx come with a default site.
			writeText(dir+"/nginx.conf", `daemon off; master_process off; pid pid; events {}
				http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;`+
				"server { listen "+front+" default_server; return 404; }"+
				here(recipe(t, "Behind nginx", "nginx")+recipe(t, heading, "nginx"))+"}")
			for line := range strings.Lines(here(recipe(t, heading, "sh")) + need(t, "nginx") + " -e stderr -p . -c nginx.conf") {
				cmd := exec.CommandContext(t.Context(), "env", strings.Fields(line)...)
				cmd.Dir, cmd.Env = dir, append(os.Environ(), beWaggle+"=1", "PATH="+dir+":"+os.Getenv("PATH"))
				launch(t, cmd)
			}

			elsewhere := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}
			client := &http.Client{Transport: &http.Transport{DialContext: elsewhere.DialContext}}
			defer client.CloseIdleConnections()
			order := func() string {
				return ask(t, client, http.MethodPost, "http://"+front+"/orders/1", "order", "X-Forwarded-For", "forged", "X-Real-IP", "192.0.2.1")
			}
			eventually(t, "an answer", func() bool { return strings.HasPrefix(order(), "200") })
			for range 10 {
				if got := order(); !regexp.MustCompile(`^200 order ` + want + ` t=\d{10}\.\d{3}$`).MatchString(got) {
					t.Fatalf("got %q", got)
				}
			}
		})
	}
}

func TestPointingTheProxyAtPHPFPMSaysWhatIsWrong(t *testing.T) {
	socket := startPHP(t, t.TempDir())
	for _, flags := range []string{"", " --health-path /ping"} {
		addr := freeAddress(t)
		p := launch(t, waggleProcess(t, "proxy --to unix:"+socket+" --listen "+addr+flags))
		if p.awaitWords("proxying", 1); flags == "" && !strings.HasPrefix(get(t, "http://"+addr), "502") {
			t.Error("the request did not get 502")
		}
		p.awaitWords(`speaks FastCGI and not HTTP: put nginx or Caddy before it, as \"PHP-FPM\" in docs/deployment.md`, 1)
	}
}

func deployFile(name string) string {
	return string(must(os.ReadFile(filepath.Join(manual.Root, "deploy", name))))
}

// checkDeployed checks a command line, with settings in place of the file that it names.
func checkDeployed(t *testing.T, args []string, settings string) {
	file := filepath.Join(t.TempDir(), "waggle.yaml")
	writeText(file, settings)
	args[slices.Index(args, "/etc/waggle/waggle.yaml")] = file
	if out, err := execute(t, append(args[1:], "--check")...); err != nil || !strings.Contains(out, "\nto: ") {
		t.Errorf("%q: %v\n%s", args, err, out)
	}
}

func TestTheSystemdUnits(t *testing.T) {
	service := deployFile("waggle.service")
	checkDeployed(t, strings.Fields(regexp.MustCompile(`ExecStart=(.*)`).FindStringSubmatch(service)[1]), deployFile("waggle.yaml"))
	if _, err := exec.LookPath("systemd-analyze"); err != nil {
		t.Skip("systemd is not installed")
	}
	dir, self := t.TempDir(), must(os.Executable()) // it wants each program to exist
	writeText(dir+"/waggle.service", strings.NewReplacer("/usr/local/bin/waggle", self, "/bin/kill", self).Replace(service))
	writeText(dir+"/waggle.socket", deployFile("waggle.socket"))
	out, err := exec.CommandContext(t.Context(), "systemd-analyze", "verify", dir+"/waggle.service", dir+"/waggle.socket").CombinedOutput()
	if err != nil || strings.Contains(string(out), "waggle.s") {
		t.Errorf("%v: %s", err, out)
	}
}

func TestTheImageAndTheSidecar(t *testing.T) {
	var args []string
	must(0, json.Unmarshal([]byte(regexp.MustCompile(`ENTRYPOINT (.*)`).FindStringSubmatch(deployFile("Dockerfile"))[1]), &args))
	var settings string
	for document := range strings.SplitSeq(deployFile("kubernetes.yaml"), "\n---\n") {
		var object struct {
			Data map[string]string
			Spec struct {
				Template struct {
					Spec struct{ Containers []struct{ Args []string } }
				}
			}
		}
		must(0, yaml.Unmarshal([]byte(document), &object))
		settings = cmp.Or(settings, object.Data["waggle.yaml"])
		for _, container := range object.Spec.Template.Spec.Containers {
			args = append(args, container.Args...)
		}
	}
	checkDeployed(t, args, settings)
}
