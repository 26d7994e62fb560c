package plane

import (
	"bytes"
	"os"
	"path"
	"slices"

	"github.com/miniplane/miniplane/internal/protocol/controlapi"
	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
)

// recognise returns the names that are miniplane's although the ledger lacks them, as it does in a
// folder that was made before there was one, or copied without it.
func (f *Folder) recognise() (names []string) {
	if f.listed(nodeFile) {
		return nil
	}
	format, _ := f.format()             // 0 unless it is ours
	n, _ := readJSON[node](f, nodeFile) // likewise
	isNode := format > 0 && n.Name != ""
	// Lesser signs count only where no ledger says otherwise.
	used := !f.has(ledgerDir) && f.has(lockFile)
	switch {
	case isNode && n.Role == controlapi.Compute:
		names = []string{formatFile, pkiDir, CACertFile, PartKubeconfig(Kubelet), nodeFile}
	case isNode && n.Role == controlapi.Control, used && format > 0 && f.hasOwnAuthority():
		names = append(f.ownKubeconfigs(), formatFile)
		if f.hasOwnAuthority() { // or else its etcd is someone else's
			names = slices.Concat(names, memberFiles, []string{pkiDir, etcdDir})
		}
		names = append(names, nodeFile) // last, as it says that the rest is listed
	case used && format > 0:
		names = append(f.ownKubeconfigs(), formatFile)
	case used:
		names = f.ownKubeconfigs()
	}
	if (isNode || !f.has(ledgerDir)) && f.hasHostLock() || isNode && f.hasOnlyVolumes() {
		names = slices.Insert(names, 0, volumesDir)
	}
	return slices.DeleteFunc(names, func(name string) bool { return !f.has(name) })
}

// hasOwnAuthority goes by the two files that only a folder with an embedded etcd has.
func (f *Folder) hasOwnAuthority() bool {
	certificate := f.certificate()
	return f.has(tokenKeyFile) && (f.has(peerKeyFile) || certificate != nil && certificate.Subject.CommonName == "miniplane")
}

func (f *Folder) ownKubeconfigs() []string {
	return slices.DeleteFunc(append(partKubeconfigs(), kubeconfig.File, childKubeconfig), func(name string) bool {
		data, _ := os.ReadFile(f.Path(name)) // nothing does not match
		return !bytes.Contains(data, []byte("\ncurrent-context: miniplane\n"))
	})
}

// hasOnlyVolumes holds for volumes that a snapshot has brought, and no kubelet has opened yet.
func (f *Folder) hasOnlyVolumes() bool {
	entries, err := os.ReadDir(f.Path(volumesDir))
	return err == nil && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		return !slices.Contains([]string{"volumes", "paths", "nodes", "pods"}, entry.Name())
	})
}

func (f *Folder) hasHostLock() bool {
	entries, _ := os.ReadDir(f.dir) // it may be yet to be made
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		matches, _ := path.Match(hostLock("*"), entry.Name()) // the pattern is sound
		return matches
	})
}
