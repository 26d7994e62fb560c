package network

import (
	"errors"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"strings"

	miniplanev1 "github.com/miniplane/miniplane/api/v1"
	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// file answers from the folder that a listener serves.
func (l listener) file(request *http.Request) *response {
	files, name := l.container.Box().Files, path.Join("/", l.serve.Root, path.Clean("/"+request.URL.Path))
	info, err := files.Stat(name)
	wantsFolder := strings.HasSuffix(request.URL.Path, "/") || request.URL.Path == ""
	switch {
	case err != nil:
	case info.IsDir() && !wantsFolder:
		r := l.errorPage(http.StatusMovedPermanently)
		r.location = (&url.URL{Path: path.Clean("/"+request.URL.Path) + "/", RawQuery: request.URL.RawQuery}).String()
		return r
	case info.IsDir():
		name = path.Join(name, "index.html")
		info, err = files.Stat(name)
		if err != nil && l.serve.Like != "" {
			err = fs.ErrPermission // it would list the folder, and may not
		}
	case wantsFolder:
		err = fs.ErrNotExist
	}
	var body kernel.File
	if err == nil && info.Mode().IsRegular() {
		body, err = files.OpenFile(name, os.O_RDONLY, 0)
	}
	switch {
	case errors.Is(err, fs.ErrPermission):
		return l.errorPage(http.StatusForbidden)
	case err != nil || body == nil:
		return l.errorPage(http.StatusNotFound)
	case request.Method != http.MethodGet && request.Method != http.MethodHead && l.serve.Like == miniplanev1.LikeNginx:
		body.Close()
		return l.errorPage(http.StatusMethodNotAllowed)
	}
	return &response{status: http.StatusOK, kind: kindOf(name), size: info.Size(), modified: info.ModTime(), body: body}
}

// kindOf has its own table, since package mime reads the host's.
func kindOf(name string) string {
	switch extension := strings.TrimPrefix(path.Ext(name), "."); extension {
	case "html", "htm":
		return "text/html"
	case "txt":
		return "text/plain"
	case "css", "xml":
		return "text/" + extension
	case "js":
		return "application/javascript"
	case "json", "pdf", "wasm":
		return "application/" + extension
	case "png", "gif", "jpeg", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "svg":
		return "image/svg+xml"
	}
	return "application/octet-stream"
}
