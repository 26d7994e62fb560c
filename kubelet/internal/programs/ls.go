package programs

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/vfs"
)

const terminalWidth = 80

// A listed file has the name under which it is shown.
type listed struct {
	name string
	*vfs.Info
}

type lister struct {
	*command
	long          bool
	users, groups accounts
	begun         bool
}

func ls(c *command) {
	c.failure = pick(c, 1, 2)
	l := &lister{command: c, long: c.has("l", "n", "g", "o", "full-time")}
	if l.long && !c.has("n") {
		l.users, l.groups = c.users(), c.userGroups()
	}
	names := c.operands
	if len(names) == 0 {
		names = []string{"."}
	}
	var files, folders []listed
	for _, name := range names {
		info, err := c.stat(name, false)
		if err == nil && isLink(info) && (c.has("L", "H") || !l.long && !c.has("d", "F")) {
			if target, err := c.peek(name, true); err == nil {
				info = target
			}
		}
		switch {
		case err != nil && c.gnu:
			c.cannot("access", name, err)
		case err != nil:
			c.failOn(name, err)
		case info.IsDir() && !c.has("d"):
			folders = append(folders, listed{name, info})
		default:
			files = append(files, listed{name, info})
		}
	}
	l.show(l.sorted(files))
	l.begun = len(files) > 0
	for _, folder := range l.sorted(folders) {
		l.showFolder(folder.name, len(names) > 1 || c.has("R"))
	}
}

func (l *lister) sorted(files []listed) []listed {
	by := l.last("t", "S")
	slices.SortStableFunc(files, func(a, b listed) int {
		order := 0
		switch by {
		case "t":
			order = b.ModTime().Compare(a.ModTime())
		case "S":
			order = cmp.Compare(b.Size(), a.Size())
		}
		return cmp.Or(order, cmp.Compare(a.name, b.name))
	})
	if l.has("r") {
		slices.Reverse(files)
	}
	return files
}

func (l *lister) showFolder(name string, titled bool) {
	children, err := l.list(name)
	if l.cannot(pick(l.command, "open", "open directory"), name, err) || l.stopped {
		return
	}
	if titled {
		if l.begun {
			l.print("\n")
		}
		l.println(name + ":")
	}
	l.begun = true
	var files []listed
	for _, own := range []string{".", ".."} {
		if l.last("a", "A") != "a" {
			break
		}
		if info, err := l.peek(join(name, own), true); err == nil {
			files = append(files, listed{own, info})
		}
	}
	for _, child := range children {
		if child.Name()[0] == '.' && !l.has("a", "A") {
			continue
		}
		file := listed{child.Name(), child}
		if isLink(child) && l.has("L") {
			if target, err := l.peek(join(name, file.name), true); err == nil {
				file.Info = target
			}
		}
		files = append(files, file)
	}
	if l.long {
		var total int64
		for _, file := range files {
			total += allocated(file.Info)
		}
		l.println("total " + l.amount(total, 1024))
	}
	l.show(l.sorted(files))
	for _, file := range files {
		if l.has("R") && file.IsDir() && file.name != "." && file.name != ".." {
			l.showFolder(join(name, file.name), true)
		}
	}
}

// allocated returns the bytes that a file would take on a usual disk.
func allocated(info *vfs.Info) int64 {
	const block = 4096
	if isLink(info) {
		return 0
	}
	return (info.Size() + block - 1) / block * block
}

// amount returns bytes in units, or with -h for people.
func (c *command) amount(bytes, unit int64) string {
	if !c.has("h") {
		return strconv.FormatInt((bytes+unit-1)/unit, 10)
	}
	if bytes < 1024 {
		return strconv.FormatInt(bytes, 10)
	}
	size, prefixes := float64(bytes)/1024, "KMGTPE"
	for size >= 1024 {
		size, prefixes = size/1024, prefixes[1:]
	}
	switch {
	case !c.gnu:
		return fmt.Sprintf("%.1f%c", size, prefixes[0])
	case size > 9.9:
		return fmt.Sprintf("%.0f%c", math.Ceil(size), prefixes[0])
	}
	return fmt.Sprintf("%.1f%c", math.Ceil(size*10)/10, prefixes[0])
}

