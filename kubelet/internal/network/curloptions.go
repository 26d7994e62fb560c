package network

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// curlOptions is curl's command line.
type curlOptions struct {
	urls, outputs, headers           []string
	method, body, format, dumpHeader string

	silent, showError, noMeter, verbose, include, location, remoteName bool
	failSilently, failWithBody, retryRefused, retryAll                 bool

	retries                                       int
	maxTime, connectTimeout, retryDelay, retryFor *time.Duration
}

func readCurlOptions(c *client) (*curlOptions, error) {
	v, o := &curlOptions{}, newOptions()
	o.StringArrayVar(&v.urls, "url", nil, "")
	o.StringArrayVarP(&v.outputs, "output", "o", nil, "")
	o.StringVarP(&v.method, "request", "X", "", "")
	o.StringVarP(&v.format, "write-out", "w", "", "")
	o.StringVarP(&v.dumpHeader, "dump-header", "D", "", "")
	o.BoolVarP(&v.silent, "silent", "s", false, "")
	o.BoolVarP(&v.showError, "show-error", "S", false, "")
	o.BoolVar(&v.noMeter, "no-progress-meter", false, "")
	o.BoolVarP(&v.verbose, "verbose", "v", false, "")
	o.BoolVarP(&v.include, "include", "i", false, "")
	o.BoolVarP(&v.location, "location", "L", false, "")
	o.BoolVarP(&v.remoteName, "remote-name", "O", false, "")
	o.BoolVarP(&v.failSilently, "fail", "f", false, "")
	o.BoolVar(&v.failWithBody, "fail-with-body", false, "")
	o.BoolVar(&v.retryRefused, "retry-connrefused", false, "")
	o.BoolVar(&v.retryAll, "retry-all-errors", false, "")
	o.IntVar(&v.retries, "retry", 0, "")
	v.maxTime, v.connectTimeout = o.seconds("max-time", "m", kernel.Forever), o.seconds("connect-timeout", "", kernel.Forever)
	v.retryDelay, v.retryFor = o.seconds("retry-delay", "", kernel.Forever), o.seconds("retry-max-time", "", kernel.Forever)
	head := o.BoolP("head", "I", false, "")
	o.ignore([2]string{"insecure", "k"}, [2]string{"ipv4", "4"}, [2]string{"no-buffer", "N"}, [2]string{"globoff", "g"},
		[2]string{"compressed"}, [2]string{"http1.1"}, [2]string{"no-keepalive"})
	for _, forTLS := range [...]string{"cacert", "cert", "key"} {
		o.String(forTLS, "", "")
	}

	v.headers = []string{"User-Agent: curl/8", "Accept: */*"}
	header := func(name, letter string, line func(string) string) {
		o.FuncP(name, letter, "", func(value string) error {
			v.headers = append(v.headers, line(value))
			return nil
		})
	}
	header("header", "H", func(line string) string { return line })
	header("user-agent", "A", func(agent string) string { return "User-Agent: " + agent })
	header("referer", "e", func(page string) string { return "Referer: " + page })
	header("user", "u", func(user string) string {
		return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user))
	})
	var data []string
	for _, name := range [...][2]string{{"data", "d"}, {"data-binary"}, {"json"}} {
		o.FuncP(name[0], name[1], "", func(value string) error {
			data = append(data, value)
			return nil
		})
	}
	raw := o.StringArray("data-raw", nil, "")

	if err := o.parse(c, c.Args[1:]); err != nil {
		return nil, err
	}
	v.urls = append(v.urls, o.Args()...)
	if len(v.urls) == 0 {
		return nil, errors.New("try 'curl --help' for more information")
	}
	if !o.Changed("globoff") && strings.ContainsAny(strings.ReplaceAll(strings.Join(v.urls, ""), "[::", ""), "[{") {
		return nil, lack("curl's ranges and sets in a URL")
	}
	if o.Changed("json") {
		v.headers = append(v.headers, "Content-Type: application/json")
	}
	if err := c.readUploads(data); err != nil {
		return nil, err
	}
	v.body = strings.Join(append(data, *raw...), "&")
	switch {
	case *head:
		v.method, v.include = cmp.Or(v.method, http.MethodHead), true
	case len(data)+len(*raw) > 0:
		v.method = cmp.Or(v.method, http.MethodPost)
	}
	v.method = cmp.Or(v.method, http.MethodGet)
	return v, nil
}

// readUploads puts a file's content in the place of each @FILE.
func (c *client) readUploads(data []string) error {
	for i, value := range data {
		name, isFile := strings.CutPrefix(value, "@")
		if !isFile {
			continue
		}
		if name == "-" {
			name = "/dev/stdin"
		}
		content, err := c.readFile(name, maxUpload)
		if err != nil {
			return fmt.Errorf("Failed to open %s", name)
		}
		c.Hold(len(content))
		data[i] = string(content)
	}
	return nil
}
