// Package programs has the programs of a toolbox, but for the shell and those that use the network.
//
// Each has busybox's messages and layouts or GNU's, as its image does, and takes most options of both. What the
// real one can do and ours can't is a [kernel.Proc.Lack], and never an error.
package programs

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"sync"

	"github.com/miniplane/miniplane/kubelet/internal/kernel"
)

type program struct {
	run    func(*command)
	syntax syntax
}

// Named returns a program, or nil if there is none of that name.
func Named(name string) kernel.Program { return all()[name] }

var all = sync.OnceValue(func() map[string]kernel.Program {
	ready := map[string]kernel.Program{}
	for name, program := range table() {
		ready[name] = func(p *kernel.Proc) int {
			c := &command{Proc: p, name: name, gnu: !p.Box.Image.Busybox(), failure: 1}
			c.parse(p.Args[1:], program.syntax)
			if !c.stopped {
				program.run(c)
			}
			return c.status
		}
	}
	return ready
})

func table() map[string]program {
	const (
		sums  = "c s b t check=c status=s quiet binary=b text=t"
		zips  = "c d f k n q 1 2 3 4 5 6 7 8 9 stdout=c decompress=d force=f keep=k no-name=n quiet=q fast=1 best=9"
		greps = `E F G i v c l L n H h o q s r R w x a e: f: m: A: B: C: #=C color? colour? line-buffered include: exclude: exclude-dir:
			extended-regexp=E fixed-strings=F ignore-case=i invert-match=v count=c files-with-matches=l line-number=n with-filename=H no-filename=h
			only-matching=o quiet=q silent=q no-messages=s recursive=r word-regexp=w line-regexp=x text=a regexp=e file=f max-count=m
			after-context=A before-context=B context=C`
	)
	return map[string]program{
		"arch":       {arch, ""},
		"awk":        {awk, "+ F: v: f:"},
		"base64":     {base64Program, "d i w: decode=d ignore-garbage=i wrap=w"},
		"basename":   {basename, "+ a s: multiple=a suffix=s"},
		"busybox":    {busybox, "*"},
		"cat":        {cat, "n b u A E T v e t number=n"},
		"chgrp":      {chown, "h P no-dereference=h " + recursiveSyntax},
		"chmod":      {chmod, "*"},
		"chown":      {chown, "h P no-dereference=h " + recursiveSyntax},
		"clear":      {clearScreen, ""},
		"cmp":        {cmpProgram, "s silent=s quiet=s"},
		"comm":       {comm, "1 2 3"},
		"cp":         {cp, "a r=R R d P L H p f n u v s l T t: archive=a recursive=R dereference=L no-dereference=P preserve? no-preserve: force=f no-clobber=n update=u verbose=v no-target-directory=T target-directory=t remove-destination"},
		"cut":        {cut, "b: c: d: f: s n bytes=b characters=c delimiter=d fields=f only-delimited=s complement output-delimiter:"},
		"date":       {date, "u d: r: R I? s: utc=u universal=u date=d reference=r rfc-email=R rfc-2822=R iso-8601=I rfc-3339: set=s"},
		"dd":         {dd, ""},
		"df":         {df, "h k m P T human-readable=h portability=P print-type=T"},
		"diff":       {diff, "u U: q s a N unified=u brief=q report-identical-files=s text=a new-file=N"},
		"dirname":    {dirname, ""},
		"dos2unix":   {dos2unix, ""},
		"du":         {du, "a s h k m c b x d: all=a summarize=s human-readable=h total=c bytes=b max-depth=d"},
		"egrep":      {grep, greps},
		"env":        {env, "+ i 0 u: ignore-environment=i null=0 unset=u"},
		"envsubst":   {envsubst, ""},
		"expr":       {expr, "*"},
		"fallocate":  {fallocate, "l: length=l"},
		"fgrep":      {grep, greps},
		"find":       {find, "*"},
		"fold":       {fold, "w: b #=w width=w bytes=b"},
		"grep":       {grep, greps},
		"groups":     {groups, ""},
		"gunzip":     {gzipProgram, zips},
		"gzip":       {gzipProgram, zips},
		"head":       {head, "n: c: q v #=n lines=n bytes=c quiet=q verbose=v"},
		"hostname":   {hostname, "f s d i I fqdn=f long=f short=s domain=d ip-address=i all-ip-addresses=I"},
		"id":         {id, "u g G n r user=u group=g groups=G name=n real=r"},
		"install":    {install, "d D c p v m: o: g: t: directory=d mode=m owner=o group=g target-directory=t verbose=v"},
		"killall":    {killall, "*"},
		"less":       {cat, ""},
		"ln":         {ln, "s f n T v symbolic=s force=f no-dereference=n no-target-directory=T verbose=v"},
		"ls":         {ls, "1 a A C d F p h l n g o L H R r S t color? full-time all=a almost-all=A directory=d classify=F human-readable=h dereference=L recursive=R reverse=r numeric-uid-gid=n"},
		"md5sum":     {checksum(md5.New), sums},
		"mkdir":      {mkdir, "p v m: parents=p verbose=v mode=m"},
		"mktemp":     {mktemp, "d t q u p: directory=d quiet=q dry-run=u tmpdir? suffix:"},
		"more":       {cat, ""},
		"mount":      {mount, ""},
		"mountpoint": {mountpoint, "q quiet=q"},
		"mv":         {mv, "f n v T t: force=f no-clobber=n verbose=v no-target-directory=T target-directory=t"},
		"nice":       {runOperands, "+ n: #=n adjustment=n"},
		"nl":         {nl, "b:"},
		"nohup":      {nohup, "+"},
		"od":         {od, "A: N: t: v c x"},
		"paste":      {paste, "s d: serial=s delimiters=d"},
		"pgrep":      {pgrep, "f x l a n o c v"},
		"pidof":      {pidof, "s"},
		"pkill":      {pkill, "*"},
		"printenv":   {printenv, ""},
		"ps":         {ps, "e A a x u f w o:"},
		"readlink":   {readlink, "f e m n canonicalize=f canonicalize-existing=e canonicalize-missing=m no-newline=n"},
		"realpath":   {realpath, "e m canonicalize-existing=e canonicalize-missing=m"},
		"rev":        {rev, ""},
		"rm":         {rm, "r=R R f d v recursive=R force=f dir=d verbose=v preserve-root no-preserve-root"},
		"rmdir":      {rmdir, "p parents=p ignore-fail-on-non-empty"},
		"sed":        {sed, "n E r=E s u z e: f: i? quiet=n silent=n regexp-extended=E separate=s unbuffered=u null-data=z expression=e file=f in-place=i"},
		"seq":        {seq, "*"},
		"setsid":     {runOperands, "+"},
		"sha1sum":    {checksum(sha1.New), sums},
		"sha256sum":  {checksum(sha256.New), sums},
		"sha512sum":  {checksum(sha512.New), sums},
		"shuf":       {shuf, "e n: i: echo=e head-count=n input-range=i"},
		"sleep":      {sleep, "*"},
		"sort":       {sortProgram, "n g h V r u f b s c k: t: o: numeric-sort=n human-numeric-sort=h version-sort=V reverse=r unique=u ignore-case=f stable=s key=k field-separator=t output=o"},
		"stat":       {stat, "L c: dereference=L format=c printf:"},
		"sync":       {func(*command) {}, "d f"},
		"tac":        {tac, ""},
		"tail":       {tail, "n: c: q v f F s: #=n lines=n bytes=c quiet=q verbose=v follow? retry sleep-interval=s"},
		"tar":        {tarProgram, "*"},
		"tee":        {tee, "a i append=a ignore-interrupts=i"},
		"time":       {timeProgram, "+ p"},
		"timeout":    {timeout, "+ s: k: signal=s kill-after=k preserve-status foreground"},
		"touch":      {touch, "c a m d: r: t: no-create=c date=d reference=r"},
		"tr":         {tr, "+ c C=c d s complement=c delete=d squeeze-repeats=s"},
		"truncate":   {truncate, "c s: no-create=c size=s"},
		"tty":        {tty, "s"},
		"uname":      {uname, "a s n r v m o all=a kernel-name=s nodename=n kernel-release=r machine=m operating-system=o"},
		"uniq":       {uniq, "c d u i count=c repeated=d unique=u ignore-case=i"},
		"unlink":     {rm, ""},
		"usleep":     {usleep, ""},
		"watch":      {watch, "+ n: t interval=n no-title=t"},
		"wc":         {wc, "l w c m L lines=l words=w bytes=c chars=m max-line-length=L"},
		"which":      {which, "a"},
		"whoami":     {whoami, ""},
		"xargs":      {xargs, "+ 0 r t n: I: d: P: L: null=0 no-run-if-empty=r verbose=t max-args=n delimiter=d max-procs=P"},
		"yes":        {yes, "*"},
		"zcat":       {gzipProgram, zips},
	}
}
