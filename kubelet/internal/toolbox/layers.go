package toolbox

import (
	"io/fs"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

const nginxVersion = "1.29.1"

// A layer adds files to an image.
type layer func(files)

type files struct{ *vfs.Tree }

func build(layers []layer) *vfs.Tree {
	f := files{vfs.NewTree(vfs.Folder(0o755), time.Date(2025, time.September, 1, 0, 0, 0, 0, time.UTC))}
	runtime(f)
	for _, add := range layers {
		add(f)
	}
	return f.Tree
}

// each adds an entry under several names.
func (f files) each(names string, entry vfs.Entry) {
	for name := range strings.FieldsSeq(names) {
		f.Add(name, entry)
	}
}

func (f files) folders(names string) { f.each(names, vfs.Folder(0o755)) }

// partial adds folders that have more in them in the real image.
func (f files) partial(names string) {
	f.each(names, vfs.Entry{Mode: fs.ModeDir | 0o755, Partial: true})
}

// unmodelled notes what the real image has in a folder, and ours has not.
func (f files) unmodelled(folder, names string) {
	for name := range strings.FieldsSeq(names) {
		f.Add(folder+"/"+name, vfs.Entry{Unmodelled: true})
	}
}

func (f files) text(name, text string) { f.Add(name, vfs.Entry{Mode: 0o644, Text: text}) }

func (f files) programs(folder, names string) {
	for name := range strings.FieldsSeq(names) {
		f.Add(folder+"/"+name, vfs.ProgramFile(name))
	}
}

func programs(folder, names string) layer { return func(f files) { f.programs(folder, names) } }

// runtime is what every container is given.
func runtime(f files) {
	f.partial("/dev /proc /sys /sys/fs /sys/fs/cgroup")
	f.each("/sys/fs/cgroup/cpu.max /sys/fs/cgroup/memory.max", vfs.Entry{Mode: 0o444, Generated: true})
	f.each("/dev/null /dev/zero /dev/random /dev/urandom /dev/tty /dev/stdin /dev/stdout /dev/stderr", vfs.Entry{Mode: fs.ModeDevice | fs.ModeCharDevice | 0o666})
	f.each("/dev/shm /tmp", vfs.Folder(0o777|fs.ModeSticky))
	f.each("/etc/hostname /etc/hosts /etc/resolv.conf", vfs.Entry{Mode: 0o644, Generated: true})
	f.Add("/root", vfs.Folder(0o700))
	f.unmodelled("/etc", "mtab")
}

func busybox(f files) {
	f.programs("/bin", "busybox "+appletsBin+" "+appletsSbin+" "+appletsUsrBin+" "+appletsUsrSbin+" "+otherApplets)
	f.folders("/usr/sbin /var/spool/mail /var/www")
	f.partial("/lib")
	f.Add("/home", vfs.Entry{Mode: fs.ModeDir | 0o755, UID: 65534, GID: 65534})
	f.Add("/lib64", vfs.Link("lib"))
	f.Add("/usr/bin/env", vfs.Link("../../bin/env"))
	f.unmodelled("/etc", "localtime network nsswitch.conf shadow")
	f.text("/etc/passwd", `root:x:0:0:root:/root:/bin/sh
daemon:x:1:1:daemon:/usr/sbin:/bin/false
bin:x:2:2:bin:/bin:/bin/false
sys:x:3:3:sys:/dev:/bin/false
www-data:x:33:33:www-data:/var/www:/bin/false
nobody:x:65534:65534:nobody:/home:/bin/false
`)
	f.text("/etc/group", "root:x:0:\ndaemon:x:1:\nbin:x:2:\nsys:x:3:\nwheel:x:10:root\nwww-data:x:33:\nusers:x:100:\nnobody:x:65534:\nnogroup:x:65534:\n")
}

const (
	alpinePasswd = `root:x:0:0:root:/root:/bin/sh
bin:x:1:1:bin:/bin:/sbin/nologin
daemon:x:2:2:daemon:/sbin:/sbin/nologin
guest:x:405:100:guest:/dev/null:/sbin/nologin
nobody:x:65534:65534:nobody:/:/sbin/nologin
`
	alpineGroup  = "root:x:0:root\nbin:x:1:\ndaemon:x:2:\nwheel:x:10:\nwww-data:x:82:\nusers:x:100:\nnogroup:x:65533:\nnobody:x:65534:\n"
	debianPasswd = `root:x:0:0:root:/root:/bin/bash
daemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin
bin:x:2:2:bin:/bin:/usr/sbin/nologin
sys:x:3:3:sys:/dev:/usr/sbin/nologin
www-data:x:33:33:www-data:/var/www:/usr/sbin/nologin
nobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin
`
	debianGroup = "root:x:0:\ndaemon:x:1:\nbin:x:2:\nsys:x:3:\nadm:x:4:\nwww-data:x:33:\nstaff:x:50:\nusers:x:100:\nnogroup:x:65534:\n"
)

// distribution is what Alpine and Debian share.
func distribution(f files) {
	f.folders("/home /media /mnt /opt /srv /run/lock /usr/local/bin /usr/local/lib /usr/local/share /var/local /var/log /var/mail /var/opt /var/spool")
	f.partial("/usr/lib /usr/share /var/cache /var/lib")
	f.Add("/var/tmp", vfs.Folder(0o777|fs.ModeSticky))
	f.Add("/var/run", vfs.Link("/run"))
	f.Add("/var/lock", vfs.Link("/run/lock"))
	f.unmodelled("/etc", "fstab issue logrotate.d motd nsswitch.conf opt profile profile.d protocols services shadow shells ssl sysctl.conf sysctl.d")
}

func alpine(f files) {
	distribution(f)
	f.programs("/bin", "busybox bbconfig "+appletsBin)
	f.programs("/sbin", "apk inotifyd ldconfig "+appletsSbin)
	f.programs("/usr/bin", appletsUsrBin+" "+alpineUsrBin)
	f.programs("/usr/sbin", "rfkill "+appletsUsrSbin)
	f.partial("/lib")
	f.unmodelled("/etc", "apk busybox-paths.d crontabs inittab modprobe.d modules network periodic secfixes.d securetty ssl1.1")
	f.text("/etc/passwd", alpinePasswd)
	f.text("/etc/group", alpineGroup)
	f.text("/etc/alpine-release", "3.22.1\n")
	f.text("/etc/os-release", "NAME=\"Alpine Linux\"\nID=alpine\nVERSION_ID=3.22.1\nPRETTY_NAME=\"Alpine Linux v3.22\"\n")
}

func debian(f files) {
	distribution(f)
	f.programs("/usr/bin", debianUsrBin)
	f.programs("/usr/sbin", debianUsrSbin)
	for _, name := range []string{"bin", "sbin", "lib"} {
		f.Add(name, vfs.Link("usr/"+name))
	}
	f.folders("/boot /usr/local/etc /usr/local/sbin /usr/src")
	f.unmodelled("/", "lib64")
	f.unmodelled("/root", ".bashrc .profile")
	f.unmodelled("/var/log", "apt dpkg.log")
	f.unmodelled("/etc", `alternatives apt bash.bashrc cron.d cron.daily debconf.conf default dpkg environment gai.conf gshadow host.conf init.d
		ld.so.cache ld.so.conf ld.so.conf.d localtime login.defs machine-id pam.d security skel systemd terminfo timezone`)
	f.text("/etc/passwd", debianPasswd)
	f.text("/etc/group", debianGroup)
	f.text("/etc/debian_version", "12.12\n")
	f.text("/etc/os-release", "PRETTY_NAME=\"Debian GNU/Linux 12 (bookworm)\"\nNAME=\"Debian GNU/Linux\"\nVERSION_ID=\"12\"\nVERSION_CODENAME=bookworm\nID=debian\n")
}

func ubuntu(f files) {
	f.programs("/usr/bin", procps)
	f.programs("/usr/sbin", "sysctl")
	f.Add("/home/ubuntu", vfs.Entry{Mode: fs.ModeDir | 0o750, UID: 1000, GID: 1000})
	f.text("/etc/passwd", debianPasswd+"ubuntu:x:1000:1000:Ubuntu:/home/ubuntu:/bin/bash\n")
	f.text("/etc/group", debianGroup+"ubuntu:x:1000:\n")
	f.text("/etc/lsb-release", "DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE=24.04\nDISTRIB_CODENAME=noble\n")
	f.text("/etc/os-release", "PRETTY_NAME=\"Ubuntu 24.04 LTS\"\nNAME=\"Ubuntu\"\nVERSION_ID=\"24.04\"\nVERSION_CODENAME=noble\nID=ubuntu\nID_LIKE=debian\n")
}

func netshoot(f files) {
	f.programs("/usr/bin", netshootUsrBin)
	f.programs("/bin", "bash")
	f.Add("/bin/zsh", vfs.ProgramFile("bash"))
	f.partial("/etc /usr/bin /usr/sbin /usr/local/bin")
}

func bashLayer(f files) {
	f.programs("/usr/local/bin", "bash bashbug")
	f.Add("/usr/local/bin/docker-entrypoint.sh", vfs.Entry{Mode: 0o755, Text: `#!/bin/sh
case "$1" in -*) exec bash "$@" ;; esac
exec "$@"
`})
}

// additions are where someone's own image has its own files.
func additions(f files) { f.partial("/ /opt /srv") }

func curlLayer(f files) {
	f.programs("/usr/bin", "curl")
	f.Add("/home/curl_user", vfs.Entry{Mode: fs.ModeDir | 0o755, UID: 100, GID: 101})
	f.unmodelled("/", "cacert.pem")
	f.text("/etc/passwd", alpinePasswd+"curl_user:x:100:101::/home/curl_user:/sbin/nologin\n")
	f.text("/etc/group", alpineGroup+"curl_group:x:101:curl_user\n")
	f.Add("/entrypoint.sh", vfs.Entry{Mode: 0o755, Text: `#!/bin/sh
case "$1" in -*) exec curl "$@" ;; esac
if command -v "$1" >/dev/null; then exec "$@"; fi
exec curl "$@"
`})
}

func page(title, text string) string {
	return "<!DOCTYPE html>\n<html>\n<head>\n<title>" + title + "</title>\n</head>\n<body>\n<h1>" + title + "</h1>\n<p>" + text + "</p>\n</body>\n</html>\n"
}

func nginxLayer(f files) {
	passwd, group := debianPasswd, debianGroup
	if f.Has("/etc/alpine-release") {
		passwd, group = alpinePasswd, alpineGroup
	}
	f.text("/etc/passwd", passwd+"nginx:x:101:101:nginx user:/nonexistent:/bin/false\n")
	f.text("/etc/group", group+"nginx:x:101:\n")
	f.programs("/usr/sbin", "nginx nginx-debug update-ca-certificates")
	f.programs("/usr/bin", "curl envsubst njs openssl")
	f.Add("/docker-entrypoint.sh", vfs.Entry{Mode: 0o755, Text: "#!/bin/sh\nexec \"$@\"\n"})
	f.partial("/docker-entrypoint.d")
	f.folders("/var/cache/nginx")
	f.unmodelled("/run", "nginx.pid")
	f.unmodelled("/tmp", "nginx.pid")
	f.Add("/var/log/nginx/access.log", vfs.Link("/dev/stdout"))
	f.Add("/var/log/nginx/error.log", vfs.Link("/dev/stderr"))
	f.unmodelled("/etc/nginx", "fastcgi_params mime.types modules scgi_params uwsgi_params")
	f.text("/etc/nginx/nginx.conf", "user nginx;\nworker_processes auto;\n\nevents {}\n\nhttp {\n    include /etc/nginx/conf.d/*.conf;\n}\n")
	f.text("/etc/nginx/conf.d/default.conf", "server {\n    listen 80;\n    server_name localhost;\n\n    location / {\n        root /usr/share/nginx/html;\n        index index.html;\n    }\n}\n")
	nginxPage(f)
	f.text("/usr/share/nginx/html/50x.html", page("Error", "The server could not answer."))
}

func httpdLayer(f files) {
	f.programs("/usr/local/apache2/bin", "ab apachectl apxs htdigest htpasswd httpd rotatelogs")
	f.programs("/usr/local/bin", "httpd-foreground")
	f.programs("/usr/bin", "openssl")
	f.partial("/usr/local/apache2/logs")
	f.unmodelled("/usr/local/apache2", "build cgi-bin conf error icons include modules")
	f.text("/usr/local/apache2/htdocs/index.html", "<html><body><h1>It works!</h1></body></html>\n")
}

// wellStocked is for an image that has more programs than is known.
func wellStocked(f files) {
	f.programs("/usr/bin", procps+" "+genericUsrBin)
	f.partial("/usr/bin /usr/sbin")
}

// generic stands for an image of which nothing is known.
func generic(f files) {
	debian(f)
	wellStocked(f)
	f.text("/etc/os-release", "PRETTY_NAME=\"miniplane's stand-in for an image\"\nNAME=miniplane\nID=linux\n")
	f.partial("/ /etc /home /opt /run /srv /usr /usr/local /usr/local/bin /usr/local/etc /var /var/log")
}

// bootcampLayer has the file that Kubernetes's first tutorial has its reader look at.
func bootcampLayer(f files) {
	f.text("/server.js", "// In the real image, this is a Node.js server that greets with its hostname on port 8080.\n// In miniplane, a built-in profile gives that answer.\n")
}

func nginxPage(f files) {
	f.text("/usr/share/nginx/html/index.html", page("Welcome to nginx!", "A simulated nginx serves this page from /usr/share/nginx/html."))
}
