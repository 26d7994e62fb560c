package plane

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/miniplane/miniplane/internal/model/machine"
	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/store"
	"github.com/miniplane/miniplane/store/snapshot"
)

const (
	volumesDir = "volumes"
	// guestsDir has a folder for each of a snapshot's other hosts.
	guestsDir = "hosts"
	// stagingDir holds a restore until it is complete.
	stagingDir = "restoring"
)

// restore fills a folder that has no cluster from a snapshot. The cluster counts as there once its
// etcd folder is, and that is moved in last.
func (c *Control) restore(ctx context.Context) (err error) {
	f, file := c.state, c.config.FromSnapshot
	if err := readSnapshot(file, snapshot.Visitor{}); err != nil {
		return err
	}
	if f.has(memberDir) || c.node.Joined || f.has(volumesDir) || f.has(guestsDir) {
		return fmt.Errorf("data folder %s already holds a cluster or its volumes, which a snapshot never replaces: choose another --data-dir", f.dir)
	}
	staging := &Folder{dir: f.Path(stagingDir)}
	defer func() { err = errors.Join(err, f.Remove(stagingDir)) }()
	if err := errors.Join(f.Remove(stagingDir), f.claim(stagingDir)); err != nil {
		return err
	}
	if err := os.Mkdir(staging.dir, 0o700); err != nil {
		return err
	}
	c.node = node{Name: FirstControlNode, Role: controlapi.Control}
	if c.node.Guests, err = c.unpack(ctx, staging); err != nil {
		return err
	}
	if err := c.saveNode(); err != nil {
		return err
	}
	for _, name := range []string{volumesDir, guestsDir, memberDir} {
		if !staging.has(name) {
			continue
		}
		if err := f.claim(name); err != nil {
			return err
		}
		if err := os.Rename(staging.Path(name), f.Path(name)); err != nil {
			return err
		}
	}
	return nil
}

func readSnapshot(file string, visit snapshot.Visitor) error {
	opened, err := os.Open(file)
	if err == nil {
		defer opened.Close()
		err = snapshot.Read(opened, visit)
	}
	if err != nil {
		return fmt.Errorf("cannot restore snapshot %s: %w", file, err)
	}
	return nil
}

func (c *Control) unpack(ctx context.Context, into *Folder) (guests []string, err error) {
	root, err := os.OpenRoot(into.dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	member, err := store.StartMember(ctx, store.MemberOptions{Name: FirstControlNode, Dir: into.Path(etcdDir), Log: c.config.Log, NoSync: !c.state.durable})
	if err != nil {
		return nil, err
	}
	defer member.Close()
	if err := member.Ready(ctx); err != nil {
		return nil, err
	}
	err = readSnapshot(c.config.FromSnapshot, snapshot.Visitor{
		Objects: func(batch []byte) error { return member.Load(ctx, batch) },
		Volume: func(host, name string, header *tar.Header, contents io.Reader) error {
			dir := volumesDir
			if host != machine.FirstHost {
				dir = path.Join(guestsDir, host, volumesDir)
				if !slices.Contains(guests, host) {
					guests = append(guests, host)
				}
			}
			return extract(root, dir, name, header, contents)
		},
	})
	return guests, err
}

// extract makes one entry below dir. No link in the snapshot can lead it out of there.
func extract(root *os.Root, dir, name string, header *tar.Header, contents io.Reader) error {
	if err := root.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	volumes, err := root.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer volumes.Close()
	if err := volumes.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return volumes.MkdirAll(name, 0o700)
	case tar.TypeSymlink:
		return volumes.Symlink(header.Linkname, name)
	}
	file, err := volumes.OpenFile(name, os.O_CREATE|os.O_EXCL|os.O_WRONLY, header.FileInfo().Mode().Perm()|0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, contents)
	return errors.Join(err, file.Close(), volumes.Chtimes(name, header.ModTime, header.ModTime))
}
