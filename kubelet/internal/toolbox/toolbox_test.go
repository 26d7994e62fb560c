package toolbox

import "testing"

func TestOf(t *testing.T) {
	for image, want := range map[string]struct {
		name    string
		busybox bool
		has     string
		lacks   string
	}{
		"busybox":                                {"busybox", true, "/bin/wget", "/usr/bin/curl"},
		"registry.k8s.io/busybox:1.27.2":         {"busybox", true, "/bin/nslookup", "/bin/bash"},
		"localhost:5000/alpine@sha256:0123":      {"alpine", true, "/sbin/apk", "/bin/bash"},
		"radial/busyboxplus:curl":                {"busybox", true, "/usr/bin/curl", "/sbin/apk"},
		"curlimages/curl:8.9.1":                  {"curl", true, "/entrypoint.sh", "/bin/bash"},
		"docker.io/library/debian:bookworm-slim": {"debian", false, "/usr/bin/apt-get", "/usr/bin/ps"},
		"debian:jessie-slim":                     {"debian", false, "/usr/bin/ping", "/sbin/apk"},
		"ubuntu:24.04":                           {"ubuntu", false, "/usr/bin/ps", "/usr/bin/curl"},
		"nginx:1.14.2":                           {"nginx", false, "/usr/bin/curl", "/usr/bin/wget"},
		"public.ecr.aws/nginx/nginx:1-alpine":    {"nginx", true, "/usr/bin/wget", "/bin/bash"},
		"httpd:2.4":                              {"httpd", false, "/usr/local/apache2/htdocs/index.html", "/usr/bin/curl"},
		"bitnami/nginx":                          {"", true, "/usr/bin/wget", "/usr/share/nginx"},
		"busybox/shop:alpine":                    {"", true, "/usr/bin/ps", "/sbin/apk"},
		"":                                       {"", true, "/usr/bin/sh", "/sbin/apk"},
	} {
		got := Of(image)
		if got.Name() != want.name || got.Busybox() != want.busybox || !got.Files().Has(want.has) || got.Files().Has(want.lacks) {
			t.Errorf("%s: got %q, busybox %v, %v and %v; want %+v", image, got.Name(), got.Busybox(), got.Files().Has(want.has), got.Files().Has(want.lacks), want)
		}
	}
}
