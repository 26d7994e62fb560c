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

// Marshal returns the file form of a client's settings.
func Marshal(config *rest.Config, servers []string) ([]byte, error) {
	const name = "miniplane"
	cluster := clientcmdv1.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}
	if len(servers) > 1 || len(servers) == 1 && servers[0] != config.Host {
		list, err := json.Marshal(serverList{servers})
		if err != nil {
			return nil, err
		}
		cluster.Extensions = []clientcmdv1.NamedExtension{{Name: serversExtension, Extension: runtime.RawExtension{Raw: list}}}
	}
	return yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: cluster}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}}},
		Contexts: []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name}}},
	})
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
