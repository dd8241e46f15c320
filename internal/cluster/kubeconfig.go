package cluster

import (
	"k8s.io/client-go/rest"
	clientcmdv1 "k8s.io/client-go/tools/clientcmd/api/v1"
	"sigs.k8s.io/yaml"

	"github.com/proa-run/proa/internal/auth"
	"github.com/proa-run/proa/internal/datadir"
)

// writeKubeconfig issues the administrator's credentials, and stores them in a file that needs no other.
func (c *Cluster) writeKubeconfig() error {
	const name, user = "proa", "proa-admin"
	pair, err := c.keys.CA.IssueClient(user, auth.Masters)
	if err != nil {
		return err
	}
	c.admin = &rest.Config{
		Host: "https://" + c.front.local().String(), QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAData: c.keys.CA.PEM, CertData: pair.Certificate, KeyData: pair.Key},
	}
	text, err := yaml.Marshal(clientcmdv1.Config{
		APIVersion: "v1", Kind: "Config", CurrentContext: name,
		Clusters:  []clientcmdv1.NamedCluster{{Name: name, Cluster: clientcmdv1.Cluster{Server: c.admin.Host, CertificateAuthorityData: c.keys.CA.PEM}}},
		AuthInfos: []clientcmdv1.NamedAuthInfo{{Name: user, AuthInfo: clientcmdv1.AuthInfo{ClientCertificateData: pair.Certificate, ClientKeyData: pair.Key}}},
		Contexts:  []clientcmdv1.NamedContext{{Name: name, Context: clientcmdv1.Context{Cluster: name, AuthInfo: user}}},
	})
	if err != nil {
		return err
	}
	return datadir.WriteFile(c.dir.Join(datadir.Kubeconfig), text)
}
