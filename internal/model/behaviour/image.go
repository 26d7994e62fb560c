package behaviour

import (
	"cmp"
	"slices"
	"strings"
)

const (
	dockerHub = "docker.io"
	// official is the folder of Docker Hub's own images.
	official = "library/"
)

// Image is the name of an image, with what its short form leaves out.
type Image struct {
	Registry, Path, Tag string
	written             string
}

// ParseImage takes a name apart. It refuses none, and is cheap enough for every sync of a pod, which the
// regular expressions of package reference are not.
func ParseImage(name string) Image {
	image := Image{Registry: dockerHub, written: name}
	name, _, _ = strings.Cut(name, "@")
	if first, rest, ok := strings.Cut(name, "/"); ok && (strings.ContainsAny(first, ".:") || first == "localhost") {
		image.Registry, name = first, rest
	}
	image.Path, image.Tag, _ = strings.Cut(name, ":")
	image.Tag = cmp.Or(image.Tag, "latest")
	if image.Registry == dockerHub && !strings.Contains(image.Path, "/") {
		image.Path = official + image.Path
	}
	return image
}

// Base returns the last part of the path, such as "nginx".
func (i Image) Base() string { return i.Path[strings.LastIndex(i.Path, "/")+1:] }

// official reports whether the image is one of Docker Hub's own, there or in a mirror.
func (i Image) official() bool {
	return !strings.Contains(i.Path, "/") || strings.HasSuffix("/"+i.Path, "/"+official+i.Base())
}

// RunsAsRoot reports whether it is a well-known image whose user is root. Of any other that is not known.
func (i Image) RunsAsRoot() bool {
	return i.official() && slices.Contains([]string{"alpine", "bash", "busybox", "debian", "httpd", "nginx", "postgres", "redis", "ubuntu"}, i.Base())
}

// fits reports whether a pattern matches the name as it is written, or its long or short form with or without the tag.
func (i Image) fits(pattern string) bool {
	names := []string{i.Registry + "/" + i.Path}
	if i.Registry == dockerHub {
		names = append(names, strings.TrimPrefix(i.Path, official))
	}
	for _, name := range names {
		if glob(pattern, name) || glob(pattern, name+":"+i.Tag) {
			return true
		}
	}
	return glob(pattern, i.written)
}

// glob matches a pattern in which * is any text. That of package path would stop at a slash.
func glob(pattern, text string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	text, ok := strings.CutPrefix(text, prefix)
	if !ok || !wild {
		return ok && text == ""
	}
	for {
		part, rest, more := strings.Cut(pattern, "*")
		if !more {
			return strings.HasSuffix(text, part)
		}
		if _, text, ok = strings.Cut(text, part); !ok {
			return false
		}
		pattern = rest
	}
}
