// Package toolbox models the images whose commands are run: their settings, their files, and which
// programs they have.
package toolbox

import (
	"path"
	"slices"
	"strconv"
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
}

// Name is such as "busybox" or "debian", and empty for an image that is not modelled.
func (i *Image) Name() string { return i.name }

// Busybox reports whether its tools have busybox's options and messages, and not GNU's.
func (i *Image) Busybox() bool { return i.busybox }

// Files returns its files, which are made on first use.
func (i *Image) Files() *vfs.Tree { return i.files() }

// Account returns a user's group and home folder, as a runtime finds them in the image's /etc/passwd.
func (i *Image) Account(uid int) (gid int, home string) {
	if uid == 0 {
		return 0, "/root"
	}
	for line := range strings.Lines(i.Files().Text("/etc/passwd")) {
		if row := strings.Split(line, ":"); row[2] == strconv.Itoa(uid) {
			gid, _ = strconv.Atoi(row[3]) // the file is our own
			return gid, row[5]
		}
	}
	return 0, "/"
}

// Of returns the model of an image, under any registry and tag. One that is not modelled has no Name,
// and every common program.
func Of(image string) *Image {
	reference, _, _ := strings.Cut(image, "@")
	name, tag, _ := strings.Cut(path.Base(reference), ":")
	release, _, _ := strings.Cut(tag, "-")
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
	case (name == "debian" || name == "ubuntu") && slices.Contains(oldReleases, release):
		name = "old-" + name
	case name == "nginx-alpine" || name == "httpd-alpine":
		name = ""
	}
	known := images()
	if model, ok := known[derived+name]; ok && !official {
		return model
	}
	if model, ok := known[name]; ok {
		return model
	}
	return known[""]
}

// derived starts the key of someone's own image that has a toolbox's name, and perhaps more files and another user.
const derived = "derived "

// oldReleases came with more programs than today's.
var oldReleases = []string{"7", "8", "9", "wheezy", "jessie", "stretch", "12.04", "14.04", "precise", "trusty"}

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
	add("kubernetes-bootcamp", "", true, "", generic, bootcampLayer)
	for _, key := range []string{"nginx-slim", "nginx-unprivileged"} {
		add(key, "", true, "", generic, nginxPage)
	}
	stock := func(name string, busybox bool, command string, layers ...layer) {
		add(name, name, busybox, command, layers...)
		add(derived+name, name, busybox, command, append(layers, additions)...)
	}
	stock("busybox", true, "sh", busybox)
	add("busyboxplus", "busybox", true, "/bin/sh", busybox, programs("/usr/bin", "curl"))
	stock("alpine", true, "/bin/sh", alpine)
	add("bash", "bash", true, "bash", alpine, bashLayer).Entrypoint = []string{"docker-entrypoint.sh"}
	stock("debian", false, "bash", debian)
	stock("ubuntu", false, "/bin/bash", debian, ubuntu)
	add("old-debian", "debian", false, "bash", debian, wellStocked)
	add("old-ubuntu", "ubuntu", false, "/bin/bash", debian, ubuntu, wellStocked)
	add("netshoot", "netshoot", true, "zsh", alpine, netshoot).Dir = "/root"
	add("alpine-curl", "curl", true, "", alpine, curlLayer).Entrypoint = []string{"/entrypoint.sh"}
	for _, key := range []string{"dnsutils", "jessie-dnsutils"} {
		add(key, "dnsutils", false, "bash", debian, wellStocked)
	}

	curl := add("curl", "curl", true, "curl", alpine, curlLayer)
	curl.Entrypoint, curl.Dir = []string{"/entrypoint.sh"}, "/home/curl_user"
	curl.User = vfs.User{UID: 100, GID: 101}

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
