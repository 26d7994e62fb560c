package programs

import (
	"cmp"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
)

func gzipProgram(c *command) {
	c.Hold(zipBytes)
	unzips := c.name != "gzip" || c.has("d")
	convert := c.zip
	if unzips {
		convert = c.unzip
	}
	for name, in := range c.opened(inputs(c.operands)) {
		if name == "-" || c.has("c") || c.name == "zcat" {
			c.failOn(name, convert(c, in))
			continue
		}
		to := name + ".gz"
		if stem, ok := strings.CutSuffix(name, ".tgz"); ok && unzips {
			to = stem + ".tar"
		} else if stem, ok := strings.CutSuffix(name, ".gz"); ok && unzips {
			to = stem
		} else if unzips {
			c.failf("%s: unknown suffix - ignored", name)
			continue
		}
		c.convertFile(name, to, func(out io.ReadWriter) error { return convert(out, in) })
	}
}

func (c *command) convertFile(from, to string, convert func(io.ReadWriter) error) {
	info, err := c.stat(from, true)
	if c.failOn(from, err) {
		return
	}
	flag, made := os.O_WRONLY|os.O_CREATE|os.O_EXCL, false
	if c.has("f") {
		flag ^= os.O_EXCL | os.O_TRUNC
	}
	err = c.withFile(to, flag, info.Mode().Perm(), func(out io.ReadWriter) error {
		made = true
		return convert(out)
	})
	switch {
	case c.failOn(to, err):
		if made {
			_ = c.files().Remove(c.abs(to)) // it has been reported
		}
	case !c.has("k"):
		c.cannot("remove", from, c.files().Remove(c.abs(from)))
	}
}

func (c *command) zip(out io.Writer, in io.Reader) error {
	level, _ := strconv.Atoi(cmp.Or(c.last("1", "2", "3", "4", "5", "6", "7", "8", "9"), "6"))
	c.Work(500)
	zip, err := gzip.NewWriterLevel(out, level)
	if err != nil {
		return err
	}
	return errors.Join(c.copy(meteredWriter{c, zip}, in), zip.Close())
}

func (c *command) unzip(out io.Writer, in io.Reader) error {
	zip, err := gzip.NewReader(in)
	if err != nil {
		return errors.New("not in gzip format")
	}
	_, err = io.Copy(out, meteredReader{c, zip})
	return err
}
