package plane

import (
	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"
)

// Kubeconfig returns the file form of a client's settings.
func Kubeconfig(config *rest.Config) ([]byte, error) {
	const name = "miniplane"
	return yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters: []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: config.Host, CertificateAuthorityData: config.CAData}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: name, AuthInfo: clientcmdv1.AuthInfo{
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}}},
		Contexts: []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: name}}},
	})
}

func (f *Folder) writeKubeconfig(name string, config *rest.Config) error {
	data, err := Kubeconfig(config)
	if err != nil {
		return err
	}
	return (&Folder{dir: f.dir}).Write(name, data) // it is made anew at each start, so it need not be durable
}

// Announce writes the administrator's kubeconfig, which tells others that the cluster is ready.
func (c *Control) Announce() error {
	if c.home != c.state {
		c.onStop(func() { _ = c.home.Remove(KubeconfigFile) }) // it leads nowhere by then
	}
	return c.home.writeKubeconfig(KubeconfigFile, c.Admin)
}
