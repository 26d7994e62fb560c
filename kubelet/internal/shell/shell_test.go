package shell

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/miekg/dns"
)

const hostSecret = "what only the host knows"

// A box is a container beside a host file that it must never reach.
type box struct {
	Container
	host string
}

func newBox(t testing.TB) box {
	t.Helper()
	b := box{host: t.TempDir(), Container: Container{
		Hostname: "web-0", Env: []string{"GREETING=hello"}, Dir: "/", Files: &Files{},
		Resolve: func(context.Context, *dns.Msg) (*dns.Msg, error) { return nil, errors.New("no DNS") },
	}}
	t.Cleanup(b.Files.Close)
	err := os.WriteFile(filepath.Join(b.host, "secret"), []byte("echo "+hostSecret), 0o700)
	for _, mount := range [][2]string{{"root", "/"}, {"data", "/data"}} {
		err = errors.Join(err, os.Mkdir(filepath.Join(b.host, mount[0]), 0o700))
		root, openErr := os.OpenRoot(filepath.Join(b.host, mount[0]))
		if err = errors.Join(err, openErr); err == nil {
			err = b.Files.Mount(Mount{Path: mount[1], Root: root})
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func (b box) run(ctx context.Context, input string, command ...string) (string, uint8) {
	var out bytes.Buffer
	code := Run(ctx, b.Container, command, Streams{In: strings.NewReader(input), Out: &out, Err: &out})
	return out.String(), code
}

// checkHost fails if the output shows the host's file, or if the host's folder has changed.
func (b box) checkHost(t *testing.T, out string) {
	t.Helper()
	entries, _ := os.ReadDir(b.host)
	secret, _ := os.ReadFile(filepath.Join(b.host, "secret"))
	if strings.Contains(out, hostSecret) || len(entries) != 3 || string(secret) != "echo "+hostSecret {
		t.Errorf("the host was reached: it has %v, and the output is %q", entries, out)
	}
}

func TestScripts(t *testing.T) {
	for script, want := range map[string]string{
		"echo a > /data/f; echo b >> /data/f; cat < /data/f | cat | cat": "a\nb\n0",
		"mkdir -p data/x/y; cd data; touch .h z; ls; ls -a x/..":         "x\nz\n.h\nx\nz\n0",
		"mkdir d; touch d/f; rm d; rm -rf d nope; ls":                    "rm: /d: Is a directory\ndata\n0",
		"touch /data/f; rm -r /data; ls /data":                           "rm: /data: Device or resource busy\n0",
		"export A=1; B=2; env; sh -c 'echo $A$B $1' sh x":                "A=1\nGREETING=hello\n1 x\n0",
		"echo $(hostname) {1..3} ${GREETING/l/L} $((6*7))":               "web-0 1 2 3 heLlo 42\n0",
		"touch a.x b.x; for f in *.x; do [ -f $f ] && echo $f; done":     "a.x\nb.x\n0",
		"greet() { echo $GREETING $1; }; greet you | cat":                "hello you\n0",
		"cat <<END | while read a; do echo got $a; done\n1\n2\nEND":      "got 1\ngot 2\n0",
		"x=$(exit 3); echo $?; set -e; false | true; false; echo no":     "3\n1",
		"echo 'echo from a file' > s; /bin/sh s; /bin/echo done":         "from a file\ndone\n0",
		"\ufeffecho a\r\necho b\r\n":                                     "a\nb\n0",
		"cat nope 2>/dev/null || cat nope":                               "cat: /nope: No such file or directory\n1",
		"set -eu; false && :; for i in 1; do echo $? ${no:-$i}; done":    "1 1\n0",
		"f() { echo $# \"$@\" $2; }; f 'a  b' c; x=y y=z; echo ${!x}":    "2 a  b c c\nz\n0",
		"echo a b > f; echo $(<f) \"$(echo $0 >&2; echo c 2>&1)\"":       "gosh\na b c\n0",
		"f=e; exec 2>$f; cat nope; read l < e; echo \"$l\"; cat < /":     "cat: /nope: No such file or directory\n1",
		"ls -Z":    "ls: unknown option -Z\n1",
		"echo a &": "sh: 1:1: this shell has no background jobs\n2",
	} {
		if out, code := newBox(t).run(t.Context(), "", "sh", "-c", script); fmt.Sprint(out, code) != want {
			t.Errorf("%s: got %q and %d, want %q", script, out, code, want)
		}
	}
}

func TestConversationRunsCommandsAsTheyAreCompleted(t *testing.T) {
	out, code := newBox(t).run(t.Context(), "cd /data\n\nif true\nthen pwd\nfi\necho a \\\nb\nexit 4\necho no\n", "sh")
	if want := "/data\na b\n"; out != want || code != 4 {
		t.Errorf("got %q and %d, want %q and 4", out, code, want)
	}
}

func TestUnknownCommandSaysWhichExist(t *testing.T) {
	out, code := newBox(t).run(t.Context(), "", "curl", "x")
	if code != 127 || !strings.Contains(out, "curl: not found") || !strings.Contains(out, "ls, mkdir, nslookup") {
		t.Errorf("got %q and %d", out, code)
	}
}

func TestNothingLeadsToTheHost(t *testing.T) {
	for _, script := range []string{
		"cat HOST/secret", "cat ../secret /../secret /data/../../secret", "cat /data/link", "cat /data/up/secret", "echo x > /data/link",
		"echo x > /data/up/new", "mkdir /data/up/new", "rm /data/up/secret", "cd /data/up && cat secret", "x=$(< HOST/secret); [ -n \"$x\" ]",
		"HOST/secret", "exec HOST/secret", "command HOST/secret", "builtin source HOST/secret", ". HOST/secret", "sh HOST/secret", "PATH=HOST secret",
		"type HOST/secret", "command -v HOST/secret", "test -e HOST/secret", "[[ -r HOST/secret ]]", "ls HOST", "ls HOST/*", "PWD=HOST; [ $(pwd -P) != / ]",
		"TMPDIR=HOST sh -c 'echo x > HOST/sh-interp-1'", "cat <(echo x)", "eval 'cat <(echo x)'", "trap 'echo x' EXIT", "[ ~root != '~root' ]",
	} {
		b := newBox(t)
		if err := errors.Join(os.Symlink(b.host+"/secret", b.host+"/data/link"), os.Symlink("..", b.host+"/data/up")); err != nil {
			t.Fatal(err)
		}
		out, code := b.run(t.Context(), "", "sh", "-c", strings.ReplaceAll(script, "HOST", b.host))
		b.checkHost(t, out)
		if code == 0 || !strings.Contains(script, "HOST") && strings.Contains(out, b.host) {
			t.Errorf("%s: got %q and %d, want a failure that shows nothing of the host", script, out, code)
		}
	}
}

func TestRunawayScriptsAreStopped(t *testing.T) {
	const big = "x=0123456789abcdef; for i in {1..12}; do x=$x$x; done; "
	for script, want := range map[string]string{
		big + "while :; do echo \"$x\"; done":                         "the limit on output is 16 MiB",
		big + "while :; do echo \"$x\"; done > f":                     "the limit on bytes written is 64 MiB",
		big + "y=$(while :; do echo \"$x\"; done)":                    "the limit on memory",
		big + "while :; do echo \"$x\"; done | cat":                   "the limit on work",
		big + "echo $x > f; cat f >> f":                               "the limit on bytes written",
		"x=a; for i in {1..99}; do x=$x$x; done":                      "the limit on variables",
		"set -- a; while :; do set -- $@ $@; done":                    "the limit on variables",
		"f() { f | f; }; f":                                           "the limit on nested calls",
		"echo sh s > s; sh s":                                         "the limit on nested shells",
		"printf %999999s {1..9999}":                                   "the limit on a printf field",
		"a=$x$x$x$x b=$a$a$a$a c=$b$b$b$b d=$c$c$c$c e=$d$d$d$d":      "too many expansions",
		"echo ${x//?/$x}":                                             "this shell has no",
		strings.Repeat("( ", 2000) + ":" + strings.Repeat(" )", 2000): "nested too deeply",
		strings.Repeat(":;", 40000):                                   "the limit on a script is 64 KiB",
	} {
		b := newBox(t)
		b.TimeLimit = time.Hour // or a slow machine would reach that limit first
		out, code := b.run(t.Context(), "", "sh", "-c", script)
		out = out[max(len(out)-200, 0):]
		if code == 0 || !strings.Contains(out, want) {
			t.Errorf("%.80s: got %q and %d, want %q", script, out, code, want)
		}
	}
}

func TestNoScriptTakesMuchMemory(t *testing.T) {
	const words = "x='a '; for i in {1..16}; do x=$x$x; done; "
	many := func(text string) string { return strings.Repeat(text, 200) }
	for _, script := range []string{
		"echo $(cat f)", "echo $(<f)", "echo `cat f | cat`", `echo "$(cat f)"`, "for w in $(cat f); do :; done", `echo ${no:-"$(cat f)"}`,
		"read a < f", "cat f | read a b",
		words + "echo " + many("$x"), words + "echo ${x//a/a a a a a a a a a a a a a a a}", words + "y=x; echo " + many("${!y}"),
		words + "set -- $x; x=; echo " + many(`"$@"`), words + `echo "` + many("$x") + `$(cat f)"`,
		words + "f() { for w in $x; do f; done; }; f", words + "f() { echo $x$(f); }; f",
		"touch {1..2000}; echo " + strings.Repeat("* ", 20000),
	} {
		b := newBox(t)
		b.TimeLimit = time.Hour
		if err := os.WriteFile(filepath.Join(b.host, "root", "f"), bytes.Repeat([]byte("a "), 15<<19), 0o600); err != nil {
			t.Fatal(err)
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		out, code := b.run(t.Context(), "", "sh", "-c", script)
		runtime.ReadMemStats(&after)
		// All that it ever allocates, of which it holds a part at a time.
		if taken := (after.TotalAlloc - before.TotalAlloc) >> 20; taken > 300 || code != 137 || !strings.Contains(out, "the limit on") {
			t.Errorf("%.100s: took %d MiB, and gave %.200q and %d", script, taken, out, code)
		}
	}
}

func TestACopyThatFeedsItselfEndsWithItsScript(t *testing.T) {
	for _, script := range []string{"echo a > f; cat f >> f", "echo a > f; cat f f f >> f 2>&1"} {
		b := newBox(t)
		b.TimeLimit = 50 * time.Millisecond
		out, _ := b.run(t.Context(), "", "sh", "-c", script)
		if info, err := os.Stat(filepath.Join(b.host, "root", "f")); !strings.Contains(out, "the limit on time") || err == nil && info.Size() > maxWritten/2 {
			t.Errorf("%s: got %q, and wrote until another limit stopped it", script, out)
		}
	}
}

// slowTerminal takes a second for each write.
type slowTerminal struct{}

func (slowTerminal) Write(p []byte) (int, error) {
	<-time.After(time.Second)
	return len(p), nil
}

func TestSlowScriptIsStoppedByTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var errOut bytes.Buffer
		code := Run(t.Context(), newBox(t).Container, []string{"sh"}, Streams{In: strings.NewReader("while :; do echo; done\n"), Out: slowTerminal{}, Err: &errOut})
		if want := "sh: stopped: the limit on time is 10s\n"; errOut.String() != want || code != 137 {
			t.Errorf("got %q and %d, want %q", &errOut, code, want)
		}
	})
}

func FuzzScriptStaysInItsContainer(f *testing.F) {
	for _, script := range []string{"cat ../secret | cat > /data/f", "unset '' | cat", "x=$'\\0'; echo ${x@Q} ${x@z}", "set -x; a=1 b | c", "[ -O / ] && rm -rf /", "nslookup ."} {
		f.Add(script)
	}
	f.Fuzz(func(t *testing.T, script string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		b := newBox(t)
		out, _ := b.run(ctx, "", "sh", "-c", script)
		b.checkHost(t, out)
	})
}
