// Package kubeconfig writes and reads the files by which clients find a cluster. Ours also list the
// cluster's other apiservers, in an extension that other clients ignore.
package kubeconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// File is the name of the administrator's kubeconfig in a data folder.
const File = "kubeconfig"

const serversExtension = "miniplane.dev/servers"

type serverList struct {
	Servers []string `json:"servers"`
}

// DefaultDir returns the data folder of a user who names none.
func DefaultDir() string {
	if dir := os.Getenv("MINIPLANE_DIR"); dir != "" {
		return dir
	}
	home, _ := os.UserHomeDir() // without one, the current folder stands in
	return filepath.Join(home, ".miniplane")
}

// name is that of our cluster, user and context.
const name = "miniplane"

// Entries is what a kubeconfig has beside our own cluster, user and context. Tools add their clusters
// to whichever file KUBECONFIG names.
type Entries struct {
	file clientcmdv1.Config
	// namespace is the one that the user has chosen for our context.
	namespace string
}

// Others returns what a file has that is not ours.
func Others(data []byte) (e Entries, err error) {
	if err := yaml.Unmarshal(data, &e.file); err != nil {
		return Entries{}, err
	}
	ours := func(c clientcmdv1.NamedContext) bool { return c.Name == name }
	if i := slices.IndexFunc(e.file.Contexts, ours); i >= 0 {
		e.namespace = e.file.Contexts[i].Context.Namespace
	}
	e.file.Contexts = slices.DeleteFunc(e.file.Contexts, ours)
	e.file.Clusters = slices.DeleteFunc(e.file.Clusters, func(c clientcmdv1.NamedCluster) bool { return c.Name == name })
	e.file.AuthInfos = slices.DeleteFunc(e.file.AuthInfos, func(u clientcmdv1.NamedAuthInfo) bool { return u.Name == name })
	return e, nil
}

// Empty reports whether there are none.
func (e Entries) Empty() bool {
	return len(e.file.Clusters)+len(e.file.AuthInfos)+len(e.file.Contexts)+len(e.file.Extensions) == 0
}

// Alone returns a file with only these entries. It has no current context, so that a command which
// was meant for our cluster reaches no other.
func (e Entries) Alone() ([]byte, error) {
	e.file.CurrentContext = ""
	return yaml.Marshal(e.file)
}

// With returns a file with these entries and a client's settings, whose context is the current one.
func (e Entries) With(config *rest.Config, servers []string) ([]byte, error) {
	cluster := clientcmdv1.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
	if len(servers) > 1 || len(servers) == 1 && servers[0] != config.Host {
		list, err := json.Marshal(serverList{servers})
		if err != nil {
			return nil, err
		}
		cluster.Extensions = []clientcmdv1.NamedExtension{{Name: serversExtension, Extension: runtime.RawExtension{Raw: list}}}
	}
	user := clientcmdv1.AuthInfo{Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData}
	context := clientcmdv1.Context{Cluster: name, AuthInfo: name, Namespace: e.namespace}
	file := e.file
	file.APIVersion, file.Kind, file.CurrentContext = "v1", "Config", name
	file.Clusters = append([]clientcmdv1.NamedCluster{{Name: name, Cluster: cluster}}, file.Clusters...)
	file.AuthInfos = append([]clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: user}}, file.AuthInfos...)
	file.Contexts = append([]clientcmdv1.NamedContext{{Name: name, Context: context}}, file.Contexts...)
	return yaml.Marshal(file)
}

// Marshal returns the file form of a client's settings.
func Marshal(config *rest.Config, servers []string) ([]byte, error) {
	return Entries{}.With(config, servers)
}

// Load reads one file, and nothing else. It returns the settings and the other apiservers.
func Load(path string) (*rest.Config, []string, error) {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("no cluster found: %s does not exist; start one with `miniplane up`, or name another with --kubeconfig or MINIPLANE_DIR", path)
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: path}).Load()
	if err != nil {
		return nil, nil, err
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it names no cluster")
	} else if err == nil {
		err = rest.LoadTLSFiles(config)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("reading %s: %w", path, err)
	}
	var list serverList
	for _, cluster := range file.Clusters {
		if extension, ok := cluster.Extensions[serversExtension].(*runtime.Unknown); ok && cluster.Server == config.Host {
			if err := json.Unmarshal(extension.Raw, &list); err != nil {
				return nil, nil, fmt.Errorf("reading %s in %s: %w", serversExtension, path, err)
			}
		}
	}
	config.QPS = -1
	return config, list.Servers, nil
}
