package plane

import (
	"errors"
	"io/fs"
	"os"

	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"

	"github.com/miniplane/miniplane/internal/protocol/kubeconfig"
)

// othersIn returns what the user has added to one of our kubeconfigs. One that can't be parsed, after
// a typing error or a power cut, must neither be lost nor stop a start, and is put aside.
func (f *Folder) othersIn(name string) (kubeconfig.Entries, error) {
	if !f.made(name) {
		return kubeconfig.Entries{}, nil
	}
	data, err := os.ReadFile(f.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return kubeconfig.Entries{}, nil
	} else if err != nil {
		return kubeconfig.Entries{}, err
	}
	others, err := kubeconfig.Others(data)
	if err != nil {
		err = os.Rename(f.Path(name), f.Path(name+".unreadable-"+rand.String(8)))
	}
	return others, err
}

// writeKubeconfig makes a kubeconfig, or replaces our entries in it.
func (f *Folder) writeKubeconfig(name string, config *rest.Config, servers []string) error {
	others, err := f.othersIn(name)
	if err != nil {
		return err
	}
	data, err := others.With(config, servers)
	if err != nil {
		return err
	}
	to := *f
	to.durable = f.durable || !others.Empty() // no start could make them anew
	return to.Write(name, data)
}

// removeKubeconfig takes our entries out of a kubeconfig, and removes it if it has no others.
func (f *Folder) removeKubeconfig(name string) error {
	others, err := f.othersIn(name)
	if err != nil {
		return err
	}
	if others.Empty() {
		return f.Remove(name)
	}
	data, err := others.Alone()
	if err != nil {
		return err
	}
	return f.Write(name, data)
}