func (l *lister) label(file listed) string {
	switch mode := file.Mode(); {
	case mode.IsDir() && l.has("F", "p"):
		return file.name + "/"
	case isLink(file.Info) && l.long:
		return file.name + " -> " + file.Target
	case isLink(file.Info) && l.has("F"):
		return file.name + "@"
	case mode&0o111 != 0 && l.has("F"):
		return file.name + "*"
	}
	return file.name
}

func (l *lister) show(files []listed) {
	switch layout := l.last("1", "C"); {
	case len(files) == 0:
	case l.long:
		l.showLong(files)
	case layout == "C" || layout == "" && l.Terminal():
		l.showColumns(files)
	default:
		for _, file := range files {
			l.println(l.label(file))
		}
	}
}

func (l *lister) showColumns(files []listed) {
	width := 0
	for _, file := range files {
		width = max(width, len(l.label(file))+2)
	}
	columns := max(terminalWidth/width, 1)
	rows := (len(files) + columns - 1) / columns
	for row := range rows {
		line := ""
		for i := row; i < len(files); i += rows {
			line += fmt.Sprintf("%-*s", width, l.label(files[i]))
		}
		l.println(strings.TrimRight(line, " "))
	}
}

func (l *lister) showLong(files []listed) {
	widths := pick(l.command, [4]int{4, 8, 8, 9}, [4]int{})
	if !l.gnu && l.has("h") {
		widths[3] = 7
	}
	rows := make([][4]string, len(files))
	for i, file := range files {
		l.Work(1 + (len(l.users)+len(l.groups))/16)
		rows[i] = [4]string{strconv.Itoa(file.Links), l.users.label(file.UID), l.groups.label(file.GID), l.amount(file.Size(), 1)}
		for column, cell := range rows[i] {
			if l.gnu {
				widths[column] = max(widths[column], len(cell))
			}
		}
	}
	now := l.Now()
	for i, file := range files {
		line := fmt.Sprintf("%s %*s ", modeString(file.Mode()), widths[0], rows[i][0])
		if !l.has("g") {
			line += fmt.Sprintf("%-*s ", widths[1], rows[i][1])
		}
		if !l.has("o") {
			line += fmt.Sprintf("%-*s ", widths[2], rows[i][2])
		}
		layout := "Jan _2 15:04"
		if age := now.Sub(file.ModTime()); l.has("full-time") {
			layout = pick(l.command, "2006-01-02 15:04:05 -0700", fullTime)
		} else if age > 182*24*time.Hour || age < -time.Hour {
			layout = "Jan _2  2006"
		}
		l.printf("%s%*s %s %s\n", line, widths[3], rows[i][3], file.ModTime().UTC().Format(layout), l.label(file))
	}
}

const fullTime = "2006-01-02 15:04:05.000000000 -0700"

// kindOf returns a file's type as find and stat name it.
func kindOf(mode fs.FileMode) (letter byte, words string) {
	switch {
	case mode.IsDir():
		return 'd', "directory"
	case mode&fs.ModeSymlink != 0:
		return 'l', "symbolic link"
	case mode&fs.ModeDevice != 0:
		return 'c', "character special file"
	}
	return 'f', "regular file"
}

func modeString(mode fs.FileMode) string {
	text := []byte(mode.Perm().String())
	if letter, _ := kindOf(mode); letter != 'f' {
		text[0] = letter
	}
	for i, special := range []fs.FileMode{fs.ModeSetuid, fs.ModeSetgid, fs.ModeSticky} {
		if at := 3 + 3*i; mode&special != 0 && text[at] == 'x' {
			text[at] = "sst"[i]
		} else if mode&special != 0 {
			text[at] = "SST"[i]
		}
	}
	return string(text)
}
