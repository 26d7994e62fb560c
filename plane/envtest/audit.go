package envtest

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/miniplane/miniplane/apiserver"
)

// auditFlags say what is recorded, and where.
type auditFlags struct {
	policy, format, mode, version string
	file                          lumberjack.Logger
}

func (f *flags) addAudit() {
	set, a := f.set, &f.audit
	set.StringVar(&a.policy, "audit-policy-file", "", "")
	set.StringVar(&a.format, "audit-log-format", "json", "")
	set.StringVar(&a.mode, "audit-log-mode", "blocking", "")
	set.StringVar(&a.version, "audit-log-version", "audit.k8s.io/v1", "")
	set.StringVar(&a.file.Filename, "audit-log-path", "", "")
	set.IntVar(&a.file.MaxAge, "audit-log-maxage", 0, "")
	set.IntVar(&a.file.MaxBackups, "audit-log-maxbackup", 0, "")
	set.IntVar(&a.file.MaxSize, "audit-log-maxsize", 0, "")
	set.BoolVar(&a.file.Compress, "audit-log-compress", false, "")
}

// openAudit records nothing unless there is both a policy and a path, as upstream. Every mode writes at once.
func (f *flags) openAudit(stdout io.Writer) error {
	a, out := &f.audit, io.Discard
	switch {
	case a.file.Filename == "":
	case a.format != "json" && a.format != "legacy":
		return fmt.Errorf("--audit-log-format: %q is neither json nor legacy", a.format)
	case a.mode != "batch" && a.mode != "blocking" && a.mode != "blocking-strict":
		return fmt.Errorf("--audit-log-mode: %q is none of batch, blocking and blocking-strict", a.mode)
	case a.version != "audit.k8s.io/v1":
		return fmt.Errorf("--audit-log-version: %q is not audit.k8s.io/v1", a.version)
	case min(a.file.MaxAge, a.file.MaxBackups, a.file.MaxSize) < 0:
		return fmt.Errorf("--audit-log-maxage, --audit-log-maxbackup and --audit-log-maxsize can not be negative")
	case a.file.Filename == "-":
		out = stdout
	default:
		if err := touch(a.file.Filename); err != nil {
			return fmt.Errorf("--audit-log-path: %w", err)
		}
		out = &a.file
	}
	if a.policy == "" {
		return nil
	}
	log, err := apiserver.NewAuditLog(a.policy, a.format, out)
	if err != nil {
		return fmt.Errorf("--audit-policy-file: %w", err)
	}
	if a.file.Filename != "" {
		f.node.Server.Audit = log
	}
	return nil
}

func touch(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
