package plane

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	certutil "k8s.io/client-go/util/cert"

	"github.com/miniplane/miniplane/internal/kubeconfig"
	"github.com/miniplane/miniplane/internal/pki"
)

// folderFormat is the number in a data folder's file "format". Raise it only with a migration.
const folderFormat = 1

// What a data folder holds.
const (
	formatFile = "format"
	lockFile   = "lock"
	etcdDir    = "etcd"
	// CACertFile is the authority's certificate, for clients such as curl.
	CACertFile   = "pki/ca.crt"
	caKeyFile    = "pki/ca.key"
	tokenKeyFile = "pki/tokens.key"
	peerCertFile = "pki/peer.crt"
	peerKeyFile  = "pki/peer.key"
)

// Folder is a data folder that this process has to itself.
type Folder struct {
	dir  string
	lock *os.File
	// durable has files synced before they count as written.
	durable bool
}

// LockFolder makes a folder if need be, and takes it for this process until Close.
func LockFolder(dir string) (*Folder, error) { return lockFolder(dir, lockFile) }

func lockFolder(dir, name string) (*Folder, error) {
	err := os.MkdirAll(dir, 0o700)
	var lock *os.File
	if err == nil {
		lock, err = os.OpenFile(filepath.Join(dir, name), os.O_CREATE|os.O_RDWR, 0o600)
	}
	if err != nil {
		var cause *fs.PathError
		if errors.As(err, &cause) {
			err = cause.Err
		}
		return nil, fmt.Errorf("data folder %s is not writable (%w): fix that, or choose another --data-dir", dir, err)
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		_ = lock.Close() // nothing was written
		return nil, fmt.Errorf("data folder %s is %w by another miniplane: stop it, or choose another --data-dir", dir, errInUse)
	}
	return &Folder{dir: dir, lock: lock, durable: true}, nil
}

var errInUse = errors.New("in use")

// Close lets another process have the folder.
func (f *Folder) Close() { _ = f.lock.Close() }

// Path returns the place of a file in the folder.
func (f *Folder) Path(name string) string { return filepath.Join(f.dir, name) }

func (f *Folder) has(name string) bool {
	_, err := os.Stat(f.Path(name))
	return err == nil
}

// checkFormat refuses a folder that this release does not understand, and marks a new one.
func (f *Folder) checkFormat() error {
	text, err := os.ReadFile(f.Path(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return f.Write(formatFile, fmt.Appendln(nil, folderFormat))
	} else if err != nil {
		return err
	}
	switch format, err := strconv.Atoi(strings.TrimSpace(string(text))); {
	case err != nil || format < 1:
		return fmt.Errorf("%s does not hold a format number: this is not a miniplane data folder, so choose another --data-dir", f.Path(formatFile))
	case format > folderFormat:
		return fmt.Errorf("data folder %s has format %d, newer than the %d that this miniplane knows: upgrade miniplane, or choose another --data-dir", f.dir, format, folderFormat)
	}
	return nil
}

// Write replaces a file in one step, so that nobody sees half of it.
func (f *Folder) Write(name string, data []byte) error {
	path := f.Path(name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path+".new", os.O_CREATE|os.O_WRONLY|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil && f.durable {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}

// Remove deletes files and folders, if they are there.
func (f *Folder) Remove(names ...string) (err error) {
	for _, name := range names {
		err = errors.Join(err, os.RemoveAll(f.Path(name)))
	}
	return err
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
	if !f.has(caKeyFile) {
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
		return nil, fmt.Errorf("%s is damaged: %w", f.Path("pki"), err)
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

// fingerprint returns that of the authority which the folder trusts, or "".
func (f *Folder) fingerprint() string {
	data, _ := os.ReadFile(f.Path(CACertFile)) // nothing does not parse
	certificates, err := certutil.ParseCertsPEM(data)
	if err != nil {
		return ""
	}
	return pki.Fingerprint(certificates[0])
}

// clear removes all that ties the folder to a cluster. Volumes stay.
func (f *Folder) clear() error {
	return f.Remove(etcdDir, "pki", kubeconfig.File, PartKubeconfig(Scheduler), PartKubeconfig(Controllers), PartKubeconfig(Kubelet), nodeFile, formatFile)
}

// scratch returns the folder for files that are made anew at each start, and so need no fsync.
func (f *Folder) scratch() *Folder { return &Folder{dir: f.dir} }
