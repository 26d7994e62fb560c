package programs

import (
	"archive/tar"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/miniplane/miniplane/kubelet/internal/toolbox"
)

func TestProgramsWaitOnClusterTime(t *testing.T) {
	for _, tc := range []struct {
		image, line string
		took        time.Duration
		status      int
	}{
		{"busybox", "sleep 1.5 1m", 61500 * time.Millisecond, 0},
		{"busybox", "usleep 250000", 250 * time.Millisecond, 0},
		{"busybox", "env A=1 nohup busybox sleep 2d", 48 * time.Hour, 0},
		{"busybox", "timeout 30 sleep infinity", 30 * time.Second, 143},
		{"debian", "timeout 30 tail -f /dev/null", 30 * time.Second, 124},
		{"debian", "timeout -s HUP -k 5 30 nohup sleep 1h", 35 * time.Second, 137},
		{"debian", "timeout 30 sleep 10", 10 * time.Second, 0},
	} {
		c := newContainer(t, tc.image, 0)
		r := c.Run(c.job(c.words(tc.line), ""), 100*time.Hour)
		if r.Took != tc.took || r.Status != tc.status {
			t.Errorf("%s: took %v with status %d, want %v and %d", tc.line, r.Took, r.Status, tc.took, tc.status)
		}
	}
}

func TestTailFollowsWithoutATimer(t *testing.T) {
	c := newContainer(t, "busybox", 0)
	c.write("log", "old\nlast\n", 0)
	plain, byName := c.begin("tail -n1 -f log"), c.begin("tail -qF log late")
	step := func(change func()) {
		change()
		c.Skip(time.Hour)
	}
	step(func() { c.write("log", "new\n", os.O_APPEND) })
	step(func() { c.write("log", "cut\n", os.O_TRUNC) })
	step(func() { c.write("late", "late\n", 0) })
	step(func() { c.want("mv log log.1", "") })
	step(func() { c.write("log", "two\n", 0) })
	step(func() { c.write("log.1", "moved\n", os.O_APPEND) })
	if got, want := plain.Stdout.String(), "last\nnew\ncut\nmoved\n"; got != want {
		t.Errorf("-f: got %q, want %q", got, want)
	}
	if got, want := byName.Stdout.String(), "old\nlast\nnew\ncut\nlate\ntwo\n"; got != want {
		t.Errorf("-F: got %q, want %q", got, want)
	}
	if c.Turns != 0 || plain.Exited || byName.Exited {
		t.Errorf("%d timers fired; exited: %v, %v", c.Turns, plain.Exited, byName.Exited)
	}
}

func TestProcessesAreListedAndSignalled(t *testing.T) {
	c := newContainer(t, "busybox", 0)
	first, second := c.begin("sleep 3600"), c.begin("tail -f /dev/null")
	c.want("ps", "  PID   USER     TIME  COMMAND\n      1 root      0:00 sleep 3600\n      2 root      0:00 tail -f /dev/null\n      3 root      0:00 ps\n")
	c.want("pgrep -f 'ta.*null'", "  2\n")
	c.want("pidof sleep", "  1\n")
	c.want("pkill -USR1 'sleep|tail'", "")
	c.want("killall tail", "! killall: tail: no process killed\n? 1\n")
	if first.Exited || second.Status != 128+10 {
		t.Errorf("the first process has exited: %v; the second's status is %d", first.Exited, second.Status)
	}
}

func TestAUserIsNotRoot(t *testing.T) {
	c := newContainer(t, "busybox", 1000)
	c.box.Groups = []int{33, 2000}
	c.want("id", "  uid=1000 gid=1000 groups=1000,33(www-data),2000\n")
	c.want("whoami", "! whoami: unknown uid 1000\n? 1\n")
	c.want("touch /etc/mine mine", "! touch: /etc/mine: Permission denied\n? 1\n")
	c.want("chown root mine", "! chown: mine: Operation not permitted\n? 1\n")
	c.want("sed -i s/root/me/ /etc/passwd", "! sed: can't edit '/etc/passwd': Permission denied\n? 1\n")
	c.want("ls /root", "! ls: can't open '/root': Permission denied\n? 1\n")
	c.want("cp -a /etc/passwd .", "")
	c.want("stat -c %u:%g passwd", "  1000:1000\n")
}

func TestWhatIsNotSimulatedIsALack(t *testing.T) {
	for line, want := range map[string]string{
		"grep -P x":                    "the option -P of grep",
		"ls --group-directories-first": "the option --group-directories-first of ls",
		`grep '\(a\)\1'`:               "a back-reference in a regular expression",
		"cat /proc/meminfo":            "the file /proc/meminfo",
		"cp -r /etc/ssl/certs .":       "the file /etc/ssl/certs",
		"tee /proc/sys/vm/swappiness":  "the file /proc/sys/vm/swappiness",
		"chown postgres .":             "the user or group postgres",
		"find . -inum 3":               "find -inum",
		"sed 'w out'":                  "the command w of sed",
		"date -d 'next friday'":        `the date "next friday"`,
		"env TZ=Asia/Tokyo date":       "the time zone Asia/Tokyo",
		`awk '{print | "sort"}'`:       `the awk program at "|"`,
		"dd conv=ucase":                "dd conv=ucase",
		"mount -t tmpfs none /mnt":     "the option -t of mount",
	} {
		c := newContainer(t, "debian", 0)
		job := c.job(c.words(line), "")
		job.Strict = true
		if r := c.Run(job, time.Minute); r.Lack != want || r.Stdout.Len()+r.Stderr.Len() > 0 {
			t.Errorf("%s: lacks %q and printed %q, want %q and nothing", line, r.Lack, r.Stdout.String()+r.Stderr.String(), want)
		}
		if r := c.Run(c.job(c.words(line), ""), time.Minute); r.Status == 0 || !strings.Contains(r.Stderr.String(), "not simulated: "+want) {
			t.Errorf("%s in an exec: status %d and %q", line, r.Status, r.Stderr.String())
		}
	}
}

