package plane

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	certutil "k8s.io/client-go/util/cert"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
	"github.com/miniplane/miniplane/internal/protocol/pki"
	"github.com/miniplane/miniplane/internal/runtime/outfile"
)

// What a data folder holds.
const (
	formatFile = "format"
	lockFile   = "lock"
	etcdDir    = "etcd"
	memberDir  = "etcd/member"
	pkiDir     = "pki"
	// CACertFile is the authority's certificate, for clients such as curl.
	CACertFile   = "pki/ca.crt"
	caKeyFile    = "pki/ca.key"
	tokenKeyFile = "pki/tokens.key"
	peerCertFile = "pki/peer.crt"
	peerKeyFile  = "pki/peer.key"
)

// memberFiles are those of a control node with an embedded etcd.
var memberFiles = []string{memberDir, caKeyFile, CACertFile, tokenKeyFile, peerCertFile, peerKeyFile}

// Folder is a data folder that this process has to itself.
type Folder struct {
	dir  string
	lock *os.File
	// durable has files synced before they count as written.
	durable bool
	// recognised are miniplane's files that are yet to be listed in the ledger.
	recognised []string
}

// openFolder returns a folder to read from.
func openFolder(dir string) *Folder {
	f := &Folder{dir: dir, durable: true}
	f.recognised = f.recognise()
	return f
}

// lockFolder makes a folder if need be, and takes one of its locks until Close. It changes nothing
// unless the names, which the caller is going to write, are free or miniplane's own.
func lockFolder(dir, lock string, names ...string) (*Folder, error) {
	f := openFolder(dir)
	if slices.Contains(names, formatFile) {
		if _, err := f.format(); err != nil {
			return nil, err
		}
	}
	if err := f.checkFree(names...); err != nil {
		return nil, err
	}
	err := f.list(f.recognised...)
	if err == nil {
		f.recognised = nil
		f.lock, err = os.OpenFile(f.Path(lock), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		var cause *fs.PathError
		if errors.As(err, &cause) {
			err = cause.Err
		}
		return nil, fmt.Errorf("data folder %s is not writable (%w): fix that, or choose another --data-dir", dir, err)
	}
	if err := syscall.Flock(int(f.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		f.Close()
		return nil, fmt.Errorf("data folder %s is %w by another miniplane: stop it, or choose another --data-dir", dir, errInUse)
	}
	return f, nil
}

var errInUse = errors.New("in use")

// Close lets another process have the folder.
func (f *Folder) Close() { _ = f.lock.Close() }

// Path returns the place of a file in the folder.
func (f *Folder) Path(name string) string { return filepath.Join(f.dir, name) }

func (f *Folder) has(name string) bool {
	_, err := os.Lstat(f.Path(name))
	return err == nil
}

// format returns the folder's format, or 0 if it has none. It refuses one that this release does not understand.
func (f *Folder) format() (int, error) {
	if info, err := os.Stat(f.Path(formatFile)); err != nil || !info.Mode().IsRegular() {
		return 0, nil
	}
	text, err := os.ReadFile(f.Path(formatFile))
	if err != nil {
		return 0, err
	}
	format, err := strconv.Atoi(strings.TrimSpace(string(text)))
	switch {
	case err != nil || format < 1:
		return 0, fmt.Errorf("%s does not hold a format number: this is not a miniplane data folder, so choose another --data-dir", f.Path(formatFile))
	case format > folderFormat:
		return 0, fmt.Errorf("data folder %s has format %d, newer than the %d that this miniplane knows: upgrade miniplane, or choose another --data-dir", f.dir, format, folderFormat)
	}
	return format, nil
}

// checkFormat refuses a folder that this release does not understand, and marks a new one.
func (f *Folder) checkFormat() error {
	if format, err := f.format(); err != nil || format > 0 {
		return err
	}
	return f.Write(formatFile, fmt.Appendln(nil, folderFormat))
}

// Write makes a file, or replaces one that miniplane has made, in one step, so that nobody sees half of it.
func (f *Folder) Write(name string, data []byte) error {
	if err := f.claim(name); err != nil {
		return err
	}
	return outfile.Replace(f.Path(name), 0o600, func(file *os.File) error {
		if _, err := file.Write(data); err != nil || !f.durable {
			return err
		}
		return file.Sync()
	})
}

func writeJSON[T any](f *Folder, name string, value T) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	return f.Write(name, append(data, '\n'))
}

// readJSON returns the zero value for a file that is not there.
func readJSON[T any](f *Folder, name string) (value T, err error) {
	data, err := os.ReadFile(f.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err == nil {
		err = json.Unmarshal(data, &value)
	}
	if err != nil {
		return value, fmt.Errorf("reading %s: %w", f.Path(name), err)
	}
	return value, nil
}

// authority returns the folder's certificate authority, or nil if it has none yet.
func (f *Folder) authority() (*pki.Authority, error) {
	if !f.has(caKeyFile) || !f.made(caKeyFile) {
		return nil, nil
	}
	var secrets pki.Secrets
	for name, into := range map[string]*[]byte{CACertFile: &secrets.CACert, caKeyFile: &secrets.CAKey, tokenKeyFile: &secrets.TokenKey} {
		var err error
		if *into, err = os.ReadFile(f.Path(name)); err != nil {
			return nil, err
		}
	}
	authority, err := pki.Open(secrets)
	if err != nil {
		return nil, fmt.Errorf("%s is damaged: %w", f.Path(pkiDir), err)
	}
	return authority, nil
}

// saveAuthority writes the key last, since that is what says that the rest is there.
func (f *Folder) saveAuthority(a *pki.Authority) error {
	if err := errors.Join(f.Write(CACertFile, a.CACert), f.Write(tokenKeyFile, a.TokenKey)); err != nil {
		return err
	}
	return f.Write(caKeyFile, a.CAKey)
}

// certificate returns that of the authority which the folder trusts, or nil.
func (f *Folder) certificate() *x509.Certificate {
	data, _ := os.ReadFile(f.Path(CACertFile)) // nothing does not parse
	certificates, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return nil
	}
	return certificates[0]
}

// fingerprint returns that of the authority which the folder trusts, or "".
func (f *Folder) fingerprint() string {
	if certificate := f.certificate(); certificate != nil {
		return pki.Fingerprint(certificate)
	}
	return ""
}

// clear removes all that ties the folder to a cluster. Volumes stay.
func (f *Folder) clear() error {
	err := f.Remove(memberFiles...)
	for _, name := range append(partKubeconfigs(), kubeconfig.File, childKubeconfig) {
		err = errors.Join(err, f.removeKubeconfig(name))
	}
	return errors.Join(err, f.Remove(nodeFile, formatFile))
}

// scratch returns the folder for files that are made anew at each start, and so need no fsync.
func (f *Folder) scratch() *Folder { return &Folder{dir: f.dir} }
