package network

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"path"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

// A download is a run of wget, which prints as busybox's does.
type download struct {
	*client
	request
	output, folder                    string
	quiet, spider, showHeader, resume bool
	timeout                           *time.Duration
	// opened says that the output has been, so that the next URL is added to it.
	opened bool
}

func wget(c *client) int {
	d := &download{client: c}
	o := newOptions()
	o.StringVarP(&d.output, "output-document", "O", "", "")
	o.StringVarP(&d.folder, "directory-prefix", "P", "", "")
	o.BoolVarP(&d.quiet, "quiet", "q", false, "")
	o.BoolVar(&d.spider, "spider", false, "")
	o.BoolVarP(&d.showHeader, "server-response", "S", false, "")
	o.StringVar(&d.body, "post-data", "", "")
	d.timeout = o.seconds("timeout", "T", 900*time.Second)
	agent, headers, upload := o.StringP("user-agent", "U", "Wget", ""), o.StringArray("header", nil, ""), o.String("post-file", "", "")
	o.BoolVarP(&d.resume, "continue", "c", false, "")
	messages := o.StringP("output-file", "o", "", "")
	// busybox takes these, and ignores them.
	o.StringP("tries", "t", "", "")
	o.StringP("no", "n", "", "")
	o.ignore([2]string{"no-check-certificate"}, [2]string{"no-verbose"}, [2]string{"no-cache"})
	if err := o.parse(c, c.Args[1:]); err != nil || o.NArg() == 0 {
		return c.fail(err, 1, "Usage: wget [-qS] [--spider] [-O FILE] [-P DIR] [--header STR] [--post-data STR] [-U AGENT] [-T SEC] URL...")
	}
	if *messages != "" && *messages != "-" {
		file, err := c.Open(*messages, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
		if err != nil {
			return c.fail(err, 1, "wget: can't open '%s': %s", *messages, reason(err))
		}
		defer file.Close()
		c.Stderr = file
	}
	if *upload != "" {
		content, err := c.readFile(*upload, maxUpload)
		if err != nil {
			return c.fail(err, 1, "wget: can't open '%s': %s", *upload, reason(err))
		}
		d.body = string(content)
	}
	d.method, d.headers = http.MethodGet, append([]string{"User-Agent: " + *agent, "Accept: */*", "Connection: close"}, *headers...)
	if o.Changed("post-data") || *upload != "" {
		d.method = http.MethodPost
	}
	for _, text := range o.Args() {
		if err := d.fetch(text); err != nil {
			return c.fail(err, 1, "wget: %v", err)
		}
	}
	return 0
}

func (d *download) say(format string, args ...any) {
	if !d.quiet {
		fmt.Fprintf(d.Stderr, format+"\n", args...)
	}
}

func (d *download) fetch(text string) error {
	const mostRedirects = 16
	name := ""
	for range mostRedirects {
		u, err := d.parseURL(text)
		if _, lacking := errors.AsType[lack](err); lacking {
			return err
		} else if err != nil {
			return fmt.Errorf("bad address '%s'", text)
		}
		name = cmp.Or(name, d.output, path.Join(d.folder, fileOf(u, "index.html")))
		next, err := d.fetchOnce(u, name)
		if next == nil {
			return err
		}
		text = next.String()
	}
	return errors.New("too many redirections")
}

// fileOf returns the last part of a URL's path, or else the fallback.
func fileOf(u *url.URL, fallback string) string {
	return cmp.Or(u.Path[strings.LastIndexByte(u.Path, '/')+1:], fallback)
}

func (d *download) fetchOnce(u *url.URL, name string) (next *url.URL, _ error) {
	addresses, err := d.resolve(u.Hostname(), kernel.Forever)
	if err != nil {
		return nil, worded(err, "bad address '%s'", u.Host)
	}
	to := netip.AddrPortFrom(addresses[0], portOf(u))
	d.say("Connecting to %s (%s)", u.Host, to)
	connection, err := d.dial(to, corev1.ProtocolTCP, *d.timeout)
	if err != nil {
		return nil, wgetError(err, "can't connect to remote host (%s): %s", to.Addr(), reason(err))
	}
	defer connection.Close()
	d.url = u
	answer, err := roundTrip(connection, d.request, within(*d.timeout))
	if err != nil {
		return nil, wgetError(err, "error getting response: %s", reason(err))
	}
	if d.showHeader {
		if err := d.standIn(connection, d.Stderr); err != nil {
			return nil, err
		}
		fmt.Fprintf(d.Stderr, "  %s\n  \n", strings.Join(answer.head, "\n  "))
	}
	switch next = answer.redirect(u); {
	case next != nil:
		return next, nil
	case answer.status/100 != 2:
		return nil, fmt.Errorf("server returned error: %s", answer.head[0])
	case d.spider:
		d.say("remote file exists")
		return nil, nil
	}
	return nil, d.keep(connection, answer, name)
}

func (d *download) keep(from conn, answer *reply, name string) error {
	out, before, after := d.Stdout, "writing to stdout", "written to stdout"
	if name != "-" {
		mode := os.O_EXCL
		if d.output != "" && d.opened {
			mode = os.O_APPEND
		} else if d.output != "" || d.resume { // no server here sends a part, so it starts again
			mode = os.O_TRUNC
		}
		file, err := d.Open(name, os.O_WRONLY|os.O_CREATE|mode, 0o666)
		if err != nil {
			return fmt.Errorf("can't open '%s': %s", name, reason(err))
		}
		defer file.Close()
		out, before, after, d.opened = file, "saving to '"+name+"'", "'"+name+"' saved", true
	}
	// Without -O the file is mostly a side effect of trying the connection.
	if err := d.standIn(from, out); err != nil && d.output != "" {
		return err
	}
	d.say("%s", before)
	size, err := answer.save(out)
	if _, writing := errors.AsType[writeError](err); writing {
		return fmt.Errorf("write error: %s", reason(err))
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("connection closed prematurely")
	} else if err != nil {
		return wgetError(err, "read error: %s", reason(err))
	}
	d.say("%-20.20s 100%% |%s| %5d  0:00:00 ETA\n%s", path.Base(name), strings.Repeat("*", 32), size, after)
	return nil
}

func wgetError(err error, format string, args ...any) error {
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return errors.New("download timed out")
	}
	return worded(err, format, args...)
}

// worded returns an error in a program's words, unless it is a lack.
func worded(err error, format string, args ...any) error {
	if _, lacking := errors.AsType[lack](err); lacking {
		return err
	}
	return fmt.Errorf(format, args...)
}