func TestMemoryIsBounded(t *testing.T) {
	for _, line := range []string{
		"tail /dev/zero", "sort /dev/zero", "grep x /dev/zero", "tac /dev/zero", "diff /dev/zero /dev/null", "sed ':a;s/.*/&&/;ba'",
		"sed ':a;H;G;ba'", `awk 'BEGIN {s = "x"; while (1) s = s s}'`, "awk 'BEGIN {while (1) a[i++]}'", "awk 'function f() {f()} BEGIN {f()}'",
		"awk '{$1000000000 = 1}'", "shuf -i 1-1000000000000", "grep -E '(a{1000}b{1000}){1}(c{1000}d{1000}){1}(ab|cd){1000}'",
	} {
		c, killed := newContainer(t, "busybox", 0), false
		c.box.MemoryLimit.Store(2 << 20)
		c.box.OutOfMemory = func() { killed = true }
		if r := c.Run(c.job(c.words(line), "line\n"), time.Hour); !killed || r.Status != 137 {
			t.Errorf("%s: out of memory is %v, with status %d", line, killed, r.Status)
		}
	}
}

func TestEndlessProgramsAreThrottled(t *testing.T) {
	for _, line := range []string{"yes", "wc /dev/zero", "seq 1e18", "cmp /dev/zero /dev/zero", "dd if=/dev/zero of=/dev/null", "sed ':a;ba'", "awk 'BEGIN {for (;;);}'"} {
		c := newContainer(t, "busybox", 0)
		r := c.Run(c.job(c.words(line), "line\n"), 100*time.Millisecond)
		if busy, _ := c.box.Usage(); r.Exited || !busy {
			t.Errorf("%s: exited is %v, and busy %v", line, r.Exited, busy)
		}
	}
}

func TestALongLineIsSearchedPieceByPiece(t *testing.T) {
	c := newContainer(t, "busybox", 0)
	out, _, _ := c.run([]string{"sed", `s/^a\|\bb,/é/g`}, strings.Repeat("ab, b,", 20_000))
	if want := "éb, é" + strings.Repeat("ab, é", 19_999); out != want {
		t.Errorf("got %d bytes that begin %.20q, want %d", len(out), out, len(want))
	}
}

// These are the commands that kubectl cp sends.
func TestTarServesKubectl(t *testing.T) {
	var archive strings.Builder
	w := tar.NewWriter(&archive)
	for _, name := range []string{"site/index.html", "../../etc/passwd"} {
		if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o640, Size: 2, Uid: 501}); err != nil {
			t.Fatal(err)
		}
		_, _ = io.WriteString(w, "hi")
	}
	w.Close()
	c := newContainer(t, "nginx", 0)
	if _, errors, status := c.run(c.words("tar -xmf - -C /tmp"), archive.String()); status != 0 {
		t.Fatal(errors)
	}
	c.want("stat -c '%n %a %u %s' /tmp/site/index.html /tmp/etc/passwd", "  /tmp/site/index.html 640 501 2\n  /tmp/etc/passwd 640 501 2\n")

	out, _, _ := c.run(c.words("tar cf - /tmp/site"), "")
	got := ""
	for r := tar.NewReader(strings.NewReader(out)); ; {
		header, err := r.Next()
		if err != nil {
			break
		}
		text, _ := io.ReadAll(r)
		got += header.Name + "=" + string(text) + " "
	}
	if want := "tmp/site/= tmp/site/index.html=hi "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryProgramIsInSomeImage(t *testing.T) {
	for name := range table() {
		if !toolbox.Of("busybox").Files().Has("/bin/"+name) && !toolbox.Of("nginx").Files().Has("/usr/bin/"+name) {
			t.Errorf("no image has %s", name)
		}
	}
}

// FuzzProgramsNeverPanic gives a program arguments, one on each line, and an input.
func FuzzProgramsNeverPanic(f *testing.F) {
	for _, file := range []string{"real/text", "real/awk", "real/files", "own"} {
		scenario, err := os.ReadFile("testdata/" + file)
		if err != nil {
			f.Fatal(err)
		}
		for line := range strings.Lines(string(scenario)) {
			if line, ok := strings.CutPrefix(line, "$ "); ok && len(line)%4 == 0 {
				line, input, _ := strings.Cut(strings.TrimSpace(line), " <<< ")
				line, _, _ = strings.Cut(line, " | ")
				f.Add(strings.Join((&container{}).words(line), "\n"), unescape(input), len(input)%2 == 0)
			}
		}
	}
	f.Fuzz(func(t *testing.T, args, input string, gnu bool) {
		checkNoPanic(newContainer(t, map[bool]string{false: "busybox", true: "ubuntu"}[gnu], 0), strings.Split(args, "\n"), input)
	})
}

func checkNoPanic(c *container, args []string, input string) {
	job := c.job(args, input)
	job.Strict = true
	if r := c.Run(job, 50*time.Millisecond); strings.Contains(r.Lack, "cannot run that here") {
		c.t.Errorf("%q <<< %q: %s", args, input, r.Lack)
	}
	c.Do(job.Kill)
}
