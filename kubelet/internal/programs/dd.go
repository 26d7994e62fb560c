package programs

import (
	"fmt"
	"io"
	"os"
	"strings"
)

// dd copies blocks. A block is as large as one read gives, unless iflag=fullblock.
func dd(c *command) {
	for _, operand := range c.operands {
		name, value, _ := strings.Cut(operand, "=")
		if !ddUnderstands(name, value) {
			c.lack("dd %s", operand)
		}
		c.options = append(c.options, option{name, value})
	}
	size, count, skip, seek := c.count("bs", 512), c.count("count", -1), c.count("skip", 0), c.count("seek", 0)
	if size == 0 || max(count, skip, seek) > 1<<62/max(size, 1) {
		c.fatalf("invalid number")
	}
	for _, in := range c.opened([]string{c.value("if", "-")}) {
		var out io.Writer = c
		if name := c.value("of", ""); name != "" {
			file, err := c.openAt(name, seek*size, !strings.Contains(c.value("conv", ""), "notrunc"))
			if c.cannot("open", name, err) {
				return
			}
			defer file.Close()
			out = file
		}
		_ = c.copy(io.Discard, io.LimitReader(in, skip*size))
		c.copyBlocks(out, in, size, count)
	}
}

func ddUnderstands(name, value string) bool {
	switch name {
	case "if", "of", "bs", "count", "skip", "seek":
		return true
	case "status":
		return value == "none" || value == "noxfer" || value == "progress"
	case "conv", "iflag", "oflag":
		for flag := range strings.SplitSeq(value, ",") {
			if !syntax("notrunc fsync fdatasync fullblock direct dsync").has(flag) {
				return false
			}
		}
		return true
	}
	return false
}

func (c *command) openAt(name string, offset int64, cut bool) (io.WriteCloser, error) {
	file, err := c.Open(name, os.O_WRONLY|os.O_CREATE, 0o666)
	seeker, isFile := file.(io.Seeker)
	if err != nil || !isFile {
		return file, err
	}
	ok := false
	defer func() {
		if !ok {
			file.Close()
		}
	}()
	if cut {
		err = c.resize(name, 0, func(int64) int64 { return offset })
	}
	if err == nil {
		_, err = seeker.Seek(offset, io.SeekStart)
	}
	ok = err == nil
	return file, err
}

func (c *command) copyBlocks(out io.Writer, in io.Reader, size, count int64) {
	start := c.Now()
	c.Hold(int(min(size, 32<<20))) // the real one has a block in memory
	var whole, partial, total int64
	buffer := make([]byte, min(size, chunkBytes))
	// Only a pipe gives less than it is asked for.
	fills := c.has("if") || strings.Contains(c.value("iflag", ""), "fullblock")
	var readErr, writeErr error
	for whole+partial != count && readErr == nil && writeErr == nil {
		var block int64
		for block < size && readErr == nil && writeErr == nil {
			wanted := min(size-block, chunkBytes)
			var n int
			n, readErr = in.Read(buffer[:wanted])
			c.Work(1)
			if n > 0 {
				_, writeErr = out.Write(buffer[:n])
			}
			block += int64(n)
			if int64(n) < wanted && !fills {
				break
			}
		}
		total += block
		if block == size {
			whole++
		} else if block > 0 {
			partial++
		}
	}
	if readErr != nil {
		c.readFailed(readErr)
	}
	c.failOn("error writing '"+c.value("of", "")+"'", writeErr)
	if status := c.value("status", ""); status != "none" && !c.stopped {
		fmt.Fprintf(c.Stderr, "%d+%d records in\n%[1]d+%[2]d records out\n", whole, partial)
		if status != "noxfer" {
			fmt.Fprintf(c.Stderr, "%d bytes copied, %.3f s\n", total, c.Now().Sub(start).Seconds())
		}
	}
}
