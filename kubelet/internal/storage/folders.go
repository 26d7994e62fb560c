// Package storage keeps a host's volumes: it stands in for every provisioner, reclaims released
// volumes, and says which folder is whose.
//
// Whatever a manifest calls a volume, it is a folder below one root, reached through os.Root:
//
//	volumes/NAME       a PersistentVolume that was provisioned, or that names no path
//	paths/PATH         a hand-made hostPath or local PersistentVolume
//	nodes/NODE/PATH    a pod's hostPath
//	pods/UID/…         a pod's emptyDirs and its containers' own files
package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	volumehelper "k8s.io/component-helpers/storage/volume"
)

const folderMode = 0o700

// Folders is the root of a host's volumes. A folder exists from when it is first opened.
type Folders struct {
	root *os.Root
	// OnRemove, if set, is told of each folder that has been removed, wholly or in part.
	OnRemove func(folder string)
}

// Root returns the root, once it is open.
func (f *Folders) Root() *os.Root { return f.root }

// Open makes and opens the root.
func (f *Folders) Open(dir string) (err error) {
	err = os.MkdirAll(dir, folderMode)
	if err == nil {
		f.root, err = os.OpenRoot(dir)
	}
	if err != nil {
		return fmt.Errorf("opening the folder for volumes: %w", err)
	}
	return nil
}

// Close closes the root, if it was opened.
func (f *Folders) Close() error {
	if f.root == nil {
		return nil
	}
	return f.root.Close()
}

// OfVolume returns the folder of a PersistentVolume.
func OfVolume(volume *corev1.PersistentVolume) string {
	switch source := &volume.Spec; {
	case Provisioned(volume):
	case source.HostPath != nil:
		return Below("paths", source.HostPath.Path)
	case source.Local != nil:
		return Below("paths", source.Local.Path)
	}
	return Below("volumes", volume.Name)
}

// Provisioned reports whether a volume was made for a claim, and not by hand.
func Provisioned(volume *corev1.PersistentVolume) bool {
	return volume.Annotations[volumehelper.AnnDynamicallyProvisioned] != ""
}

// OfHostPath returns the folder that stands for a path on a node.
func OfHostPath(node, hostPath string) string { return Below(Below("nodes", node), hostPath) }

// OfPod returns the folder of what goes with a pod.
func OfPod(uid types.UID) string { return Below("pods", string(uid)) }

// Below joins a path to a folder as if the folder were the root, so that no ".." leaves it.
func Below(folder, name string) string { return path.Join(folder, path.Clean("/"+name)) }

// Enter makes a folder if need be, and opens it as a root of its own.
func (f *Folders) Enter(folder string) (*os.Root, error) {
	if err := f.root.MkdirAll(folder, folderMode); err != nil {
		return nil, err
	}
	return f.root.OpenRoot(folder)
}

// Remove deletes a folder with all that it holds.
func (f *Folders) Remove(folder string) error {
	if f.OnRemove != nil {
		defer f.OnRemove(folder)
	}
	return f.root.RemoveAll(folder)
}

// RemoveAround deletes a folder with all that it holds, but for some folders within it and the way to them.
func (f *Folders) RemoveAround(folder string, spared []string) error {
	if !slices.ContainsFunc(spared, func(kept string) bool { return within(kept, folder) }) {
		return f.Remove(folder)
	}
	if info, err := f.root.Lstat(folder); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || !info.IsDir() || slices.Contains(spared, folder) {
		return err
	}
	entries, err := fs.ReadDir(f.root.FS(), folder)
	for _, entry := range entries {
		err = errors.Join(err, f.RemoveAround(path.Join(folder, entry.Name()), spared))
	}
	return err
}

// within reports whether a folder is another, or is below it.
func within(folder, other string) bool {
	return folder == other || strings.HasPrefix(folder, other+"/")
}

// Pods returns the pods that have a folder.
func (f *Folders) Pods() ([]types.UID, error) {
	entries, err := fs.ReadDir(f.root.FS(), "pods")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	uids := make([]types.UID, len(entries))
	for i, entry := range entries {
		uids[i] = types.UID(entry.Name())
	}
	return uids, err
}

func (f *Folders) make(folder string) error { return f.root.MkdirAll(folder, folderMode) }
