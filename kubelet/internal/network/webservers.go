package network

import (
	"fmt"
	"io/fs"
	"net/netip"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A webServer is one that a script starts.
type webServer struct {
	serve   miniplanev1.Serve
	address netip.Addr
	// foreground keeps it from becoming a daemon.
	foreground bool
	// stopsAt are the signals at which it exits with 0.
	stopsAt []kernel.Signal
}

func (s *webServer) run(c *client) int {
	b, err := c.bind(s.address, tcp(s.serve.Port), &s.serve)
	if err != nil {
		return c.fail(err, 1, "%s: bind: %s", path.Base(c.Args[0]), reason(err))
	}
	serve := func(p *kernel.Proc) int {
		defer c.unbind(b)
		for _, signal := range s.stopsAt {
			p.Handle(signal, kernel.Catch)
		}
		for !p.Signalled() {
			p.Wait(new(kernel.Cond), kernel.Forever)
		}
		return 0
	}
	if s.foreground {
		return serve(c.Proc)
	}
	// A daemon that is killed before its first step never comes to its defer, so it opens the port itself.
	c.unbind(b)
	s.foreground = true
	daemon := c.Fork(func(p *kernel.Proc) int { return s.run(&client{Proc: p, network: c.network, container: c.container}) })
	daemon.Background = true
	daemon.Start()
	c.Delay(hop)
	return 0
}

// configured reports whether a volume or a script has changed a server's folder of settings, which we don't read.
func (c *client) configured(folder string) bool {
	return c.changedSinceStart(folder, 3) || slices.ContainsFunc(c.container.Spec().VolumeMounts, func(m corev1.VolumeMount) bool {
		return strings.HasPrefix(path.Clean(m.MountPath)+"/", folder+"/")
	})
}

func (c *client) changedSinceStart(folder string, depth int) bool {
	entries, _ := c.Box.Files.ReadDir(folder) // what is not there has not changed
	c.Work(walkSteps * (1 + len(entries)))
	return slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		if entry.IsDir() {
			return depth == 0 || c.changedSinceStart(path.Join(folder, entry.Name()), depth-1)
		}
		info, err := entry.Info()
		return err != nil || info.ModTime().Unix() >= c.container.Started().Unix()
	})
}

func nginx(c *client) int {
	s := &webServer{
		serve:   miniplanev1.Serve{Port: 80, Root: "/usr/share/nginx/html", Like: miniplanev1.LikeNginx},
		stopsAt: []kernel.Signal{kernel.SIGTERM, kernel.SIGQUIT, kernel.SIGINT},
	}
	if strings.Contains(c.container.Spec().Image, "unprivileged") {
		s.serve.Port = 8080
	}
	args := strings.Join(strings.Fields(strings.Join(c.Args[1:], " ")), " ")
	switch {
	case args == "-v":
		fmt.Fprintln(c.Stderr, "nginx version:", listener{container: c.container, serve: &s.serve}.software())
	case c.configured("/etc/nginx"):
		return c.Lack("nginx with settings of its own")
	case args == "-t":
		fmt.Fprint(c.Stderr, "nginx: the configuration file /etc/nginx/nginx.conf syntax is ok\nnginx: configuration file /etc/nginx/nginx.conf test is successful\n")
	case args == "-s reload":
	case args == "" || args == "-g daemon off;":
		s.foreground = args != ""
		return s.run(c)
	default:
		return c.Lack("nginx %s", args)
	}
	return 0
}

// httpd is Apache's in its image, and busybox's in any other.
func httpd(c *client) int {
	if c.Box.Image.Name() == "httpd" || path.Base(c.Args[0]) == "httpd-foreground" {
		return apache(c)
	}
	s, o := &webServer{}, newOptions()
	o.BoolVarP(&s.foreground, "foreground", "f", false, "")
	o.CountP("verbose", "v", "")
	listen, home := o.StringP("port", "p", "80", ""), o.StringP("home", "h", ".", "")
	if err := o.parse(c, c.Args[1:]); err != nil {
		return c.fail(err, 1, "httpd: %v", err)
	}
	colon := strings.LastIndexByte(*listen, ':')
	port, ok := parsePort((*listen)[colon+1:])
	if !ok {
		return c.fail(nil, 1, "httpd: bad port '%s'", *listen)
	}
	s.address, s.serve = bindAddress((*listen)[:max(colon, 0)]), miniplanev1.Serve{Port: int32(port), Root: c.Path(*home)}
	if _, err := c.Box.Files.ReadDir(s.serve.Root); err != nil {
		return c.fail(err, 1, "httpd: can't change directory to '%s': %s", *home, reason(err))
	}
	for _, name := range [...]string{path.Join(s.serve.Root, "cgi-bin"), "/etc/httpd.conf"} {
		if _, err := c.Box.Files.Stat(name); err == nil {
			return c.Lack("httpd with %s", name)
		}
	}
	return s.run(c)
}

func apache(c *client) int {
	args := strings.Join(c.Args[1:], "")
	switch {
	case args != "" && args != "-DFOREGROUND":
		return c.Lack("%s", strings.Join(c.Args, " "))
	case c.configured("/usr/local/apache2/conf"):
		return c.Lack("httpd with settings of its own")
	}
	const windowChanged = 28 // the image's signal to stop
	s := &webServer{
		serve:      miniplanev1.Serve{Port: 80, Root: "/usr/local/apache2/htdocs", Like: miniplanev1.LikeHTTPD},
		foreground: args != "" || path.Base(c.Args[0]) == "httpd-foreground",
		stopsAt:    []kernel.Signal{kernel.SIGTERM, kernel.SIGINT, windowChanged},
	}
	return s.run(c)
}
