// Package toolbox models the images whose commands are run: their settings, their files, and which
// programs they have.
package toolbox

import (
	"path"
	"strings"
	"sync"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

// Image is what is known of an image. It is shared, so never change it.
type Image struct {
	Entrypoint, Cmd, Env []string
	User                 vfs.User
	// Dir is the working directory.
	Dir string

	name    string
	busybox bool
	files   func() *vfs.Tree
	// homes has the home folders of the users beside root that scripts run as.
	homes map[int]string
}

// Name is such as "busybox" or "debian", and empty for an image that is not modelled.
func (i *Image) Name() string { return i.name }

// Busybox reports whether its tools have busybox's options and messages, and not GNU's.
func (i *Image) Busybox() bool { return i.busybox }

// Files returns its files, which are made on first use.
func (i *Image) Files() *vfs.Tree { return i.files() }

// Home returns what HOME is for a user.
func (i *Image) Home(uid int) string {
	if uid == 0 {
		return "/root"
	}
	if home, ok := i.homes[uid]; ok {
		return home
	}
	return "/"
}

// Of returns the model of an image, under any registry and tag. One that is not modelled has no Name,
// and every common program.
func Of(image string) *Image {
	reference, _, _ := strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(reference), ":")
	owner := path.Base(path.Dir(reference))
	// Another's image of a server's name has its own folders and entry point.
	official := owner == "." || owner == "library" || strings.ContainsAny(owner, ".:") || owner == "localhost"
	switch {
	case name == "curl" && owner == "appropriate", name == "curl" && owner == "alpine":
		name = "alpine-curl"
	case name == "busyboxplus" && tag != "curl":
		name = "busybox"
	case name == "nginx" || name == "httpd":
		if !official && owner != "nginx" {
			name = ""
		} else if strings.Contains(tag, "alpine") {
			name += "-alpine"
		}
	case name == "nginx-alpine" || name == "httpd-alpine":
		name = ""
	}
	known := images()
	if model, ok := known[name]; ok {
		return model
	}
	return known[""]
}

const usualPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

var images = sync.OnceValue(func() map[string]*Image {
	known := map[string]*Image{}
	add := func(key, name string, busybox bool, command string, layers ...layer) *Image {
		known[key] = &Image{
			Cmd: strings.Fields(command), Env: []string{"PATH=" + usualPath}, Dir: "/", name: name, busybox: busybox,
			files: sync.OnceValue(func() *vfs.Tree { return build(layers) }),
		}
		return known[key]
	}
	add("", "", true, "", generic)
	add("busybox", "busybox", true, "sh", busybox)
	add("busyboxplus", "busybox", true, "/bin/sh", busybox, programs("/usr/bin", "curl"))
	add("alpine", "alpine", true, "/bin/sh", alpine)
	add("bash", "bash", true, "bash", alpine, programs("/usr/local/bin", "bash bashbug docker-entrypoint.sh"))
	add("debian", "debian", false, "bash", debian)
	add("ubuntu", "ubuntu", false, "/bin/bash", debian, ubuntu)
	add("netshoot", "netshoot", true, "zsh", alpine, netshoot).Dir = "/root"
	add("alpine-curl", "curl", true, "", alpine, programs("/usr/bin", "curl")).Entrypoint = []string{"/entrypoint.sh"}
	for _, key := range []string{"dnsutils", "jessie-dnsutils"} {
		add(key, "dnsutils", false, "bash", debian, programs("/usr/bin", "dig host nslookup nsupdate ping ip ss"))
	}

	curl := add("curl", "curl", true, "curl", alpine, curlUser)
	curl.Entrypoint, curl.Dir = []string{"/entrypoint.sh"}, "/home/curl_user"
	curl.User, curl.homes = vfs.User{UID: 100, GID: 101}, map[int]string{100: curl.Dir}
	known["alpine-curl"].files = curl.files

	for _, nginx := range []*Image{add("nginx", "nginx", false, "", debian, nginxLayer), add("nginx-alpine", "nginx", true, "", alpine, nginxLayer)} {
		nginx.Cmd = []string{"nginx", "-g", "daemon off;"}
		nginx.Env = append(nginx.Env, "NGINX_VERSION="+nginxVersion)
	}
	for _, httpd := range []*Image{add("httpd", "httpd", false, "", debian, httpdLayer), add("httpd-alpine", "httpd", true, "", alpine, httpdLayer)} {
		httpd.Cmd, httpd.Dir = []string{"httpd-foreground"}, "/usr/local/apache2"
		httpd.Env = []string{"PATH=/usr/local/apache2/bin:" + usualPath, "HTTPD_PREFIX=/usr/local/apache2"}
	}
	return known
})
